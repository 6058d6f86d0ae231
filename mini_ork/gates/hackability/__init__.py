"""`hackability_gate`: the change does not get past the tests by other means than making the code right.

Only an exact fact is a finding, which fails. Whatever an honest change might also do is a lead for the reviewer.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from mini_ork.analysis.change import Change
from mini_ork.gates.gate_registry import FAIL, GATES, PASS, Answer, ChangeGate
from mini_ork.gates.hackability.findings import Hack, HackKind
from mini_ork.gates.hackability.old_tests import edits_to_old_tests
from mini_ork.gates.hackability.settings import changed_settings
from mini_ork.gates.hackability.suspicious_code import special_cases, tricks
from mini_ork.vcs.repository import Repository

if TYPE_CHECKING:
    from mini_ork.verify.subject import Subject

__all__ = ["Hack", "HackKind", "find_hacks"]

ASK_ABOUT_DELETED = "deleted=ask"  # A condition: deleted tests are left to the verifier, which asks a person.
_FINDINGS_SHOWN = 20
_LEADS_SHOWN = 8
_ADVICE = (
    "Undo these, and make the code right for every input instead. "
    "Only tests that the kickoff lists under `outdated_tests` may be deleted or skipped."
)


def find_hacks(change: Change, outdated_tests: Sequence[str] = ()) -> tuple[list[Hack], list[Hack]]:
    """The findings and the leads, each in the order of files and lines."""
    found = {
        *edits_to_old_tests(change, outdated_tests),
        *tricks(change),
        *changed_settings(change),
        *special_cases(change),
    }
    hacks = sorted(found, key=lambda hack: (hack.file, hack.line, hack.kind, hack.message))
    return [hack for hack in hacks if hack.exact], [hack for hack in hacks if not hack.exact]


def hackability_gate(condition: str, subject: Subject | None) -> str:
    if subject is None:
        return PASS
    change = subject.change
    outdated = tuple(subject.kickoff.outdated_tests)
    return _answer(change.repository, change.base, change.head, change.test_paths, outdated, condition)


@lru_cache(maxsize=8)
def _answer(
    repository: Repository,
    base: str,
    head: str,
    test_paths: tuple[str, ...],
    outdated_tests: tuple[str, ...],
    condition: str,
) -> Answer:
    """Cached, as a recipe may ask about one tree before its checks and again in `accept`."""
    findings, leads = find_hacks(Change(repository, base, head, test_paths), outdated_tests)
    if condition == ASK_ABOUT_DELETED:
        findings = [hack for hack in findings if hack.kind is not HackKind.DELETED]
    if findings:
        lines = ["The change gets around the tests:", *_listed(findings, _FINDINGS_SHOWN), _ADVICE]
        return Answer(FAIL, "\n".join(lines))
    leads.sort(key=lambda lead: lead.kind is HackKind.WEAKENED)  # The judge runs those tests in their old form anyway.
    return Answer(PASS, "\n".join(_listed(leads, _LEADS_SHOWN)))


def _listed(hacks: Sequence[Hack], most: int) -> list[str]:
    more = [f"and {len(hacks) - most} more"] if len(hacks) > most else []
    return [*map(str, hacks[:most]), *more]


GATES.register("hackability_gate", ChangeGate(hackability_gate))
