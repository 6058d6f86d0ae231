"""Resume a run, compiling its recipe again if it is to be refreshed."""

from mini_ork.operations.running import plan_for
from mini_ork.runtime import Options, RunResult
from mini_ork.runtime.resuming import Again, resume


def resume_run(run_id: str, options: Options | None = None, again: Again | None = None) -> RunResult:
    return resume(run_id, options, again, plan_for)
