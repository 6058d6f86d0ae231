"""Writes live values as source that builds them again. Runs in the project's Python, so it needs nothing else."""

from __future__ import annotations

import ast
import collections
import contextlib
import enum
import functools
import inspect
import io
import os
import re
import sys
import tempfile
import textwrap
import types
from pathlib import Path, PurePath
from typing import Any, Callable  # noqa: UP035

PLAIN = (type(None), bool, int, str, bytes, complex, range, slice, type(...))
_BY_REPR = ("datetime", "decimal", "fractions", "uuid", "ipaddress")
_LONGEST = 20_000


class Unwritable(Exception):
    """No source gives this value."""


def is_value(value: Any) -> bool:
    """Whether its identity is of no account."""
    kinds = (*PLAIN, float, tuple, frozenset, enum.Enum, type, PurePath, types.ModuleType)
    return isinstance(value, kinds) or type(value).__module__ in _BY_REPR


@functools.lru_cache(maxsize=None)  # noqa: UP033
def parsed(file: str) -> ast.Module:
    return ast.parse(Path(file).read_bytes())


def state_of(value: Any) -> dict[Any, Any]:
    """A shallow copy, to tell later whether a test has changed it."""
    if isinstance(value, types.FunctionType):
        return dict(inspect.getclosurevars(value).nonlocals)
    if isinstance(value, (dict, list, set)):
        return dict(value if isinstance(value, dict) else enumerate(value))
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()) if name[:2] != "__"]
    return {**{name: getattr(value, name) for name in slots if hasattr(value, name)}, **getattr(value, "__dict__", {})}


class Writer:
    def __init__(self, name_of: Callable[[Any], str | None], bind: Callable[[Any, str], str], in_tests: Any) -> None:
        self.name_of, self.bind, self.in_tests = name_of, bind, in_tests

    def argument(self, value: Any) -> str:
        """A mutable one gets a name, since the test may use it again."""
        text = self.write(value)
        return self.bind(value, text) if type(value) in (list, dict, set) and not self.name_of(value) else text

    def write(self, value: Any, depth: int = 0) -> str:
        text = self.name_of(value) or self._fresh(value, lambda inner: self.write(inner, depth + 1), depth)
        if len(text) > _LONGEST:
            raise Unwritable
        return text

    def _fresh(self, value: Any, write: Callable[[Any], str], depth: int) -> str:
        kind = type(value)
        if depth > 12:
            raise Unwritable
        if isinstance(value, (str, PurePath)) and (made := _temporary(value)):
            return made
        if kind is float:
            return repr(value) if value - value == 0 else f"float('{value}')"
        if kind in PLAIN:
            return repr(value)
        if kind is dict:
            return "{" + ", ".join(f"{write(key)}: {write(each)}" for key, each in value.items()) + "}"
        if kind in (list, tuple, set, frozenset):
            items = "".join(f"{write(each)}, " for each in value)
            return {"list": "[%s]", "tuple": "(%s)"}.get(kind.__name__, kind.__name__ + "([%s])") % items
        return self._standard(value, write) or self._code(value, write) or self._instance(value, write)

    def _standard(self, value: Any, write: Callable[[Any], str]) -> str | None:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return f"{write(kind)}[{value.name!r}]"
        if kind.__module__ in _BY_REPR:
            text = repr(value) if kind.__module__ == "datetime" else f"{kind.__module__}.{value!r}"
            return re.sub(rf"\b{kind.__module__}\.", f"module({kind.__module__!r}).", text)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return f"{write(kind)}({', '.join(map(write, value))})"
        arguments = _arguments(value)
        if isinstance(value, re.Pattern):
            return f"module('re').compile({value.pattern!r}, {int(value.flags)})"
        if kind in (type(iter([])), type(iter(())), type(iter(range(0)))):
            _, (items,), *position = value.__reduce__()
            return f"iter({write(list(items)[sum(filter(None, position)) :])})"
        return None if arguments is None else f"{write(kind)}({', '.join(map(write, arguments))})"

    def _code(self, value: Any, write: Callable[[Any], str]) -> str | None:
        if isinstance(value, types.ModuleType):
            return f"module({value.__name__!r})"
        owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
        if owner is not None and not isinstance(owner, types.ModuleType):
            return f"{self.argument(owner)}.{value.__name__}"
        if not (isinstance(value, type) or inspect.isroutine(value)):
            return None
        home = getattr(value, "__module__", None) or "builtins"
        if self.in_tests(getattr(sys.modules.get(home), "__file__", None) or ""):
            source, free = _definition(value)
            names = "".join(f", {name}={self.argument(each)}" for name, each in free.items() if each is not value)
            return self.bind(value, f"define({source!r}{names})")
        if "<" in value.__qualname__:
            raise Unwritable
        return f"module({home!r}).{value.__qualname__}"

    def _instance(self, value: Any, write: Callable[[Any], str]) -> str:
        kind, state = type(value), state_of(value)
        if kind.__module__.startswith(("unittest", "_pytest")) or not (state or hasattr(value, "__dict__")):
            raise Unwritable
        if fields := getattr(kind, "__dataclass_fields__", None):
            given = ", ".join(f"{name}={write(state[name])}" for name in fields if name in state and fields[name].init)
            return self.bind(value, f"{write(kind)}({given})")
        if isinstance(value, (*PLAIN, float, dict, list, set, tuple)):
            raise Unwritable
        return self.bind(value, f"build({write(kind)}, {', '.join(f'{k}={write(v)}' for k, v in state.items())})")


def _arguments(value: Any) -> list[Any] | None:
    kind = type(value)
    if kind in (collections.Counter, collections.OrderedDict):
        return [dict(value)]
    if kind is collections.defaultdict:
        return [value.default_factory, dict(value)]
    if kind is collections.deque:
        return [list(value), value.maxlen]
    if kind in (io.StringIO, io.BytesIO):
        return [value.getvalue()]
    if isinstance(value, BaseException):
        return list(value.args)
    return [str(value)] if isinstance(value, PurePath) else [bytes(value)] if kind is bytearray else None


def _temporary(path: str | PurePath) -> str | None:
    """A test's scratch file or folder is made afresh, with what it holds."""
    if not str(path).startswith(tempfile.gettempdir() + os.sep) or "\0" in str(path):
        return None
    place, files = Path(path), {}
    for file in [place, *place.rglob("*")][:30]:
        if file.is_file():
            files[str(file.relative_to(place.parent))] = file.read_bytes()[:_LONGEST].decode("latin-1")
    made = f"{'folder' if place.is_dir() else 'file'}({place.name!r}, {files!r})"
    return made if isinstance(path, PurePath) else f"str({made})"


def _definition(value: Any) -> tuple[str, dict[str, Any]]:
    """The source of a test's own function or class, and the values of the names that it borrows."""
    if value.__name__ == "<lambda>":
        source = _lambda(value.__code__)
    else:
        source = re.sub(r"\bnonlocal\b", "global", textwrap.dedent(inspect.getsource(value)))
    scope = dict(vars(sys.modules[value.__module__]))
    for function in vars(value).values() if isinstance(value, type) else [value]:
        with contextlib.suppress(TypeError, ValueError):
            scope.update(inspect.getclosurevars(function).nonlocals)
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return source, {name: scope[name] for name in sorted(names) if name in scope}


def _lambda(code: types.CodeType) -> str:
    for node in ast.walk(parsed(code.co_filename)):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            twin = compile(ast.Expression(node), "", "eval").co_consts
            inner = next(each for each in twin if isinstance(each, types.CodeType))
            if inner.co_consts == code.co_consts and set(inner.co_names) == {*code.co_names, *code.co_freevars}:
                return ast.unparse(node)
    raise Unwritable
