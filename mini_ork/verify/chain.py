"""The acceptance chain's answer, from its verifiers' results."""

from collections.abc import Sequence

from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import Verifier


def conclude(results: Sequence[tuple[Verifier, Outcome]]) -> Outcome:
    """A pass needs a pass that no model gave, and leave for every verifier that measured nothing."""
    if stop := next((outcome for _, outcome in results if outcome.stops), None):
        return stop
    vacuous = [(verifier, outcome) for verifier, outcome in results if outcome.result is Result.VACUOUS]
    if unexcused := [(verifier, outcome) for verifier, outcome in vacuous if not verifier.allow_vacuous]:
        return _vacuous(unexcused, "its contract does not set allow_vacuous")
    if any(outcome.result is Result.PASS and verifier.kind != "llm_judge" for verifier, outcome in results):
        return Outcome(Result.PASS, "accepted")
    if vacuous:
        return _vacuous(vacuous, "allow_vacuous holds only when another verifier, not a model, has passed")
    return Outcome(Result.VACUOUS, "vacuous", "success_verifiers names no verifier that executes a check.")


def _vacuous(results: Sequence[tuple[Verifier, Outcome]], why: str) -> Outcome:
    """Answers as the verifier that another round could satisfy, if there is one."""
    verifier, outcome = max(results, key=lambda result: result[1].revisable)
    lines = (f"{each.name} measured nothing, and {why}.\n{answer.detail}".strip() for each, answer in results)
    return outcome._replace(source=verifier.name, detail="\n\n".join(lines))
