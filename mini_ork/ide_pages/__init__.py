"""Versioned page JSON, for the board, the web app and editors. schemas/pages.schema.json describes each page."""

from collections.abc import Callable, Mapping
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any, get_args

from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean
from mini_ork.state.costs import write_off_dead_runs
from mini_ork.state.db import Store
from mini_ork.workflow.outcome import RunStatus, Verdict

VERSION = 1
# The function NAME_page lies in this module, which is imported only when the page is asked for.
PAGES = {
    "board": "overview",
    "runs": "overview",
    "run": "runs",
    "node": "runs",
    "diff": "runs",
    "changes": "changes",
    "lines": "changes",
    "documents": "documents",
    "inbox": "overview",
    "recipes": "overview",
    "costs": "overview",
    "lessons": "overview",
    "queue": "overview",
}
_HIGHEST = {"limit": 500, "days": 3660}
_HIGHEST_ID = 2**63 - 1
_CHOICES = {
    "status": [each.value for each in RunStatus],
    "verdict": [each.lower() for each in Verdict],
    "all": ["true", "false"],
    "undelivered": ["true", "false"],
}


def page(name: str, store: Store, home: Path, /, **parameters: object) -> dict[str, Any]:
    """Plain JSON values. Parameters may be text, as an address gives them; a bad one raises MiniOrkError."""
    if name not in PAGES:
        raise MiniOrkError(f'no page is named "{name}"', did_you_mean(name, PAGES))
    write_off_dead_runs(store, home)
    build = getattr(import_module(f"{__name__}.{PAGES[name]}"), f"{name}_page")
    return {"version": VERSION, "page": name, **_json(build(store, home, **_arguments(name, build, parameters)))}


def _json(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # A lone surrogate has no UTF-8.
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _json(each) for name, each in value.items()}
    return [_json(each) for each in value] if isinstance(value, list | tuple) else value


def _arguments(page: str, build: Callable[..., object], given: Mapping[str, object]) -> dict[str, Any]:
    """A page's parameters are its function's keyword-only ones. They arrive as text, and empty means not given."""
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
    lowest = 0 if name == "offset" else 1
    if not (text.isdecimal() and len(text) < 20 and lowest <= int(text) <= highest):
        raise MiniOrkError(f'{name} cannot be "{text}"', f"give a whole number from {lowest} to {highest}")
    return int(text)
