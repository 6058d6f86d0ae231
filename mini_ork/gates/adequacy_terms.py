"""The gate's condition, such as `budget=15 mutants=6 min_score=0 unmeasured=note`."""

import re
from typing import NamedTuple

_FORMS = {
    "budget": (r"[1-9]\d{0,4}", "whole seconds"),
    "mutants": (r"[1-9]\d{0,3}", "a count"),
    "min_score": (r"0(\.\d+)?|1(\.0+)?", "0 to 1"),
    "unmeasured": ("defer|note", "defer or note"),
}


class Terms(NamedTuple):
    budget: int = 60
    mutants: int = 12
    min_score: float = 0.5
    unmeasured: str = "defer"


def parse_terms(condition: str) -> Terms:
    given = {}
    for word in condition.replace(",", " ").split():
        key, _, value = word.partition("=")
        if key not in _FORMS or not re.fullmatch(_FORMS[key][0], value):
            choices = ", ".join(f"{name}= ({form})" for name, (_, form) in _FORMS.items())
            raise ValueError(f'cannot read "{word}" in the condition of adequacy_gate, which takes {choices}')
        given[key] = type(Terms._field_defaults[key])(value)
    return Terms(**given)
