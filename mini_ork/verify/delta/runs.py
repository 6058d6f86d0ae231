"""Starts a suite on any tree: within a time limit, repeated where asked, and no more often than needed."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from mini_ork.atomic import write_atomically
from mini_ork.verify.report import Report, clip
from mini_ork.verify.runners.results import Kind, Selection, Status, SuiteResult, Test
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import LONGEST_SECONDS, Site, Sites
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

GRACE = 60.0  # Seconds that a run gets on top of a multiple of the suite's usual time.
_SLOWER = 5
_QUICK = 5.0  # Seconds. A longer suite that cannot select is repeated only once.

Attempts = dict[str, list[Status]]


class Stopped(Exception):
    """Nothing more can be learnt by running the suite."""

    def __init__(self, verdict: Result, detail: str) -> None:
        self.report = Report(verdict, detail)


class Checkouts(ExitStack):
    """Holds the head's checkout and one other, so that consecutive runs on a tree share what was built there."""

    def __init__(self, sites: Sites, head: str) -> None:
        super().__init__()
        self.sites, self._head = sites, head
        self._held: dict[bool, tuple[Site, ExitStack]] = {}

    def at(self, tree: str, fresh: bool = False) -> Site:
        slot = tree == self._head
        if slot in self._held and (fresh or self._held[slot][0].tree != tree):
            self._held.pop(slot)[1].close()
        if slot not in self._held:
            holder = self.enter_context(ExitStack())
            self._held[slot] = holder.enter_context(self.sites.at(tree)), holder
        return self._held[slot][0]


class SuiteRuns:
    """The runs of one suite. Both sides get the same seeds, so that hash order cannot make them differ."""

    def __init__(self, suite: Suite, checkouts: Checkouts, subject: Subject) -> None:
        self.suite, self._checkouts, self._base = suite, checkouts, subject.change.base
        self._cache, self._clean = subject.cache, subject.clean
        self._longest = self._limit = subject.timeout or LONGEST_SECONDS
        self._seed = int(self._base[:6], 16) + 1
        self._whole: dict[str, SuiteResult] = {}
        self._attempts: dict[str, Attempts] = {}

    def first(self, tree: str) -> SuiteResult:
        """The whole suite on changed code. If it falls silent, the base shows whether that is a hang."""
        if tree in self._whole:
            return self._whole[tree]
        self.suite.warm(self._checkouts.sites, self._base)
        result = self.suite.run(self._checkouts.at(tree), Selection(seed=self._seed), self._longest, silence=GRACE)
        if result.missing_tool and self.suite.fallback and self.whole(self._base).missing_tool:
            self.suite, self._whole = self.suite.fallback, {}
            return self.first(tree)
        if result.timed_out:
            result = self._after_silence(tree, result)
        self._limit = min(self._longest, GRACE + _SLOWER * result.seconds)
        self._whole[tree] = result
        return result

    def _after_silence(self, tree: str, result: SuiteResult) -> SuiteResult:
        base = self.whole(self._base)
        if base.timed_out:
            detail = f"`{self.suite.name}` did not end within {self._longest:.0f} s, even without the patch."
            raise Stopped(Result.UNVERIFIED, f"{detail} If it needs longer, set `timeout_minutes` on this node.")
        self._limit = min(self._longest, GRACE + _SLOWER * base.seconds)
        if base.seconds > GRACE / _SLOWER:  # The suite may be one that is silent for long.
            result = self.run(tree, Selection())
        if not result.timed_out:
            return result
        stopped = f"`{self.suite.name}` was stopped after {result.seconds:.0f} s"
        if base.seconds > self._limit / 2:
            raise Stopped(Result.UNVERIFIED, f"{stopped}, and is nearly as slow without the patch.")
        detail = f"The tests hang with the patch: {stopped}, and takes {base.seconds:.1f} s without it."
        raise Stopped(Result.FAIL, f"{detail}\n\n{clip(result.output, 3000)}")

    def site(self, tree: str) -> Site:
        return self._checkouts.at(tree)

    def whole(self, tree: str) -> SuiteResult:
        return self._whole[tree] if tree in self._whole else self.run(tree, Selection())

    def run(self, tree: str, selection: Selection) -> SuiteResult:
        """`selection.seed` numbers the process: runs with one number get one seed."""
        seeded = selection._replace(seed=self._seed + selection.seed)
        result = self.suite.run(self._checkouts.at(tree), seeded, self._limit)
        if selection.is_whole or result.ran_whole:
            self._whole.setdefault(tree, result)
        return result

    def afresh(self, tree: str, seed: int, selection: Selection | None = None) -> SuiteResult:
        """As a fresh clone runs it, with nothing that earlier runs left. By default the whole suite, in its order."""
        self._checkouts.at(tree, fresh=True)
        return self.run(tree, (selection or Selection())._replace(seed=seed))

    def once(self, tree: str, selection: Selection) -> SuiteResult:
        """A first result, from a whole run of that tree if there was one. Its repeats count for `again`."""
        if tree in self._whole:
            return self._whole[tree]
        result = self.run(tree, selection)
        made = self._attempts.setdefault(tree, {})
        for test in (selection.tests or ()) if selection.repeat > 1 else ():
            made.setdefault(test.id, []).extend(result.attempts_of(test)[1:])
        return result

    def again(self, tree: str, tests: Sequence[Test], times: int) -> Attempts:
        """At least `times` further attempts of each test, counting those that this method has made before."""
        made = self._attempts.setdefault(tree, {})
        while wanting := [test for test in tests if len(made.setdefault(test.id, [])) < times]:
            done = min(len(made[test.id]) for test in wanting)
            result = self.run(tree, selecting(wanting)._replace(repeat=times - done, seed=done + 1))
            for test in wanting:
                made[test.id] += result.attempts_of(test)
            if result.timed_out or (result.ran_whole and result.seconds > _QUICK):
                break
        return {test.id: made[test.id] for test in tests}

    def listing(self, tree: str, asked: Sequence[Test]) -> SuiteResult:
        """Every test of an unchanged tree, with results for those `asked`. It is kept for later rounds and runs."""
        if tree in self._whole:
            return self._whole[tree]
        file = self._cache_file(tree)
        kept = _read_listing(file) if file else None
        if kept and all(kept.status_of(test) is not Status.NOT_RUN for test in asked):
            return kept
        result = self.run(tree, Selection(tests=asked))
        if file and not (result.problem or result.timed_out or result.with_status(Status.FAILED, Status.LOST)):
            _write_listing(file, result, self._clean)  # A red that is kept could excuse a regression later.
        return result

    def listing_elsewhere(self, tree: str) -> SuiteResult:
        """From another checkout and with another seed, to tell which ids depend on those or on chance."""
        with self._checkouts.sites.at(tree) as site:
            return self.suite.run(site, Selection(tests=(), seed=self._seed + 1), self._limit)

    def _cache_file(self, tree: str) -> Path | None:
        key = json.dumps([tree, self.suite.key, self._checkouts.sites.fingerprint])
        return self._cache / f"{hashlib.sha256(key.encode()).hexdigest()}.json" if self._cache else None


def selecting(tests: Collection[Test]) -> Selection:
    """These tests, and only their files where each one's file is known."""
    located = all(test.file and test.kind in (Kind.TEST, Kind.LOAD) for test in tests)
    return Selection(sorted({test.file for test in tests}) if located else (), tests)


def _write_listing(file: Path, result: SuiteResult, clean: Callable[[str], str]) -> None:
    """Not if it holds a key, as the id of a test that is parametrised from the environment may."""
    text = json.dumps([[t.id, t.file, t.name, t.status, t.kind] for t in result.tests.values()])
    if clean(text) == text:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, text)


def _read_listing(file: Path) -> SuiteResult | None:
    """A damaged cache is an empty one."""
    with suppress(OSError, ValueError, TypeError):
        rows = json.loads(file.read_bytes())
        return SuiteResult({i: Test(i, path, name, (Status(s),), kind=Kind(k)) for i, path, name, s, k in rows})
    return None
