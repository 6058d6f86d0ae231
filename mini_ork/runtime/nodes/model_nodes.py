"""The `implementer`, `reviewer`, `researcher`, `reflector` and `eval` nodes, which ask a model."""

import shlex
import sys

from mini_ork.runtime.handlers import Submode
from mini_ork.runtime.llm.model_calls import write_outputs
from mini_ork.runtime.llm.review import review
from mini_ork.runtime.node_call import NodeCall, add_built_in_handler
from mini_ork.runtime.outputs import NodeOutputs
from mini_ork.verify.answers import read_answer
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import Output


def implement(call: NodeCall) -> Outcome:
    """A model edits the workspace, or the script of a registered submode does."""
    if submode := call.submode():
        return _run_submode(call, submode)
    return write_outputs(call)


def _run_submode(call: NodeCall, submode: Submode) -> Outcome:
    evidence = call.evidence
    results = NodeOutputs(evidence, call.node.name, (Output("results", submode.results_artifact),))
    results.prepare()
    script = call.recipe / submode.script
    interpreter = {".py": [sys.executable], ".sh": ["bash"]}.get(script.suffix, [])
    line = shlex.join([*interpreter, str(script)])
    command = call.step.shell_command(call.node, line, call.workspace.path, call.seconds_left)
    finished = call.launch(command)
    log = call.step.evidence_path("script.log")
    evidence.write(log, finished.stdout + finished.stderr)
    results.adopt()
    outcome = call.step.unless_recipe_fault(read_answer(finished, (0,))[0], command.env)._replace(evidence=log)
    return outcome if outcome.stops else results.missing() or results.incomplete(call.began) or outcome


add_built_in_handler("implementer", implement)
add_built_in_handler("researcher", write_outputs)
add_built_in_handler("reflector", write_outputs)
add_built_in_handler("eval", write_outputs)
add_built_in_handler("reviewer", review)
