"""`verifier`: runs one verifier on the work so far."""

from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.runtime.verifying import examine, record
from mini_ork.workflow.outcome import Outcome


def verify(nd: NodeDispatch) -> Outcome:
    call = nd.call
    assert call.node.verifier
    before = call.run.digest()
    outcome, report = examine(call.run, call.node.verifier, call.node, call.entry)
    call.session.artifact.require_intact(call.session.in_flight)
    undisturbed = call.run.digest() == before  # Else a node beside it wrote meanwhile, and `accept` must look again.
    call.outputs.adopt()
    call.session.artifact.adopt_loose(nd.node_id)
    return record(call.run, call.node.verifier, outcome._replace(digest=call.run.digest() * undisturbed), report)


register_node_handler("verifier", verify, phase="early")
