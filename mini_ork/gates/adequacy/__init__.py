"""`adequacy_gate`: the tests notice when the changed lines are made wrong."""

from pathlib import Path

from mini_ork.gates.adequacy.terms import VARIABLE, parse_terms
from mini_ork.gates.gate_registry import DEFER, FAIL, PASS, Answer, register_gate_evaluator
from mini_ork.gates.work import WORK
from mini_ork.workflow.outcome import INTERNAL_ERROR, Result
from mini_ork.workflow.plan import Verifier

_GRACE = 30  # Seconds beyond the budget, for starting up and putting the files back.


def adequacy_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    from mini_ork.verify.registry import Bound
    from mini_ork.verify.runner import run_verifier

    try:
        terms = parse_terms(condition)
    except ValueError as error:
        return Answer(DEFER, str(error))
    bound = Bound(Verifier("adequacy"), Path(__file__).with_name("measuring.py"), shipped=True)
    with WORK.get()() as work:
        subject = work._replace(env={**work.env, VARIABLE: condition}, timeout=terms.budget + _GRACE)
        outcome = run_verifier(bound, subject).outcome
    if outcome.reason == INTERNAL_ERROR:
        raise RuntimeError(outcome.detail)
    if outcome.result in (Result.PASS, Result.FAIL):
        return Answer(PASS if outcome.result is Result.PASS else FAIL, outcome.detail)
    return Answer(PASS if terms.unmeasured == "note" else DEFER, f"Adequacy was not measured: {outcome.detail}")


register_gate_evaluator("adequacy_gate", adequacy_gate)
