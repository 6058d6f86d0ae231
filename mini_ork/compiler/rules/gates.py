"""Each gate's type must be registered, and a built-in gate must be able to read its condition."""

from collections.abc import Iterator

from mini_ork.compiler.gates import ADEQUACY, BUDGET, BUILT_IN
from mini_ork.compiler.recipe import GateSpec
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.hints import Hints
from mini_ork.config.findings import Finding, Severity

_FIXES = {BUDGET: 'write it like "2.50"', ADEQUACY: "write it like budget=120 min_score=0.8"}


def check(resolved: Resolved) -> Iterator[Finding]:
    recipe, extensions, hints = resolved.recipe, resolved.extensions, Hints()
    known = extensions.gates.union(BUILT_IN)
    for spec in (*recipe.default_gates, *(gate for node in recipe.nodes for gate in node.gates)):
        kind = spec.gate.type
        if kind not in known:
            message = f'no gate type "{kind}" is known; unregistered, it defers and so blocks the run'
            finding = hints.unknown(spec.at, "unknown-gate", message, known, "register it in register.py")
            replacement = None if extensions.partial else finding.replacement
            yield finding._replace(severity=Severity.WARNING, replacement=replacement)
        elif kind in _FIXES and spec.gate.condition and kind not in extensions.gates:
            yield from _condition(spec, Severity.WARNING if extensions.partial else Severity.ERROR)


def _condition(spec: GateSpec, severity: Severity) -> Iterator[Finding]:
    """By the gate's own reader, which only a recipe with such a condition loads."""
    from mini_ork.gates.adequacy.terms import parse_terms
    from mini_ork.gates.budget import parse_cap

    try:
        (parse_cap if spec.gate.type == BUDGET else parse_terms)(spec.gate.condition)
    except ValueError as error:
        yield Finding(spec.condition_at.span, "bad-condition", str(error), _FIXES[spec.gate.type], severity)
