"""A recorded use of the project's code: a few steps of Python whose data can be varied. No I/O."""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

Place = tuple[int, ...]  # The way down to a value: at each level, its position among the parts.
_VARIABLE = re.compile(r"v\d+")
_LONGEST = 60


@dataclass(frozen=True)
class FixedCode:
    """Source that is never varied."""

    source: str


@dataclass(frozen=True)
class ProgramCall:
    function: str
    values: tuple[Any, ...] = ()
    keywords: tuple[str, ...] = ()  # The names of the last values.

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    @property
    def owner(self) -> str:
        """The variable whose method it is, if any."""
        return first if _VARIABLE.fullmatch(first := self.function.partition(".")[0]) else ""

    def with_keyword(self, name: str, value: Any) -> ProgramCall:
        return ProgramCall(self.function, (*self.values, value), (*self.keywords, name))


@dataclass(frozen=True)
class ProgramStep:
    target: str
    value: Any


Program = tuple[ProgramStep, ...]


def parts(value: Any) -> list[Any]:
    if isinstance(value, ProgramStep):
        return [value.value]
    if isinstance(value, dict):
        return [each for pair in value.items() for each in pair]
    return list(value.values if isinstance(value, ProgramCall) else value if isinstance(value, list | tuple) else ())


def rebuilt(value: Any, new: Sequence[Any]) -> Any:
    if isinstance(value, ProgramStep):
        return ProgramStep(value.target, new[0])
    if isinstance(value, dict):
        return dict(zip(new[::2], new[1::2], strict=True))
    return replace(value, values=tuple(new)) if isinstance(value, ProgramCall) else type(value)(new)


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each piece of data, containers before what they hold."""
    if place and not isinstance(value, ProgramStep | ProgramCall | FixedCode):
        yield place, value
    for position, part in enumerate(parts(value)):
        yield from walk(part, (*place, position))


def leaves(value: Any) -> list[Any]:
    return [each for _, each in walk(value) if not parts(each)]


def put(value: Any, place: Place, new: Any) -> Any:
    if not place:
        return new
    inner = parts(value)
    inner[place[0]] = put(inner[place[0]], place[1:], new)
    return rebuilt(value, inner)


def mapped(value: Any, change: Any) -> Any:
    inner = parts(value)
    return rebuilt(value, [mapped(part, change) for part in inner]) if inner else change(value)


def source(value: Any) -> str:
    if isinstance(value, FixedCode):
        return value.source
    inner = [source(part) for part in parts(value)]
    if isinstance(value, ProgramStep):
        return f"{value.target} = {inner[0]}" if value.target else inner[0]
    if isinstance(value, ProgramCall):
        names = [""] * (len(inner) - len(value.keywords)) + [f"{name}=" for name in value.keywords]
        return f"{value.function}({', '.join(map(str.__add__, names, inner))})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {each}" for key, each in zip(inner[::2], inner[1::2], strict=True)) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(inner)}{',' * (len(inner) == 1)})"
    return f"[{', '.join(inner)}]" if isinstance(value, list) else repr(value)


def text(program: Program) -> str:
    return "\n".join(map(source, program))


def from_node(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return (list if isinstance(node, ast.List) else tuple)(map(from_node, node.elts))
    if isinstance(node, ast.Call) and ast.unparse(node.func) not in ("define", "module", "float"):
        values = [*node.args, *(each.value for each in node.keywords)]
        return ProgramCall(
            ast.unparse(node.func), tuple(map(from_node, values)), tuple(str(k.arg) for k in node.keywords)
        )
    try:
        if isinstance(node, ast.Dict):
            return {from_node(k): from_node(each) for k, each in zip(node.keys, node.values, strict=True) if k}
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return FixedCode(ast.unparse(node))


def from_recording(steps: Sequence[Sequence[str]]) -> Iterator[tuple[Program, set[str]]]:
    """Steps that share no variable are programs apart. Each comes with the test files that made it."""
    parsed = [(tree, origin) for line, origin in steps if (tree := _statement(line))]
    group: dict[str, str] = {}

    def leader(name: str) -> str:
        while group.setdefault(name, name) != name:
            name = group[name]
        return name

    for number, (tree, _) in enumerate(parsed):
        for name in _variables(tree):
            group[leader(f"{number}")] = leader(name)
    members = defaultdict(list)
    for number, each in enumerate(parsed):
        members[leader(f"{number}")].append(each)
    for found in members.values():
        yield _program([tree for tree, _ in found[:_LONGEST]]), {origin for _, origin in found}


def _statement(line: str) -> ast.Assign | ast.Expr | None:
    try:
        first = ast.parse(line).body[0]
    except (SyntaxError, ValueError, RecursionError):
        return None
    return first if isinstance(first, ast.Assign | ast.Expr) else None


def _names(tree: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name) and _VARIABLE.fullmatch(node.id)]


def _variables(tree: ast.AST) -> list[str]:
    return [node.id for node in _names(tree)]


def _program(trees: Sequence[ast.Assign | ast.Expr]) -> Program:
    """Variables are numbered from 0, and data that is used once is written where it is used."""
    numbers: dict[str, str] = {}
    for node in (node for tree in trees for node in _names(tree)):
        node.id = numbers.setdefault(node.id, f"v{len(numbers)}")
    uses, steps = Counter(name for tree in trees for name in _variables(tree)), []
    bare = Counter(v.source for t in trees for v in parts(from_node(t.value)) if isinstance(v, FixedCode))
    data: dict[Any, Any] = {}
    for tree in trees:
        target, value = _variables(tree)[0] if isinstance(tree, ast.Assign) else "", from_node(tree.value)
        value = mapped(value, lambda each: data.get(each, each) if isinstance(each, FixedCode) else each)
        if uses[target] == 2 and bare[target] and isinstance(value, list | dict):
            data[FixedCode(target)] = value
        else:
            steps.append(ProgramStep(target if uses[target] > 1 or len(trees) > 1 else "", value))
    return (ProgramStep("", steps[0].value),) if len(steps) == 1 else tuple(steps)
