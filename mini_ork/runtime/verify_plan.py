"""The run behind `mini-ork verify`: a plan that is the `accept` step alone, on a change that anyone made."""

from pathlib import Path

from mini_ork.runtime.recipe_snapshot import Contents
from mini_ork.verify.execution import FUNCTION
from mini_ork.workflow.narrowing import VERIFY_RETENTION_DAYS, for_any_change, narrowed
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import FORMAT, MODULE, Contract, Gate, Plan, Role, Run, Step, Verifier

TYPECHECK = Verifier("typecheck", kind=FUNCTION, settings={"check": "mini_ork.verify.checks.typecheck:check_available"})
_TEST = Verifier("test", kind=FUNCTION, settings={"check": "mini_ork.verify.delta.judge:check_change"})
_CONTRACT = Contract("patch", "request_changes", (TYPECHECK, _TEST), retention_days=VERIFY_RETENTION_DAYS)
GATE = Gate("hackability_gate", condition="deleted=ask")


def screen(run: Run, contract: Contract) -> Outcome | None:
    """What stops a change before any of its code runs."""
    return run.collect(contract) or run.scan_for_secrets() or run.gate(GATE)


def accept(run: Run) -> Outcome:
    if stop := screen(run, _CONTRACT):
        return stop
    if (typecheck := run.verify(TYPECHECK)).stops:
        return typecheck
    return run.conclude(typecheck, run.verify(_TEST))


PLAN = Plan(FORMAT, __file__, "verify", {}, _CONTRACT, (Step(accept, gates=(GATE,), role=Role.ACCEPT),), edits=True)
DEFAULT_RECIPE: Contents = {MODULE: (f"from {__name__} import PLAN\n".encode(), 0)}


def for_recipe(contents: Contents, module: Path) -> Contents:
    """A recipe's files, with a run module that only judges a change by the recipe's contract."""
    return dict(sorted({**contents, MODULE: (narrowed(module.read_bytes(), for_any_change), 0)}.items()))
