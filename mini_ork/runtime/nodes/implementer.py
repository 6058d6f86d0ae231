"""`implementer`: a model edits the workspace, or the script of a registered submode does."""

import shlex
import sys

from mini_ork.runtime.commands import run_line
from mini_ork.runtime.handlers import NodeDispatch, Submode, register_node_handler
from mini_ork.runtime.outputs import Outputs
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import Output


def implement(nd: NodeDispatch) -> Outcome:
    if submode := nd.call.session.bindings.submode_of(nd.call.node):
        return _run_submode(nd, submode)
    from mini_ork.runtime.replies import write_up

    return write_up(nd)


def _run_submode(nd: NodeDispatch, submode: Submode) -> Outcome:
    from mini_ork.verify.answers import read_answer

    call, evidence = nd.call, nd.call.session.evidence
    results = Outputs(evidence, nd.node_id, (Output("results", submode.results_artifact),))
    results.prepare()
    script = call.session.recipe / submode.script
    interpreter = {".py": [sys.executable], ".sh": ["bash"]}.get(script.suffix, [])
    finished = run_line(call.run, call.node, shlex.join([*interpreter, str(script)]), nd.workspace, call.seconds_left)
    log = call.run.evidence_path("script.log")
    evidence.write(log, finished.stdout + finished.stderr)
    results.adopt()
    outcome = read_answer(finished, (0,))[0]._replace(evidence=log)
    return outcome if outcome.stops else results.missing() or results.incomplete(call.began) or outcome


register_node_handler("implementer", implement)
