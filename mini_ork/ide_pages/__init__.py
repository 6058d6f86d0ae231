"""Versioned page JSON, for the board, the web app and editors. schemas/pages.schema.json describes each page."""

from importlib import import_module
from pathlib import Path
from typing import Any

from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages.parameters import checked
from mini_ork.registry import did_you_mean
from mini_ork.state.costs import write_off_dead_runs
from mini_ork.state.db import Store

VERSION = 1
# The function NAME_page lies in this module, which is imported only when the page is asked for.
PAGES = {
    "board": "overview",
    "runs": "overview",
    "run": "runs",
    "node": "runs",
    "diff": "runs",
    "inbox": "overview",
    "recipes": "overview",
    "costs": "overview",
    "lessons": "overview",
    "queue": "overview",
}


def page(name: str, store: Store, home: Path, /, **parameters: object) -> dict[str, Any]:
    """Plain JSON values. Parameters may be text, as an address gives them; a bad one raises MiniOrkError."""
    if name not in PAGES:
        raise MiniOrkError(f'no page is named "{name}"', did_you_mean(name, PAGES))
    write_off_dead_runs(store, home)
    build = getattr(import_module(f"{__name__}.{PAGES[name]}"), f"{name}_page")
    return {"version": VERSION, "page": name, **_json(build(store, home, **checked(name, build, parameters)))}


def _json(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # A lone surrogate has no UTF-8.
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _json(each) for name, each in value.items()}
    return [_json(each) for each in value] if isinstance(value, list | tuple) else value
