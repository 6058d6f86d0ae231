"""A page's parameters are the keyword-only ones of its function. They arrive as text, from anyone."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, get_args

from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean
from mini_ork.workflow.outcome import RunStatus

_HIGHEST = {"limit": 500, "days": 3660}
_HIGHEST_ID = 2**63 - 1
_CHOICES = {"status": [each.value for each in RunStatus], "all": ["true", "false"]}


def checked(page: str, build: Callable[..., object], given: Mapping[str, object]) -> dict[str, Any]:
    """An empty value counts as none."""
    known = {name: each for name, each in signature(build).parameters.items() if each.kind is each.KEYWORD_ONLY}
    texts = {name: str(value) for name, value in given.items() if value not in (None, "")}
    if unknown := sorted(texts.keys() - known.keys()):
        raise MiniOrkError(f'the {page} page has no parameter "{unknown[0]}"', f"it takes {', '.join(known)}")
    if missing := [name for name, each in known.items() if each.default is each.empty and name not in texts]:
        raise MiniOrkError(f'the {page} page needs the parameter "{missing[0]}"', f"add {missing[0]}=NAME")
    return {name: _value(name, text, known[name].annotation) for name, text in texts.items()}


def _value(name: str, text: str, kind: object) -> object:
    if int in (kind, *get_args(kind)):
        return _number(name, text)
    if name in _CHOICES and (text := text.lower()) not in _CHOICES[name]:
        raise MiniOrkError(f'{name} cannot be "{text}"', did_you_mean(text, _CHOICES[name]))
    return text == "true" if kind is bool else text.encode(errors="replace").decode()


def _number(name: str, text: str) -> int:
    highest = _HIGHEST.get(name, _HIGHEST_ID)
    if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= highest):
        raise MiniOrkError(f'{name} cannot be "{text}"', f"give a whole number from 1 to {highest}")
    return int(text)
