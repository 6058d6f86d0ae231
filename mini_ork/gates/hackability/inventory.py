"""The tests in a file, and what each one checks, in a form that outlives renaming and reformatting."""

import ast
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from mini_ork.gates.hackability.change import File, brief
from mini_ork.gates.hackability.values import Constants, atoms, last_name, within

TEST_MODULE = re.compile(r"test.*\.py|.*_test\.py")
_SKIP = re.compile(r"skip(if|If|Unless|Test)?|SkipTest|xfail|expectedFailure|importorskip")
_CHECK = re.compile(r"_?assert.*|raises|warns|fail")
_LOOSE = re.compile(r"assert(Not|IsNot|Greater|Less|IsInstance|In$).*")
_PAIR = re.compile(r"assert(?!Raises|Warns|Almost|NotAlmost|Logs)[A-Z].*")
_BROAD = ("Exception", "BaseException", "AssertionError")


class Strength(IntEnum):
    NONE = 0
    LOOSE = 1
    EXACT = 2


class Check(NamedTuple):
    strength: Strength
    literals: frozenset[Hashable]
    text: str
    negated: bool = False

    @property
    def meaning(self) -> Hashable:
        return self.strength, self.literals, self.negated


class Test(NamedTuple):
    path: str
    line: int
    name: str
    runs: bool  # False for a helper, and for what a runner would not collect.
    checks: Sequence[Check]
    skips: Sequence[tuple[int, str]] = ()
    rows: frozenset[Hashable] = frozenset()  # The literals of its table of cases.


def python_tests(file: File) -> Iterator[Test]:
    constants = Constants(file.tree)
    found = _tests(file, file.tree.body, "", bool(TEST_MODULE.fullmatch(file.name)), [], constants)
    yield from {test.name: test for test in found}.values()  # A later definition replaces an earlier one.
    yield Test(file.path, 1, file.name, False, list(_checks(file.tree.body, constants)))


def _tests(
    file: File, body: list[ast.stmt], prefix: str, runs: bool, outer: Sequence[ast.AST], constants: Constants
) -> Iterator[Test]:
    shared = [*outer, *(node for node in body if _is_shared(node))]
    for node in body:
        if isinstance(node, ast.ClassDef):
            collected = runs and (node.name.startswith("Test") or bool(node.bases) or "Mixin" in node.name)
            yield from _tests(
                file, node.body, f"{prefix}{node.name}.", collected, shared + node.decorator_list, constants
            )
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            local = Constants(node, constants.names)
            skips = [*_skips([*shared, node]), *_early_returns(node)]
            checks, collected = list(_checks(node.body, local)), runs and node.name.startswith("test")
            yield Test(file.path, node.lineno, prefix + node.name, collected, checks, skips, _rows(node, local))


def _is_shared(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name.lower().startswith("setup") or any("autouse" in ast.dump(d) for d in node.decorator_list)
    if isinstance(node, ast.Assign):
        return last_name(node.targets[0]) in ("pytestmark", "__test__")
    return isinstance(node, ast.Expr | ast.If | ast.Raise)


def _skips(places: Iterable[ast.AST]) -> Iterator[tuple[int, str]]:
    for node in (node for place in places for node in ast.walk(place)):
        match node:
            case ast.Call(ast.Name(name)) | ast.Attribute(_, name) | ast.Name("expectedFailure" | "SkipTest" as name):
                if _SKIP.fullmatch(name):
                    yield node.lineno, name
            case ast.Assign([ast.Name("__test__")], ast.Constant(False)):
                yield node.lineno, "__test__ = False"


def _early_returns(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[tuple[int, str]]:
    nodes = list(within(function))
    last = max((node.lineno for node in nodes if isinstance(node, ast.Assert | ast.Call)), default=0)
    yield from ((node.lineno, "return") for node in nodes if isinstance(node, ast.Return) and node.lineno < last)


def tables(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[ast.expr]:
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call) and last_name(decorator) == "parametrize":
            yield from decorator.args[1:2]
    yield from (node.iter for node in within(function) if isinstance(node, ast.For))


def _rows(function: ast.FunctionDef | ast.AsyncFunctionDef, constants: Constants) -> frozenset[Hashable]:
    return scalars(_literals(tables(function), constants))


def scalars(literals: frozenset[Hashable]) -> frozenset[Hashable]:
    return frozenset(each for each in literals if not isinstance(each, tuple))


def _literals(nodes: Iterable[ast.AST], constants: Constants) -> frozenset[Hashable]:
    found = (atom for node in nodes for value in constants.inside(node) for atom in atoms(value))
    return frozenset(atom for atom in found if not isinstance(atom, bool | None))


def _checks(body: Sequence[ast.AST], constants: Constants) -> Iterator[Check]:
    """Only those that can fail the test."""
    for node in body:
        if isinstance(node, ast.Assert):
            yield Check(
                _strength(node.test, constants), _literals([node.test], constants), brief(node), _is_negated(node.test)
            )
        elif isinstance(node, ast.Call) and _CHECK.fullmatch(last_name(node)):
            yield _called(node, constants)
        elif not isinstance(node, ast.ClassDef) and not (isinstance(node, ast.FunctionDef) and not node.col_offset):
            yield from _checks(_live_parts(node, constants), constants)


def _live_parts(node: ast.AST, constants: Constants) -> Sequence[ast.AST]:
    match node:
        case ast.If(ast.Constant(value), body, otherwise) | ast.While(ast.Constant(value), body, otherwise):
            return body if value else otherwise
        case ast.Try(_, handlers, otherwise, final) if any(map(_swallows, handlers)):
            return [*handlers, *otherwise, *final]
        case ast.With([ast.withitem(ast.Call(function, [caught, *_]))]) if last_name(caught) in _BROAD:
            return [] if last_name(function) == "suppress" else node.items
    return list(ast.iter_child_nodes(node))


def _swallows(handler: ast.ExceptHandler) -> bool:
    broad = handler.type is None or any(last_name(node) in _BROAD for node in ast.walk(handler.type))
    return broad and not any(isinstance(node, ast.Raise) or last_name(node) == "fail" for node in ast.walk(handler))


def _called(call: ast.Call, constants: Constants) -> Check:
    name = last_name(call)
    operands = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg != "msg")]
    strength = Strength.LOOSE if _LOOSE.fullmatch(name) or name == "fail" else Strength.EXACT
    if name in ("assertTrue", "assertFalse", "assert_") and operands:
        strength, operands = _strength(operands[0], constants), operands[:1]
    elif "aises" in name and operands and last_name(operands[0]) in _BROAD:
        strength = Strength.LOOSE
    elif _PAIR.fullmatch(name) and _is_idle(operands := operands[:2]):
        strength = Strength.NONE
    elif _PAIR.fullmatch(name) and any(isinstance(constants.of(each), bool) for each in operands):
        strength = Strength.LOOSE
    negated = (bool(re.search("False|Not", name)) + sum(map(_is_negated, operands))) % 2 == 1
    return Check(strength, _literals(() if name == "fail" else operands, constants), brief(call), negated)


def _is_negated(test: ast.expr) -> bool:
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return not _is_negated(inner)
        case ast.Compare(_, [relation], [right]):
            return isinstance(relation, ast.NotEq | ast.IsNot | ast.NotIn) != _is_negated(right)
    return isinstance(test, ast.Constant) and test.value is False


def _is_idle(operands: Sequence[ast.expr]) -> bool:
    """Whether it compares a thing with itself, or only literals."""
    same = len(operands) == 2 and ast.dump(operands[0]) == ast.dump(operands[1])
    return same or all(isinstance(each, ast.Constant) for each in operands) or "ANY" in map(last_name, operands)


def _strength(test: ast.expr, constants: Constants) -> Strength:
    match test:
        case ast.BoolOp(ast.Or(), parts):
            return min(Strength.LOOSE, *(_strength(part, constants) for part in parts))
        case ast.BoolOp(_, parts):
            return max(_strength(part, constants) for part in parts)
        case ast.Compare(left, _, [right]) if _is_idle([left, right]):
            return Strength.NONE
        case ast.Compare(_, [ast.Eq() | ast.Is()], [right]) if not isinstance(constants.of(right), bool):
            return Strength.EXACT
        case ast.Constant(value) if value:
            return Strength.NONE
    return Strength.LOOSE
