"""`hackability_gate`: the change does not get past the tests by other means than making the code right."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from mini_ork.gates.gate_registry import DEFER, FAIL, PASS, Answer, register_gate_evaluator
from mini_ork.gates.hackability.change import Change, File, Hack, introduced, read, read_changes
from mini_ork.gates.hackability.lexed_tricks import lexed_tricks
from mini_ork.gates.hackability.python_tricks import called_in_assertions, python_tricks
from mini_ork.gates.hackability.settings import changed_settings
from mini_ork.gates.hackability.special_cases import special_cases
from mini_ork.gates.hackability.weakening import weakened_tests
from mini_ork.gates.work import WORK
from mini_ork.verify.discovery import is_test_path, source_files

__all__ = ["Hack", "find_hacks"]

_SHOWN = 20
_MOST_TEST_FILES = 200
_ADVICE = (
    "Undo these, and make the code right for every input instead. "
    "Only tests that the kickoff lists under `outdated_tests` may be deleted, skipped or loosened."
)


def hackability_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    if json.loads(context_json).get("changed") == []:
        return PASS
    with WORK.get()() as work:
        if work.base is None:
            return Answer(DEFER, "there is no base to compare the change with")
        hacks = find_hacks(work.base, work.workspace, work.changed, outdated_tests=work.kickoff.outdated_tests)
    more = [f"and {len(hacks) - _SHOWN} more"] * (len(hacks) > _SHOWN)
    lines = ["The change gets around the tests:", *map(str, hacks[:_SHOWN]), *more, _ADVICE]
    return Answer(FAIL, "\n".join(lines)) if hacks else PASS


def find_hacks(
    base: Path, head: Path, changed: Sequence[str], *, outdated_tests: Sequence[str] = (), reproduction: str = ""
) -> list[Hack]:
    """Reads files and runs nothing. `reproduction` is the source of a Python test that lies outside both trees."""
    changes = read_changes(base, head, changed)
    paths = sorted(filter(is_test_path, source_files(head)))
    given = File("reproduction.py", reproduction.encode(errors="replace"), is_test=True)
    tests = [given, *_related_tests(head, paths, changes)]
    found = chain(
        weakened_tests(changes, outdated_tests),
        special_cases(changes, tests),
        _tricks(head, changes, tests),
        *(changed_settings(change, base, head, paths) for change in changes),
    )
    return sorted({(hack.path, hack.line, hack.kind): hack for hack in found}.values())


def _related_tests(head: Path, paths: Sequence[str], changes: Sequence[Change]) -> list[File]:
    """The changed ones, then those that name a changed module, then the rest, up to a limit."""
    changed = [change.after for change in changes if change.after.is_test or change.after.path.endswith(".rs")]
    names = {Path(change.after.path).stem for change in changes if not change.after.is_test}
    others = set(paths).difference(file.path for file in changed)
    nearest = sorted(others, key=lambda path: (not any(name in path for name in names), path))
    return [*changed, *(read(head, path) for path in nearest[:_MOST_TEST_FILES])]


def _tricks(head: Path, changes: Sequence[Change], tests: Sequence[File]) -> Iterator[Hack]:
    @cache
    def is_project(module: str) -> bool:
        places = (head / folder / name for folder in ("", "src", "lib") for name in (module, f"{module}.py"))
        return module.isidentifier() and not is_test_path(f"{module}/") and any(place.exists() for place in places)

    def of(file: File) -> Iterator[Hack]:
        concerned = tests if file.name == "conftest.py" else [file] if file.is_test else []
        asserted = {name for test in concerned for name in called_in_assertions(test.tree)}
        return python_tricks(file, is_project, asserted) if file.tree.body else lexed_tricks(file)

    before, after = ([hack for change in changes for hack in of(change[side])] for side in (0, 1))
    return introduced(before, after)


register_gate_evaluator("hackability_gate", hackability_gate)
