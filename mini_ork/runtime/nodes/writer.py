"""`researcher`, `reflector` and `eval`: the reply is the output, and any edits join the work."""

from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.runtime.replies import write_up
from mini_ork.workflow.outcome import Outcome


def write(nd: NodeDispatch) -> Outcome:
    return write_up(nd)


register_node_handler("researcher", write)
register_node_handler("reflector", write)
register_node_handler("eval", write)
