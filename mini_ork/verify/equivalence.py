"""When two JSON values count as the same. Under every built-in operator, true is not 1."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from mini_ork.errors import MiniOrkError
from mini_ork.registry import Registry, did_you_mean
from mini_ork.workflow.plan import EMPTY

Rules = Mapping[str, Any]
Operator = Callable[[Any, Any, Rules], bool]
OPERATORS: Registry[Operator] = Registry("equivalence operator")
# The rules of each built-in operator, with their defaults.
RULES: Mapping[str, Rules] = {
    "exact": {},
    "set": {"ignore_keys": (), "ignore_repeats": False},
    "canonical": {"ignore_keys": (), "ignore_case": False},
    "tolerant": {"ignore_keys": (), "abs_tol": 1e-12, "rel_tol": 1e-9},
}


def register_operator(name: str, fn: Operator) -> None:
    """`fn(observed, expected, rules)` returns True or False."""
    OPERATORS.register(name, fn)


def equivalent(observed: Any, expected: Any, operator: str = "exact", rules: Rules = EMPTY) -> bool:
    """Raises MiniOrkError if the operator gives no answer: `(False, "why")` must not pass for a yes."""
    compare, fix = OPERATORS[operator], "mend the operator or its rules"
    try:
        answer: object = compare(observed, expected, rules)
    except MiniOrkError:
        raise
    except (Exception, SystemExit) as error:
        raise MiniOrkError(f'the operator "{operator}" raised {type(error).__name__}: {error}', fix) from error
    if not isinstance(answer, bool):
        raise MiniOrkError(f'the operator "{operator}" returned a {type(answer).__name__}, not True or False', fix)
    return answer


def _exact(observed: Any, expected: Any, rules: Rules) -> bool:
    _with_defaults("exact", rules)
    return _frozen(observed) == _frozen(expected)


def _set(observed: Any, expected: Any, rules: Rules) -> bool:
    rules = _with_defaults("set", rules)

    def unordered(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: unordered(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            counts = Counter(map(_frozen, value))
            return frozenset(counts if rules["ignore_repeats"] else counts.items())
        return _frozen(value)

    return bool(unordered(_tidied(observed, rules)) == unordered(_tidied(expected, rules)))


def _canonical(observed: Any, expected: Any, rules: Rules) -> bool:
    rules = _with_defaults("canonical", rules)

    def plain(text: str) -> str:
        return " ".join(unicodedata.normalize("NFC", text.casefold() if rules["ignore_case"] else text).split())

    return _frozen(_tidied(observed, rules, plain)) == _frozen(_tidied(expected, rules, plain))


def _tolerant(observed: Any, expected: Any, rules: Rules) -> bool:
    from fractions import Fraction  # Slow to import, and `validate` loads this module for its rules.

    rules = _with_defaults("tolerant", rules)

    def near(one: Any, other: Any) -> bool:
        if isinstance(one, dict) and isinstance(other, dict):
            return one.keys() == other.keys() and all(near(each, other[key]) for key, each in one.items())
        if isinstance(one, list) and isinstance(other, list):
            return len(one) == len(other) and all(map(near, one, other))
        if _is_finite(one) and _is_finite(other):  # Fractions, since a JSON integer may be too large for a float.
            room = max(Fraction(str(rules["abs_tol"])), Fraction(str(rules["rel_tol"])) * abs(Fraction(str(other))))
            return abs(Fraction(str(one)) - Fraction(str(other))) <= room
        return _frozen(one) == _frozen(other)

    return near(_tidied(observed, rules), _tidied(expected, rules))


def _is_finite(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else type(value) is int


def _with_defaults(operator: str, rules: Rules) -> Rules:
    known = RULES[operator]
    if unknown := [name for name in rules if name not in known]:
        fix = did_you_mean(unknown[0], known) or "remove it"
        raise MiniOrkError(f'the operator "{operator}" has no rule "{unknown[0]}"', fix)
    return {**known, **rules}


def _tidied(value: Any, rules: Rules, text: Callable[[str], str] = str) -> Any:
    if isinstance(value, Mapping):
        return {key: _tidied(each, rules, text) for key, each in value.items() if key not in rules["ignore_keys"]}
    if isinstance(value, list | tuple):
        return [_tidied(each, rules, text) for each in value]
    return text(value) if isinstance(value, str) else value


def _frozen(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return "object", frozenset((key, _frozen(each)) for key, each in value.items())
    if isinstance(value, list | tuple):
        return "array", tuple(map(_frozen, value))
    return isinstance(value, bool), value


register_operator("exact", _exact)
register_operator("set", _set)
register_operator("canonical", _canonical)
register_operator("tolerant", _tolerant)
