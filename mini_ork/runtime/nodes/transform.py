"""`transform`: a registered function turns the node's inputs into its outputs."""

from mini_ork.runtime.handlers import NodeDispatch, as_outcome, register_node_handler
from mini_ork.runtime.transforms import TRANSFORMS
from mini_ork.workflow.outcome import SUCCEEDED, Outcome


def transform(nd: NodeDispatch) -> Outcome:
    answer = TRANSFORMS[nd.call.node.transform or ""](nd)
    return SUCCEEDED if answer is None else as_outcome(answer)


register_node_handler("transform", transform)
