"""Calls that no test makes: other public functions and methods of the changed files, and optional arguments."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mini_ork.certify.patch import Function, Patch
from mini_ork.certify.programs import FixedCode, Program, ProgramCall, ProgramStep, from_node, source

_STOCK: dict[str, list[Any]] = {
    "int": [3, 12],
    "str": ["Hello big World", "a"],
    "float": [2.5, 40.0],
    "list": [[3, 1, 2, 2], ["pear", "Fig", "apple"]],
    "dict": [{"a": 1, "b": 2}],
    "bool": [True, False],
    "bytes": [b"ab c"],
}
_TRIES = 14


class Synthesis:
    def __init__(self, patch: Patch, seeds: Sequence[Program], folder: str) -> None:
        self.seeds, self.folder = seeds, folder
        self.known = [(file.path, *each) for file in patch.files for each in file.base.functions.items()]
        self.calls = [step.value for seed in seeds for step in seed if isinstance(step.value, ProgramCall)]
        self.by_name: dict[str, list[Any]] = {}
        for _, qualified, node in self.known:
            for call in self._calls_of(qualified):
                names = [*_required(qualified, node)[: len(call.values) - len(call.keywords)], *call.keywords]
                for parameter, value in zip(names, call.values, strict=False):
                    self.by_name.setdefault(parameter, []).extend([] if "v0" in source(value) else [value])

    def guesses(self) -> Iterator[tuple[str, Program]]:
        """Each with what it is a guess at. The base will turn many down."""
        for path, qualified, node in self.known:
            if _is_public(qualified):
                made = [seed for seed in self.seeds if any(_calls(step.value, qualified) for step in seed)][:3]
                fresh = [] if made else list(itertools.islice(self._first_calls(path, qualified, node), _TRIES * 2))
                yield from ((qualified, program) for program in fresh)
                for program in made or fresh[:4]:
                    yield from self._with_options(program, qualified, node)

    def _calls_of(self, qualified: str) -> list[ProgramCall]:
        return [call for call in self.calls if _calls(call, qualified)]

    def _first_calls(self, path: str, qualified: str, node: Function) -> Iterator[Program]:
        owner, _, name = qualified.rpartition(".")
        marks = {ast.unparse(each).rpartition(".")[2] for each in node.decorator_list}
        home = f"module({self._module(path)!r})"
        for values in self._arguments(qualified, node):
            if not owner or name == "__init__" or marks & {"staticmethod", "classmethod"}:
                yield (ProgramStep("", ProgramCall(f"{home}.{qualified.removesuffix('.__init__')}", values)),)
                continue
            for program, variable in self._instances(path, owner):
                use = f"{variable}.{name}"
                yield (
                    *program,
                    ProgramStep(
                        "", FixedCode(use) if marks & {"property", "cached_property"} else ProgramCall(use, values)
                    ),
                )

    def _instances(self, path: str, owner: str) -> list[tuple[Program, str]]:
        made = [
            (seed, step.target) for seed in self.seeds for step in seed if _calls(step.value, owner) and step.target
        ]
        starts = [node for _, name, node in self.known if name == f"{owner}.__init__"]
        tries = itertools.islice(self._arguments(f"{owner}.__init__", starts[0]), 3) if starts else [()]
        new = [
            ((ProgramStep("v0", ProgramCall(f"module({self._module(path)!r}).{owner}", values)),), "v0")
            for values in tries
        ]
        return sorted(made, key=lambda each: -len(each[0]))[:2] or list(new)

    def _arguments(self, qualified: str, node: Function) -> Iterator[tuple[Any, ...]]:
        choices = [self._choices(name, node) for name in _required(qualified, node)]
        level = (
            tuple(each[min(n, len(each) - 1)] for each in choices) for n in range(max(map(len, choices), default=0))
        )
        return itertools.islice(itertools.chain(level, itertools.product(*choices)), _TRIES)

    def _choices(self, name: str, node: Function) -> list[Any]:
        """What tests pass under this name, else values of the annotated type, else of any."""
        notes = [ast.unparse(a.annotation).lower() for a in _parameters(node) if a.arg == name and a.annotation]
        note = "".join(notes).replace("sequence", "list").replace("iterable", "list").replace("mapping", "dict")
        typed = [value for kind, values in _STOCK.items() if note.startswith(kind) for value in values]
        passed = [call.values[0] for call in self.calls if call.values and "v0" not in source(call.values[0])][:2]
        stock = [values[0] for values in _STOCK.values()][:5]
        return self.by_name.get(name, [])[:3] + typed or [*passed, *stock, _STOCK["list"][1]]

    def _with_options(self, program: Program, qualified: str, node: Function) -> Iterator[tuple[str, Program]]:
        at = next((i for i, step in enumerate(program) if _calls(step.value, qualified)), None)
        for name, default in _optional(node) if at is not None else ():
            assert at is not None
            step = program[at]
            for value in [] if name in step.value.keywords else self._instead_of(default, name, node):
                changed = ProgramStep(step.target, step.value.with_keyword(name, value))
                yield f"{qualified}({name}={type(value).__name__})", (*program[:at], changed, *program[at + 1 :])

    def _instead_of(self, default: Any, name: str, node: Function) -> list[Any]:
        if isinstance(default, bool | int | float | str):
            return [not default if isinstance(default, bool) else default]
        return self._choices(name, node)[:6] if default in (None, [], {}, ()) else []

    def _module(self, path: str) -> str:
        inside = Path(path).relative_to(self.folder) if Path(path).is_relative_to(self.folder) else Path(path)
        return ".".join(inside.with_suffix("").parts).removeprefix("src.").removesuffix(".__init__")


def _parameters(node: Function) -> list[ast.arg]:
    return [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]


def _is_public(qualified: str) -> bool:
    special = ("__init__", "__len__", "__str__", "__repr__", "__iter__", "__contains__", "__getitem__", "__bool__")
    return all(part in special or not part.startswith("_") for part in qualified.split("."))


def _calls(value: Any, qualified: str) -> bool:
    return isinstance(value, ProgramCall) and value.name == qualified.removesuffix(".__init__").rpartition(".")[2]


def _required(qualified: str, node: Function) -> list[str]:
    names = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
    bound = "." in qualified and "staticmethod" not in map(ast.unparse, node.decorator_list)
    return names[bound : len(names) - len(node.args.defaults)]


def _optional(node: Function) -> list[tuple[str, Any]]:
    args = node.args
    pairs = [
        *zip(args.args[::-1], args.defaults[::-1], strict=False),
        *zip(args.kwonlyargs, args.kw_defaults, strict=True),
    ]
    return [(each.arg, from_node(default)) for each, default in pairs if default]
