"""Running `verify` on what an agent changed in one turn, and wording the result for the agent."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mini_ork.atomic import write_atomically
from mini_ork.errors import MiniOrkError
from mini_ork.operations.hooks.settings import STOP_SECONDS
from mini_ork.operations.verify import Candidate, judge
from mini_ork.runtime import Options, RunResult, verify_plan
from mini_ork.runtime.options import context_for
from mini_ork.vcs.base import ForkPoint
from mini_ork.vcs.repository import FILE_MODE, Repository, find_repository
from mini_ork.vcs.trees import differences
from mini_ork.verify.checks.docs import MARKDOWN, OTHER_TEXT
from mini_ork.workflow.outcome import Verdict

_PROSE_NAMES = ("README", "LICENSE", "NOTICE", "AUTHORS", "CHANGELOG", "CHANGES")
_TEST_FOLDERS = frozenset({"test", "tests", "__tests__", "testdata", "fixtures", "snapshots", "__snapshots__"})
_LONGEST_FINDINGS = 8000  # Characters. Claude Code cuts a hook's output at 10,000.
_ADVICE = (
    "A change is proven when a test fails without it and passes with it, and no other test is broken, skipped or "
    "weakened. Commits and edits to the check's settings make no difference. "
    "If you cannot prove it, begin your last message with UNPROVEN, and say why."
)


class Judgement(NamedTuple):
    summary: str  # For the user.
    findings: str = ""  # For the agent. Empty if it may stop.
    is_refuted: bool = False


def judge_turn(root: Path, head: str, base: str, tree: str, home: Path, settings: Mapping[str, str]) -> Judgement:
    """Judge the change from the tree `base` to `tree` under `settings`, which are put in `home`.

    That home is not the project's, whose cached results and approvals the agent could have written.
    """
    try:
        repository = find_repository(root)
        if all(_is_prose(path, sides) for path, sides in differences(repository, base, tree).items()):
            return Judgement("")
        (home / "config").mkdir(parents=True, exist_ok=True)
        os.utime(home)
        for name, text in settings.items():
            write_atomically(home / "config" / name, text)
        result = _verify(repository, head, base, tree, home)
    except MiniOrkError as error:
        summary = f"{Verdict.UNVERIFIED}. {error.detail}"
        return Judgement(summary, f"{summary}\n\n{_ADVICE}")
    verdict = "A question for a person" if result.exit_code == 4 else result.verdict or Verdict.UNVERIFIED
    summary = f"{verdict}. {result.summary}"
    if result.verdict == Verdict.PROVEN:
        return Judgement(summary)
    findings = f"{verdict}. {(result.cause and result.cause['detail']) or result.summary}"[:_LONGEST_FINDINGS]
    evidence = f"{summary}\nEvidence: {result.run_dir}"
    return Judgement(evidence, f"{findings}\n\n{_ADVICE}", result.verdict == Verdict.REFUTED)


def _is_prose(path: str, sides: tuple[str, str]) -> bool:
    """Whether it is a plain file of text for people. Among tests, such a file may be an expected output."""
    file = PurePosixPath(path)
    named = file.suffix.lower() in (*MARKDOWN, *OTHER_TEXT) or file.name.removesuffix(".txt") in _PROSE_NAMES
    is_plain = all(side.startswith(FILE_MODE) for side in sides if side)
    return named and is_plain and _TEST_FOLDERS.isdisjoint(file.parts)


def _verify(repository: Repository, head: str, base: str, tree: str, home: Path) -> RunResult:
    if not head:
        raise MiniOrkError("the repository had no commit when the turn began")
    stop = threading.Event()
    options = Options(cwd=repository.root, home=home, stop=stop, owns_process=True)
    fork = ForkPoint(repository.commit(base, head, "The checkout at the start of a turn"), "the start of the turn")
    found = Candidate(repository, context_for(options), fork, fork.commit, tree, "the agent's change")
    timer = threading.Timer(STOP_SECONDS - 120, stop.set)  # A hook that the CLI has to kill can tell the user nothing.
    timer.start()
    try:
        return judge(found, verify_plan.PLAN, verify_plan.DEFAULT_RECIPE, options)
    finally:
        timer.cancel()
