"""Run a recipe, and a candidate beside it, on the same kickoffs and base and under one cap."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from mini_ork.config.kickoff import Kickoff, load_kickoff
from mini_ork.context import git_root
from mini_ork.errors import MiniOrkError
from mini_ork.learning.candidates import changes_of, find_candidate
from mini_ork.operations.benchmarks.results import (
    CANDIDATE,
    RECIPE,
    Benchmark,
    Progress,
    Score,
    Trial,
    find_benchmark,
    lease_name,
    spent_on,
)
from mini_ork.operations.benchmarks.trial import Exit, Order, run_apart, tidy
from mini_ork.operations.candidates.review import Original, original_of, read_original
from mini_ork.operations.recipes import find_recipe
from mini_ork.operations.run import plan_for
from mini_ork.runtime import Options
from mini_ork.runtime.options import context_for, project_folder
from mini_ork.runtime.start import new_run_id
from mini_ork.secrets.vault import Redactor
from mini_ork.state.costs import write_off_lost_calls
from mini_ork.state.db import Store
from mini_ork.state.home import private_folder
from mini_ork.state.locks import lease
from mini_ork.state.runs import RunRow, find_run, run_by_id
from mini_ork.vcs.base import take_base
from mini_ork.workflow.outcome import Blame, RunStatus, Verdict

MAX_TRIALS = 10_000
_SCORES: dict[str | None, Score] = {Verdict.PROVEN: Score.PASSED, Verdict.UNVERIFIED: Score.UNVERIFIED}
_DAILY_CAP = "USD for the day"
Tell = Callable[[int, int, Trial], None]  # How many trials have ended, how many are planned, and the last.


class Request(NamedTuple):
    recipe: str
    kickoffs: Sequence[Path]
    candidate: int | None
    repeat: int
    budget: float


class _Turn(NamedTuple):
    pair: int
    side: str
    name: str
    kickoff: Kickoff


def run_benchmark(request: Request, options: Options, tell: Tell) -> Benchmark:
    context, turns = context_for(options), list(_turns(request))
    home, original = context.home, read_original(find_recipe(request.recipe, context.home), context.home)
    private_folder(home, "locks")
    with Store(context.db) as store, TemporaryDirectory(prefix="mini-ork-") as scratch:
        store.clean = Redactor(home).clean
        sides = _sides(store, home, original, request.candidate, Path(scratch).resolve())
        options = options._replace(base=_base(list(sides.values()), home, options))
        number = _create(store, original.folder.name, request, options, len(turns))
        with lease(home, lease_name(number)):
            _Bench(store, home, number, sides, Path(scratch), options, request.budget).run(turns, tell)
        (home / "locks" / f"{lease_name(number)}.lock").unlink()
        return find_benchmark(store, home, number)


def _turns(request: Request) -> Iterator[_Turn]:
    """The sides take turns to go first. The candidate opens, so one that cannot start has cost nothing."""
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
            yield from (_Turn(repeat * len(kickoffs) + index + 1, side, name, kickoff) for side in order)


def _sides(store: Store, home: Path, original: Original, number: int | None, scratch: Path) -> dict[str, Path]:
    """Copies, so that an edit to the recipe meanwhile changes neither."""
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
    if not any([plan_for(recipe, home).edits for recipe in recipes]):  # noqa: C419 - each must compile.
        return None
    base = take_base(git_root(project_folder(options)) or project_folder(options), home)
    return base.head, base.commit


def _create(store: Store, recipe: str, request: Request, options: Options, planned: int) -> int:
    what = {"recipe": recipe, "candidate_id": request.candidate, "base_commit": options.base and options.base[1]}
    limits = {"planned": planned, "budget_usd": request.budget if math.isfinite(request.budget) else None}
    return store.insert("benchmarks", {**what, **limits, "created_at": time.time(), "status": Progress.RUNNING})


class _Bench(NamedTuple):
    store: Store
    home: Path
    number: int
    sides: dict[str, Path]
    scratch: Path
    options: Options
    budget: float

    def run(self, turns: list[_Turn], tell: Tell) -> None:
        status, trials = Progress.INTERRUPTED, list[Trial]()
        try:
            status = self._take(turns, trials, tell)
        except KeyboardInterrupt:
            pass
        except MiniOrkError as error:
            if not trials:
                self.store.execute("DELETE FROM benchmarks WHERE id = ?", [self.number])
            else:
                error.message += f"\n`mini-ork benchmark --show {self.number}` shows the trials that had ended."
            raise
        finally:
            self.store.execute("UPDATE benchmarks SET status = ? WHERE id = ?", [status, self.number])

    def _take(self, turns: list[_Turn], trials: list[Trial], tell: Tell) -> Progress:
        for turn in turns:
            if (left := self.budget - spent_on(trials)) <= 0 and spent_on(trials):
                return Progress.CAPPED
            row, end = self._run_of(turn, left)
            trials.append(trial := _scored(turn, row, left, end))
            self.store.insert("benchmark_trials", {"benchmark_id": self.number, **trial._asdict()})
            tell(len(trials), len(turns), trial)
            if end.interrupted or row.status == RunStatus.INTERRUPTED:
                return Progress.INTERRUPTED
            if trial.result == Score.UNFINISHED or (trial.cost_usd is None and math.isfinite(self.budget)):
                return Progress.CAPPED
        return Progress.FINISHED

    def _run_of(self, turn: _Turn, left: float) -> tuple[RunRow, Exit]:
        run_id = new_run_id(time.time())
        options = self.options._replace(run_id=run_id, ceiling=left)
        end = run_apart(Order(self.sides[turn.side], turn.kickoff, options), self.scratch)
        if not run_by_id(self.store, run_id):
            if end.interrupted:
                raise KeyboardInterrupt
            raise MiniOrkError(f"the {turn.side} cannot run: {end.refusal or 'its process ended before it began'}")
        for (member,) in self.store.execute("SELECT id FROM task_runs WHERE root_id = ?", [run_id]):
            write_off_lost_calls(self.store, member)
        if (row := find_run(self.store, run_id)).status == RunStatus.RUNNING:  # Its process died, and could not tidy.
            tidy(self.store, self.home, run_id)
        return row, end


def _scored(turn: _Turn, row: RunRow, left: float, end: Exit) -> Trial:
    cause = json.loads(row.result or "{}").get("cause") or {}
    detail = cause.get("detail") or cause.get("reason") or end.refusal or ("" if row.result else "its process died")
    if row.verdict:
        score = _SCORES.get(row.verdict, Score.FAILED)
    elif row.status == RunStatus.INTERRUPTED or end.interrupted:
        score = Score.UNFINISHED
    elif cause.get("blame") == Blame.BUDGET:  # Only a cap of its own is the recipe's failure.
        shared = row.cost_usd is None or row.cost_usd >= left or _DAILY_CAP in detail
        score = Score.UNFINISHED if shared else Score.FAILED
    else:
        score = Score.WAITING if row.status == RunStatus.BLOCKED else Score.UNVERIFIED
    seconds = row.updated_at - row.created_at
    return Trial(turn.pair, turn.side, turn.name, row.id, score, row.cost_usd, seconds, detail[:500])
