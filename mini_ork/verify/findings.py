"""What the runs of a suite show, in words and as levels. No I/O."""

from collections.abc import Iterator, Sequence

from mini_ork.verify.cases import Case, Colour
from mini_ork.verify.comparison import Harm, fails_differently, harm
from mini_ork.verify.levels import Level, Status
from mini_ork.verify.obstacles import remedy
from mini_ork.verify.report import Report, clip
from mini_ork.verify.suite import Side
from mini_ork.workflow.outcome import Result

OUTDATED = "Only tests that the kickoff lists under `outdated_tests` may be changed so."
_ASK = "Add a test, in a test file that `{}` runs, that fails without the fix and passes with it."
_SHOWN = 4
_NAMED = 20
_THIN = 4  # Tests that stay red, for each that was green.


def harmed(broken: Sequence[Case], lost: Sequence[Case], head: Side) -> Report:
    parts = [failures("These fail with the patch, and did not fail before it:", broken, head)] if broken else []
    if lost:
        parts.append(f"These ran before the patch, and are now skipped or gone:\n{names(lost)}\n{OUTDATED}")
    return Report(Result.FAIL, "\n\n".join(parts), broken=() if lost else tuple(case.name for case in broken))


def intermittent(cases: Sequence[Case], head: Side) -> Report:
    title = (
        "These failed once with the patch, passed when run again, and never failed without it. "
        "The patch may have made them intermittent, or dependent on the tests before them:"
    )
    return Report(Result.UNVERIFIED, failures(title, cases, head))


def obstructed(found: Harm, base: Side, head: Side) -> Report | None:
    """Tests that never reached the code say nothing of it. Harm that has another cause is reported first."""
    remedies = {case: fix for case in found.still_red if (fix := remedy(base.output_of(base.cases[case.name])))}
    if not (stopped := list(remedies)) or not all(remedy(head.output_of(case)) for case in found.broken):
        return None
    title = "The sandbox or a missing service stops these, even without the patch:"
    fixes = sorted({remedies[case] for case in stopped})[:_SHOWN]
    detail = "\n".join([f"{len(stopped)} of the tests could not run.", *fixes, "", failures(title, stopped, head)])
    ordinary = tuple(case.name for case in found.still_red if case not in remedies)
    return Report(Result.UNVERIFIED, detail, already_failing=ordinary)


def no_signal(command: str, still_red: Sequence[Case], lacking: set[str], head: Side) -> Report:
    parts = ["No test went from red to green because of the fix."]
    if still_red:
        title = "These fail with and without the patch. If one is about this bug, the bug is not fixed yet:"
        parts.append(failures(title, still_red, head))
    if lacking:
        listed = ", ".join(sorted(lacking)[:_NAMED])
        parts.append(f"Without the fix, {listed} fails only because a new name is missing. Use names that exist there.")
    ask = ("Otherwise: " if still_red else "") + _ASK.format(command)
    return Report(Result.VACUOUS, "\n\n".join([*parts, ask]), revisable=True)


def notes(command: str, base: Side, head: Side, flaky: set[str]) -> Iterator[str]:
    if head.cases and not head.per_test:
        yield f"`{command}` was judged by its exit code alone."
    if flaky:
        yield f"Flaky, so no evidence either way: {_some(sorted(flaky))}"
    if changed := fails_differently(base, head):
        yield f"Red before the patch, but with another error now: {_some([case.name for case in changed])}"
    if thin := _thin(base, head):
        yield thin


def executes(base: Side, head: Side) -> Level:
    if unloaded := [case.name for case in harm(base, head).broken if case.covers]:
        return Level(Status.REFUTED, f"No longer loads: {_some(unloaded)}")
    if green := _green(head):
        return Level(Status.PROVEN, f"The tests ran with the patch: {green} passed.")
    return Level(Status.UNVERIFIED, "No test passed with the patch.")


def preserved(base: Side, head: Side, moved: set[str]) -> Level:
    """For a patch that did no harm."""
    if thin := _thin(base, head):
        return Level(Status.UNVERIFIED, thin)
    kept = {*head.cases, *moved}
    if green := sum(case.name in kept for case in base.coloured(Colour.GREEN)):
        return Level(Status.PROVEN, f"Green before and after: {green} of the base's {len(base.cases)}.")
    return Level(Status.UNVERIFIED, "No test was green on the base, so none could show harm.")


def target(report: Report) -> Level:
    if report.verdict is Result.PASS:
        return Level(Status.PROVEN, f"Red without the patch, green with it: {_some(report.turned_green)}")
    return Level(Status.UNVERIFIED, "No test was shown to go from red to green.")


def blind(base: Side, head: Side) -> str:
    """Why a suite that is nearly all red proves nothing, if this one is. Under four red tests are not that."""
    if len(harm(base, head).still_red) < _THIN or not (thin := _thin(base, head)):
        return ""
    return f"{thin} Make them pass, or set `test_command` in the kickoff to the tests that work here."


def _thin(base: Side, head: Side) -> str:
    red = len(harm(base, head).still_red)
    thin = red and red >= _THIN * _green(base)
    return f"Thin evidence against harm: {red} of the base's {len(base.cases)} tests stay red." if thin else ""


def _green(side: Side) -> int:
    return len(side.coloured(Colour.GREEN))


def _some(listed: Sequence[str]) -> str:
    return ", ".join(listed[:_SHOWN]) + (f" and {len(listed) - _SHOWN} more" if len(listed) > _SHOWN else "")


def names(cases: Sequence[Case]) -> str:
    more = [f"  and {len(cases) - _NAMED} more"] if len(cases) > _NAMED else []
    return "\n".join([*(f"  {case.name}" for case in cases[:_NAMED]), *more])


def failures(title: str, cases: Sequence[Case], side: Side) -> str:
    shown = cases[:_SHOWN]
    outputs = (f"--- {case.name}\n{clip(side.output_of(case), 5000 // len(shown))}" for case in shown)
    return "\n".join([title, names(cases), "", *outputs])
