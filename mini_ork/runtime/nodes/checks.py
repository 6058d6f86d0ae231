"""`command`: a shell line, judged like a verifier. Its output can feed a prompt, and its edits can join the work."""

from contextlib import nullcontext

from mini_ork.json_text import json_objects
from mini_ork.runtime.commands import line_command
from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.runtime.verifiers import examine, record
from mini_ork.verify.answers import read_answer
from mini_ork.verify.diagnosis import Invocation, blame_sandbox
from mini_ork.workflow.outcome import Outcome

# `command`: a shell line, judged like a verifier. Its output can feed a prompt, and its edits can join the work.


def run_command(nd: NodeDispatch) -> Outcome:
    call, node, bindings = nd.call, nd.call.node, nd.call.session.bindings
    assert node.run
    with nullcontext(nd.workspace) if node.edits else call.desk.lease() as workspace:
        command = line_command(call.run, node, node.run, workspace, call.seconds)
        finished = bindings.launch(command)
        scene = Invocation(command, bindings.launch, call.session.project_dir, bindings.project.sandbox)
        outcome = blame_sandbox(read_answer(finished, node.pass_codes)[0], scene)
    evidence = call.run.evidence_path("stdout")
    call.session.evidence.write(evidence, finished.stdout)
    if finished.stderr:
        call.session.evidence.write(call.run.evidence_path("stderr"), finished.stderr)
    if len(node.outputs) == 1 and not call.outputs.adopt():
        structured = node.outputs[0].declared or any(json_objects(finished.stdout))
        call.outputs.write(node.outputs[0], finished.stdout + ("" if structured else finished.stderr))
    return outcome._replace(evidence=evidence)


register_node_handler("command", run_command, phase="early")


# `verifier`: runs one verifier on the work so far.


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
