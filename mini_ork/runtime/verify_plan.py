"""The run behind `mini-ork verify`: a plan that is the `accept` step alone, on a change that anyone made."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mini_ork.runtime.recipe_snapshot import Contents
from mini_ork.verify.execution import FUNCTION
from mini_ork.workflow.narrowing import VERIFY_RETENTION_DAYS, for_any_change, narrowed
from mini_ork.workflow.outcome import Outcome, Result, Verdict
from mini_ork.workflow.plan import FORMAT, MODULE, Contract, Gate, Plan, Role, Run, Step, Verifier

_TYPECHECK = Verifier(
    "typecheck", kind=FUNCTION, settings={"check": "mini_ork.verify.checks.typecheck:check_available"}
)
_TEST = Verifier("test", kind=FUNCTION, settings={"check": "mini_ork.verify.delta.judge:check_change"})
_CONTRACT = Contract("patch", "request_changes", (_TYPECHECK, _TEST), retention_days=VERIFY_RETENTION_DAYS)
_GATE = Gate("hackability_gate", condition="deleted=ask")
_LOCATED = re.compile(r"(?m)^(?:- )?([^\s:()]+\.\w+)(?::(\d+)(?::\d+)?|\((\d+),\d+\)):? +(.+)$")


def accept(run: Run) -> Outcome:
    if stop := run.collect(_CONTRACT) or run.scan_for_secrets() or run.gate(_GATE):
        return stop
    if (typecheck := run.verify(_TYPECHECK)).stops:
        return typecheck
    return run.conclude(typecheck, run.verify(_TEST))


PLAN = Plan(FORMAT, __file__, "verify", {}, _CONTRACT, (Step(accept, gates=(_GATE,), role=Role.ACCEPT),), edits=True)
DEFAULT_RECIPE: Contents = {MODULE: (f"from {__name__} import PLAN\n".encode(), 0)}


def for_recipe(contents: Contents, module: Path) -> Contents:
    """A recipe's files, with a run module that only judges a change by the recipe's contract."""
    return dict(sorted({**contents, MODULE: (narrowed(module.read_bytes(), for_any_change), 0)}.items()))


def summary_of(result: Mapping[str, Any]) -> str:
    """In one line, what was shown and what was not."""
    verifiers, cause = result["verifiers"], result["cause"]
    deciding = [each for each in verifiers if not cause or each["name"] == cause["source"]]
    if told := [each["summary"] for each in deciding if each.get("summary")]:
        return " ".join(told[-1].split())
    if cause:
        words = " ".join((cause["detail"] or cause["reason"]).split())
        return words if len(words) <= 300 else f"{words[:297]}..."
    if result["verdict"] != Verdict.PROVEN:
        return "Nothing was shown: the run was interrupted."
    passed = ", ".join(each["name"] for each in verifiers if each["result"] == Result.PASS)
    idle = ", ".join(each["name"] for each in verifiers if each["result"] != Result.PASS)
    return f"Shown: the change passes {passed}. Not shown: {idle or 'anything that those do not check'}."


def places_of(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The findings that have a file. A gate's or a script's are read from its lines of `file:line: message`."""
    cause = result["cause"]
    if not cause:
        return []
    given = [
        place for each in result["verifiers"] if each["name"] == cause["source"] for place in each.get("places", ())
    ]
    return given or [place for place in _located(cause["detail"]) if not place["file"].startswith(("/", "../"))]


def _located(detail: str) -> Iterator[dict[str, Any]]:
    for file, line, line_in_brackets, message in _LOCATED.findall(detail):
        yield {"file": file, "line": int(line or line_in_brackets), "message": message}
