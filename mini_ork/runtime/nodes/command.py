"""`command`: a shell line, judged like a verifier. Its output can feed a prompt, and its edits can join the work."""

from contextlib import nullcontext

from mini_ork.runtime.commands import line_command
from mini_ork.runtime.handlers import NodeDispatch, register_node_handler
from mini_ork.verify.answers import json_objects, read_answer
from mini_ork.verify.withheld import Scene, excuse
from mini_ork.workflow.outcome import Outcome


def run_command(nd: NodeDispatch) -> Outcome:
    call, node, bindings = nd.call, nd.call.node, nd.call.session.bindings
    assert node.run
    with nullcontext(nd.workspace) if node.edits else call.desk.lease() as workspace:
        command = line_command(call.run, node, node.run, workspace, call.seconds)
        finished = bindings.launch(command)
        scene = Scene(command, bindings.launch, call.session.project_dir, bindings.project.sandbox)
        outcome = excuse(read_answer(finished, node.pass_codes)[0], scene)
    evidence = call.run.evidence_path("stdout")
    call.session.evidence.write(evidence, finished.stdout)
    if finished.stderr:
        call.session.evidence.write(call.run.evidence_path("stderr"), finished.stderr)
    if len(node.outputs) == 1 and not call.outputs.adopt():
        structured = node.outputs[0].declared or any(json_objects(finished.stdout))
        call.outputs.write(node.outputs[0], finished.stdout + ("" if structured else finished.stderr))
    return outcome._replace(evidence=evidence)


register_node_handler("command", run_command, phase="early")
