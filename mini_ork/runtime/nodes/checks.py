"""The `command` and `verifier` nodes, which run a program on the work so far."""

from contextlib import AbstractContextManager, nullcontext

from mini_ork.json_text import json_objects
from mini_ork.process.command import Command
from mini_ork.runtime.node_call import NodeCall, add_built_in_handler
from mini_ork.runtime.verifiers import examine, record
from mini_ork.verify.answers import read_answer
from mini_ork.verify.diagnosis import SandboxedCommand, blame_sandbox
from mini_ork.workflow.outcome import Outcome


def run_command(call: NodeCall) -> Outcome:
    """Run a shell line, and judge it like a verifier. Its output can feed a prompt, and its edits can join the work."""
    node = call.node
    assert node.run
    with nullcontext(call.workspace.path) if node.edits else call.workspace.lease() as checkout:
        command = call.step.shell_command(node, node.run, checkout, call.seconds)._replace(grants=node.sandbox)
        with _with_registries(command) if node.sandbox.registries else nullcontext(command) as granted:
            finished = call.launch(granted)
        invocation = SandboxedCommand(command, call.launch, call.project_dir, call.project.sandbox.plus(node.sandbox))
        outcome = blame_sandbox(read_answer(finished, node.pass_codes)[0], invocation)
    outcome = call.step.unless_recipe_fault(outcome, command.env)
    evidence = call.step.evidence_path("stdout")
    call.evidence.write(evidence, finished.stdout)
    if finished.stderr:
        call.evidence.write(call.step.evidence_path("stderr"), finished.stderr)
    if len(node.outputs) == 1 and not call.outputs.adopt():
        structured = node.outputs[0].declared or any(json_objects(finished.stdout))
        call.outputs.write(node.outputs[0], finished.stdout + ("" if structured else finished.stderr))
    return outcome._replace(evidence=evidence)


def _with_registries(command: Command) -> AbstractContextManager[Command]:
    from mini_ork.verify.dependencies.installer import NODE_SETTINGS, PYTHON_SETTINGS, reaching_registries

    return reaching_registries(command, (*NODE_SETTINGS, *PYTHON_SETTINGS))


def verify(call: NodeCall) -> Outcome:
    assert call.node.verifier
    before = call.step.digest()
    outcome, report = examine(call.step, call.node.verifier, call.node, call.entry)
    call.require_intact_artifact()
    undisturbed = call.step.digest() == before
    call.outputs.adopt()
    call.artifact.adopt_loose(call.node.name)
    # If another node wrote meanwhile, the result names no artifact, so `accept` runs the verifier again.
    digest = call.step.digest() if undisturbed else ""
    return record(call.step, call.node.verifier, outcome._replace(digest=digest), report)


add_built_in_handler("command", run_command, phase="early")
add_built_in_handler("verifier", verify, phase="early")
