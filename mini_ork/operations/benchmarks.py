"""`mini-ork benchmark`: run a recipe and a candidate on the same kickoffs and base, under one cap, and compare them.

Each trial runs this module as a script, since what a register.py registers or patches lasts as long as its process.
"""

import copyreg
import json
import math
import os
import pickle
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any, NamedTuple

from mini_ork.config.kickoff import Kickoff, load_kickoff
from mini_ork.context import git_root
from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.learning.estimates import Difference, Estimate, difference, mean, rate
from mini_ork.locks import is_leased, lease
from mini_ork.operations.candidates import RecipeFiles, original_of, read_recipe_files
from mini_ork.operations.discard import remove_branch, remove_worktree
from mini_ork.operations.recipes import find_recipe
from mini_ork.operations.run import plan_for
from mini_ork.process.command import Process, start_detached
from mini_ork.runtime import Options, execute
from mini_ork.runtime.options import context_for, project_folder
from mini_ork.runtime.start import new_run_id
from mini_ork.secrets.redaction import Redactor
from mini_ork.state.candidates import (
    add_benchmark_trial,
    benchmark_numbers,
    benchmark_row,
    benchmark_trials,
    changes_of,
    create_benchmark,
    delete_benchmark,
    find_candidate,
    set_benchmark_status,
)
from mini_ork.state.costs import write_off_lost_calls
from mini_ork.state.db import Store
from mini_ork.state.inbox import DAILY_CAP, supersede_all_but
from mini_ork.state.runs import RunRow, family_ids, find_run, forget_branch, run_by_id
from mini_ork.state.transfer import family
from mini_ork.vcs.base import take_base
from mini_ork.vcs.branches import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.outcome import Blame, RunStatus, Verdict

RECIPE, CANDIDATE = "recipe", "candidate"
MAX_TRIALS = 10_000


class BenchmarkStatus(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    CAPPED = "capped"
    INTERRUPTED = "interrupted"


class TrialResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNVERIFIED = "unverified"
    WAITING = "waiting"  # For a person, before it had a verdict.
    UNFINISHED = "unfinished"


class BenchmarkTrial(NamedTuple):
    """One run of one side. The two sides' trials of the same kickoff and repeat share a `pair` number."""

    pair: int
    side: str
    kickoff: str
    run_id: str
    result: str
    cost_usd: float | None
    seconds: float
    detail: str

    @property
    def decided(self) -> bool:
        return self.result in (TrialResult.PASSED, TrialResult.FAILED)


class SideSummary(NamedTuple):
    name: str
    passed: int
    failed: int
    unverified: int
    waiting: int
    unfinished: int
    pass_rate: Estimate | None
    cost_usd: Estimate | None
    seconds: Estimate | None


class PairedComparison(NamedTuple):
    pass_rate: Difference | None
    cost_usd: Difference | None
    seconds: Difference | None


class Benchmark(NamedTuple):
    id: int
    recipe: str
    candidate_id: int | None
    base_commit: str | None
    planned: int
    budget_usd: float | None
    created_at: float
    status: str
    spent_usd: float
    sides: list[SideSummary]
    comparison: PairedComparison | None
    trials: list[BenchmarkTrial]


class BenchmarkRequest(NamedTuple):
    recipe: str
    kickoffs: Sequence[Path]
    candidate: int | None
    repeat: int
    budget: float


class _TrialJob(NamedTuple):
    recipe: Path
    kickoff: Kickoff
    options: Options


class _TrialExit(NamedTuple):
    interrupted: bool
    refusal: str  # Why the run could not be made, if it could not.


class _PlannedTrial(NamedTuple):
    pair: int
    side: str
    name: str
    kickoff: Kickoff


_SCORES: dict[str | None, TrialResult] = {
    Verdict.PROVEN: TrialResult.PASSED,
    Verdict.UNVERIFIED: TrialResult.UNVERIFIED,
}
OnTrial = Callable[[int, int, BenchmarkTrial], None]  # How many trials have ended, how many are planned, and the last.


def run_benchmark(request: BenchmarkRequest, options: Options, tell: OnTrial) -> Benchmark:
    context, planned = context_for(options), list(_plan_trials(request))
    home, original = context.home, read_recipe_files(find_recipe(request.recipe, context.home), context.home)
    private_folder(home, "locks")
    with Store(context.db) as store, TemporaryDirectory(prefix="mini-ork-") as scratch:
        store.clean = Redactor(home).clean
        sides = _sides(store, home, original, request.candidate, Path(scratch).resolve())
        options = options._replace(base=_base(list(sides.values()), home, options))
        base_commit = options.base[1] if options.base else None
        budget = request.budget if math.isfinite(request.budget) else None
        number = create_benchmark(store, original.folder.name, request.candidate, base_commit, len(planned), budget)
        with lease(home, lease_name(number)):
            _Runner(store, home, number, sides, Path(scratch), options, request.budget).run(planned, tell)
        (home / "locks" / f"{lease_name(number)}.lock").unlink()
        return find_benchmark(store, home, number)


def list_benchmarks(store: Store, home: Path, limit: int, candidate: int | None = None) -> list[Benchmark]:
    return [find_benchmark(store, home, number) for number in benchmark_numbers(store, limit, candidate)]


def find_benchmark(store: Store, home: Path, number: int) -> Benchmark:
    row = benchmark_row(store, number)
    trials = [BenchmarkTrial(**each) for each in benchmark_trials(store, number)]
    died = row.status == BenchmarkStatus.RUNNING and not is_leased(home, lease_name(number))
    names = (RECIPE, CANDIDATE) if row.candidate_id else (RECIPE,)
    return Benchmark(
        **{**row._asdict(), "status": BenchmarkStatus.INTERRUPTED if died else row.status},
        spent_usd=spent_on(trials),
        sides=[_side(name, [trial for trial in trials if trial.side == name]) for name in names],
        comparison=_compare(trials) if row.candidate_id else None,
        trials=trials,
    )


def lease_name(number: int) -> str:
    return f"benchmark-{number}"


def spent_on(trials: Sequence[BenchmarkTrial]) -> float:
    return round(sum(trial.cost_usd or 0.0 for trial in trials), 9)


def _side(name: str, trials: list[BenchmarkTrial]) -> SideSummary:
    counts, decided = Counter(trial.result for trial in trials), [trial for trial in trials if trial.decided]
    costs = [trial.cost_usd for trial in decided if trial.cost_usd is not None]
    return SideSummary(
        name,
        **{score.value: counts[score] for score in TrialResult},
        pass_rate=rate(counts[TrialResult.PASSED], len(decided)),
        cost_usd=mean(costs) if len(costs) == len(decided) else None,
        seconds=mean([trial.seconds for trial in decided]),
    )


def _compare(trials: list[BenchmarkTrial]) -> PairedComparison:
    ours = {trial.pair: trial for trial in trials if trial.decided and trial.side == RECIPE}
    pairs = [(ours[each.pair], each) for each in trials if each.decided and each.side != RECIPE and each.pair in ours]
    return PairedComparison(
        difference((a.result == TrialResult.PASSED, b.result == TrialResult.PASSED) for a, b in pairs),
        difference((a.cost_usd, b.cost_usd) for a, b in pairs if a.cost_usd is not None and b.cost_usd is not None),
        difference((a.seconds, b.seconds) for a, b in pairs),
    )


def _as_dict(mapping: MappingProxyType[Any, Any]) -> Any:
    """Records have empty read-only mappings as defaults, which pickle does not take."""
    return dict, (dict(mapping),)


copyreg.pickle(MappingProxyType, _as_dict)


def _run_in_subprocess(job: _TrialJob, scratch: Path) -> _TrialExit:
    """Run one trial. It stops when the lifeline pipe closes, so it never outlives a killed benchmark."""
    file = scratch / f"{job.options.run_id}.job"
    lifeline, held = os.pipe()
    file.write_bytes(pickle.dumps(tuple(job)))
    command = [sys.executable, "-P", "-m", __name__, str(file), str(lifeline)]
    with start_detached(command, output=2, pass_fds=[lifeline]) as process:
        interrupted = _wait(process)
        os.close(held)
        os.close(lifeline)
        if interrupted and _wait(process):  # A second Ctrl-C.
            process.kill()
    refusal = file.with_suffix(".refusal")
    return _TrialExit(interrupted, refusal.read_text(encoding="utf-8") if refusal.exists() else "")


def _wait(process: Process) -> bool:
    """Wait for the process. Returns True if Ctrl-C interrupted the wait."""
    try:
        process.wait()
    except KeyboardInterrupt:
        return True
    return False


def _clean_up(store: Store, home: Path, run_id: str) -> None:
    """Remove a trial's branch, refs, worktree and questions. Its record, evidence and costs stay."""
    for row in family(store, run_id):
        supersede_all_but(store, row.id, [])
        if row.base_commit:
            remove_worktree(home, row.id)
            if not remove_branch(row):
                _forget_refs(store, row, row.base_commit)


def _forget_refs(store: Store, row: RunRow, base: str) -> None:
    Refs(find_repository(Path(row.project_dir)), row.id, base).forget()
    result = row.result and json.dumps({**json.loads(row.result), "branch": None, "commit": None, "worktree": None})
    forget_branch(store, row.id, result)


def _run_trial(job: _TrialJob, stop: threading.Event) -> None:
    context = context_for(job.options)
    plan = plan_for(job.recipe, context.home)
    contract = plan.contract._replace(path_template="${MINI_ORK_RUN_DIR}/accepted")  # Never among the user's files.
    options = job.options._replace(recipe_dir=job.recipe, stop=stop, owns_process=True, learns=False)
    try:
        execute(plan._replace(contract=contract), job.kickoff, options, plan_for)
    finally:
        with Store(context.db) as store:
            _clean_up(store, context.home, str(options.run_id))


def _main(file: Path, lifeline: int) -> None:
    stop = threading.Event()

    def watch() -> None:
        os.read(lifeline, 1)
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    try:
        _run_trial(_TrialJob(*pickle.loads(file.read_bytes())), stop)
    except MiniOrkError as error:
        file.with_suffix(".refusal").write_text(error.describe(), encoding="utf-8")


def _plan_trials(request: BenchmarkRequest) -> Iterator[_PlannedTrial]:
    """The trials in order. Sides alternate in going first; the candidate starts, so a broken one costs nothing."""
    sides = (RECIPE,) if request.candidate is None else (CANDIDATE, RECIPE)
    if len(request.kickoffs) * request.repeat * len(sides) > MAX_TRIALS:
        raise MiniOrkError(f"a benchmark has at most {MAX_TRIALS:,} trials", "give fewer kickoffs or a lower --repeat")
    kickoffs = [(str(file), load_kickoff(file)) for file in request.kickoffs]
    for name, kickoff in kickoffs:
        if not kickoff.body.strip():
            raise MiniOrkError(f"the kickoff {name} is empty", "say in it what the run should do")
    for repeat in range(request.repeat):
        for index, (name, kickoff) in enumerate(kickoffs):
            order = sides[::-1] if (repeat + index) % 2 else sides
            yield from (_PlannedTrial(repeat * len(kickoffs) + index + 1, side, name, kickoff) for side in order)


def _sides(store: Store, home: Path, original: RecipeFiles, number: int | None, scratch: Path) -> dict[str, Path]:
    """Copy each side's recipe, so that edits made during the benchmark change neither."""
    plan_for(original.folder, home)  # A fault is shown at its place in the user's own files.
    sides = {RECIPE: original.draft(scratch / RECIPE)}
    if number is not None:
        candidate = find_candidate(store, number)
        if original_of(candidate, home).folder != original.folder:
            message = f"candidate {number} is for {candidate.recipe_dir}, not for {original.folder}"
            raise MiniOrkError(message, "name that recipe, or another candidate")
        sides[CANDIDATE] = original.draft(scratch / CANDIDATE, changes_of(store, number))
    return sides


def _base(recipes: list[Path], home: Path, options: Options) -> tuple[str, str] | None:
    plans = [plan_for(recipe, home) for recipe in recipes]  # Each must compile.
    if not any(plan.edits for plan in plans):
        return None
    base = take_base(git_root(project_folder(options)) or project_folder(options), home)
    return base.head, base.commit


class _Runner(NamedTuple):
    store: Store
    home: Path
    number: int
    sides: dict[str, Path]
    scratch: Path
    options: Options
    budget: float

    def run(self, planned: list[_PlannedTrial], tell: OnTrial) -> None:
        status, trials = BenchmarkStatus.INTERRUPTED, list[BenchmarkTrial]()
        try:
            status = self._run_trials(planned, trials, tell)
        except KeyboardInterrupt:
            pass
        except MiniOrkError as error:
            if not trials:
                delete_benchmark(self.store, self.number)
            else:
                error.message += f"\n`mini-ork benchmark --show {self.number}` shows the trials that had ended."
            raise
        finally:
            set_benchmark_status(self.store, self.number, status)

    def _run_trials(self, planned: list[_PlannedTrial], trials: list[BenchmarkTrial], tell: OnTrial) -> BenchmarkStatus:
        for todo in planned:
            spent = spent_on(trials)
            left = self.budget - spent
            if spent and left <= 0:
                return BenchmarkStatus.CAPPED
            row, end = self._run_one(todo, left)
            trial = _scored(todo, row, left, end)
            trials.append(trial)
            add_benchmark_trial(self.store, self.number, trial._asdict())
            tell(len(trials), len(planned), trial)
            if end.interrupted or row.status == RunStatus.INTERRUPTED:
                return BenchmarkStatus.INTERRUPTED
            if trial.result == TrialResult.UNFINISHED or (trial.cost_usd is None and math.isfinite(self.budget)):
                return BenchmarkStatus.CAPPED
        return BenchmarkStatus.FINISHED

    def _run_one(self, todo: _PlannedTrial, left: float) -> tuple[RunRow, _TrialExit]:
        run_id = new_run_id(time.time())
        options = self.options._replace(run_id=run_id, ceiling=left)
        end = _run_in_subprocess(_TrialJob(self.sides[todo.side], todo.kickoff, options), self.scratch)
        if not run_by_id(self.store, run_id):
            if end.interrupted:
                raise KeyboardInterrupt
            raise MiniOrkError(f"the {todo.side} cannot run: {end.refusal or 'its process ended before it began'}")
        for member in family_ids(self.store, run_id):
            write_off_lost_calls(self.store, member)
        if (
            row := find_run(self.store, run_id)
        ).status == RunStatus.RUNNING:  # Its process died, and could not clean up.
            _clean_up(self.store, self.home, run_id)
        return row, end


def _scored(todo: _PlannedTrial, row: RunRow, left: float, end: _TrialExit) -> BenchmarkTrial:
    cause = json.loads(row.result or "{}").get("cause") or {}
    detail = cause.get("detail") or cause.get("reason") or end.refusal or ("" if row.result else "its process died")
    if row.verdict:
        score = _SCORES.get(row.verdict, TrialResult.FAILED)
    elif row.status == RunStatus.NOTHING_TO_DO:
        score, detail = TrialResult.FAILED, "it found nothing to do"
    elif row.status == RunStatus.INTERRUPTED or end.interrupted:
        score = TrialResult.UNFINISHED
    elif cause.get("blame") == Blame.BUDGET:  # Only a cap of its own is the recipe's failure.
        shared = row.cost_usd is None or row.cost_usd >= left or DAILY_CAP in detail
        score = TrialResult.UNFINISHED if shared else TrialResult.FAILED
    else:
        score = TrialResult.WAITING if row.status == RunStatus.BLOCKED else TrialResult.UNVERIFIED
    seconds = row.updated_at - row.created_at
    return BenchmarkTrial(todo.pair, todo.side, todo.name, row.id, score, row.cost_usd, seconds, detail[:500])


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
