"""`adequacy_gate`: the tests notice when the changed lines are made wrong."""

from mini_ork.gates.adequacy.terms import parse_terms
from mini_ork.gates.gate_registry import DEFER, FAIL, GATES, PASS, Answer, ChangeGate
from mini_ork.verify.subject import Subject


def adequacy_gate(condition: str, subject: Subject | None) -> str:
    from mini_ork.gates.adequacy.measuring import Score, measure  # The compiler imports this package for its terms.

    try:
        terms = parse_terms(condition)
    except ValueError as error:
        return Answer(DEFER, str(error))
    score = measure(subject, terms) if subject else Score(obstacle="this recipe makes no patch.")
    if not score.tried:
        return Answer(PASS if terms.unmeasured == "note" else DEFER, f"Adequacy was not measured: {score.obstacle}")
    caught = score.tried - len(score.survivors)
    lines = [f"The tests catch {caught} of {score.tried} mutants of the changed lines."]
    lines += [f"They let through {mutant}" for mutant in score.survivors]
    if caught / score.tried >= terms.min_score:
        return Answer(PASS, "\n".join(lines))
    return Answer(FAIL, "\n".join([*lines, f"Add tests until they catch at least {terms.min_score:.0%}."]))


GATES.register("adequacy_gate", ChangeGate(adequacy_gate))
