"""The names that a recorded program may use. With them, a certificate's examples run in any Python."""

from __future__ import annotations

import ast
import types
from importlib import import_module as module
from pathlib import Path
from typing import Any

__all__ = ["become", "build", "define", "file", "folder", "module"]


def define(source: str, /, **names: Any) -> Any:
    """A test's own function or class."""
    node = ast.parse(source).body[0]
    if isinstance(node, ast.Expr):
        return eval(source, names)
    exec(source, names)
    return names[vars(node)["name"]]


def build(kind: Any, /, **state: Any) -> Any:
    become(made := kind.__new__(kind), state)
    return made


def become(value: Any, state: Any) -> None:
    if isinstance(value, list):
        value[:] = state
    elif isinstance(value, (dict, set)):
        value.clear()
        value.update(state)
    elif isinstance(value, types.FunctionType):
        value.__globals__.update(state)
    else:
        for name, each in state.items():
            object.__setattr__(value, name, each)


def file(name: str, contents: dict[str, str]) -> Path:
    for path, text in contents.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(text.encode("latin-1", "replace"))
    return Path(name)


def folder(name: str, contents: dict[str, str]) -> Path:
    Path(name).mkdir(exist_ok=True)
    return file(name, contents)
