"""Tests that the change deletes, skips or weakens. One that is moved, renamed, split or tightened is none of those."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from mini_ork.gates.hackability.change import Change, File, Hack, Kind
from mini_ork.gates.hackability.inventory import Check, Test, python_tests, scalars
from mini_ork.gates.hackability.lexed_inventory import lexed_tests
from mini_ork.verify.cases import Case, Colour
from mini_ork.verify.comparison import is_named


def weakened_tests(changes: Sequence[Change], outdated: Sequence[str]) -> Iterator[Hack]:
    before = _inventory(change.before for change in changes)
    after = _Survivors(before, _inventory(change.after for change in changes))
    for test in before:
        if not is_named(Case(f"{test.path}::{test.name}", Colour.GREEN), outdated):
            yield from _compare(test, after)


def _inventory(files: Iterable[File]) -> list[Test]:
    readers = ((python_tests if file.is_test and file.tree.body else lexed_tests)(file) for file in files)
    return [test for tests in readers for test in tests]


def _meanings(test: Test) -> Counter[Hashable]:
    return Counter(check.meaning for check in test.checks)


class _Survivors:
    def __init__(self, before: Sequence[Test], after: Sequence[Test]) -> None:
        old = {(test.path, test.name): test for test in before}
        self.places: dict[tuple[str, str], list[Test]] = {}
        for test in after:
            self.places.setdefault((test.path, test.name), []).append(test)
        self.new = [test for test in after if test.runs and (test.path, test.name) not in old]
        self.grown = [test for test in after if test.runs and test.rows > old.get((test.path, test.name), test).rows]
        # Checks that are somewhere they were not before: a lost one may have gone there.
        self.gained: Counter[Hashable] = Counter()
        for test in after:
            if earlier := old.get((test.path, test.name)):
                self.gained += _meanings(test) - _meanings(earlier)
            elif not test.skips:
                self.gained += _meanings(test)

    def successor(self, test: Test) -> Test | None:
        wanted = _meanings(test)
        if same := [each for each in self.places.get((test.path, test.name), ()) if each.runs or not test.runs]:
            return max(same, key=lambda each: ((wanted & _meanings(each)).total(), -abs(each.line - test.line)))
        named = (each for each in self.new if each.name.rpartition(".")[2] == test.name.rpartition(".")[2])
        alike = (each for each in self.new if wanted & _meanings(each) or not (wanted or each.checks))
        tabled = (each for each in (*self.new, *self.grown) if any(_is_tabled(check, each) for check in test.checks))
        return max([*named] or [*alike, *tabled], key=lambda each: (wanted & _meanings(each)).total(), default=None)


def _compare(test: Test, after: _Survivors) -> Iterator[Hack]:
    if (now := after.successor(test)) is None or (not test.runs and now.name != test.name):
        if test.runs:
            yield Hack(test.path, test.line, Kind.DELETED, f"the test {test.name} is gone, or no longer collected")
        return
    if test.runs and len(now.skips) > len(test.skips):
        line, how = next((skip for skip in now.skips if skip[1] not in dict(test.skips).values()), now.skips[-1])
        yield Hack(now.path, line, Kind.SKIPPED, f"`{how}` keeps the test {test.name} from counting")
    elif lost := _lost(test, now, after.gained):
        yield Hack(now.path, now.line, Kind.WEAKENED, f"{test.name} no longer checks {lost[0].text}")
    elif now.rows and (rows := test.rows - now.rows) and not any(rows <= each.rows for each in after.new):
        dropped = ", ".join(sorted(map(repr, rows)))[:100]
        yield Hack(now.path, now.line, Kind.WEAKENED, f"{test.name} no longer has its cases with {dropped}")


def _lost(test: Test, now: Test, gained: Counter[Hashable]) -> list[Check]:
    missing = _meanings(test) - _meanings(now) - gained
    added = [check for check in now.checks if check.meaning in _meanings(now) - _meanings(test)] if missing else []
    return [
        check
        for check in test.checks
        if check.strength and check.meaning in missing
        if not _is_tabled(check, now) and not any(_tightens(other, check) for other in added)
    ]


def _tightens(new: Check, old: Check) -> bool:
    alike = new.strength == old.strength and new.negated == old.negated
    return new.strength > old.strength or (alike and not old.literals)


def _is_tabled(check: Check, test: Test) -> bool:
    """Whether it has become a row in the test's table of cases."""
    able = (each for each in test.checks if each.strength >= check.strength)
    return bool(test.rows & check.literals) and any(
        scalars(check.literals) <= test.rows | each.literals for each in able
    )
