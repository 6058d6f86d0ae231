"""A dry run: the order and the calls of a run that passes, with nothing started, spent or stored."""

from mini_ork.runtime.handlers import HANDLERS
from mini_ork.runtime.options import Event
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.result import RunResult, describe
from mini_ork.workflow.ending import Ending
from mini_ork.workflow.machine import Machine, Start
from mini_ork.workflow.outcome import SUCCEEDED, RunStatus
from mini_ork.workflow.plan import CORE_TYPES
from mini_ork.workflow.rehearsal import DryRun, rehearse


def dry_run(bindings: Bindings) -> RunResult:
    bindings.check_files()
    for type in {node.type for node in bindings.nodes} - CORE_TYPES:
        HANDLERS[type]
    runs: list[DryRun] = []

    def run_for(start: Start) -> DryRun:
        runs.append(DryRun(start))
        return runs[-1]

    rehearse(machine := Machine(bindings.plan), run_for)
    for run in runs:
        outcome = SUCCEEDED._replace(reason="would run", detail=", ".join(run.calls))
        bindings.options.tell(Event("finish", run.start.step.name, run.start.round, outcome))
    return describe(machine, Ending(RunStatus.UNVERIFIED, None), [], dry_run=True)
