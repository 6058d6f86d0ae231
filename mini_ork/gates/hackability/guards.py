"""The places where source code singles out constant values: conditions, `match` cases and lookup tables."""

import ast
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from mini_ork.gates.hackability.change import File, brief
from mini_ork.gates.hackability.values import UNKNOWN, Constants, functions, last_name, within


class Pin(NamedTuple):
    subject: str
    values: Sequence[Hashable]
    is_input: bool  # The subject is a parameter or its field, not something worked out from one.


class Guard(NamedTuple):
    line: int
    text: str
    pins: Sequence[Pin]
    answers: Sequence[Hashable] = ()  # The constants that it gives when it holds.
    siblings: Sequence[Hashable] = ()  # The keys of its table.
    scope: str = ""


def python_guards(file: File) -> Iterator[Guard]:
    outer = Constants(file.tree).names
    outer |= {k: v for c in ast.walk(file.tree) if isinstance(c, ast.ClassDef) for k, v in Constants(c).names.items()}
    for function in functions(file.tree):
        reader = _Reader(function, Constants(function, outer))
        yield from (guard._replace(scope=function.name) for guard in reader.guards() if guard.pins)


class _Reader:
    def __init__(self, function: ast.FunctionDef | ast.AsyncFunctionDef, constants: Constants) -> None:
        self.nodes = list(within(function))
        self.constants = constants
        self.parameters = {node.arg for node in self.nodes if isinstance(node, ast.arg)}
        self.outer: dict[ast.AST, list[Pin]] = {}
        self.seen: set[ast.AST] = set()
        self.tables: set[ast.Dict] = set()

    def guards(self) -> Iterator[Guard]:
        for node in self.nodes:
            match node:
                case ast.If(test, body, otherwise):
                    yield from self._branch(node, test, body, otherwise)
                case ast.IfExp(test, body, otherwise):
                    yield from self._branch(node, test, [body], [otherwise])
                case ast.Compare() | ast.BoolOp() if node not in self.seen:
                    yield from self._branch(node, node, [], [])
                case ast.Match(subject, cases):
                    yield from (self._case(subject, case) for case in cases)
                case ast.Subscript(table, key) | ast.Call(ast.Attribute(table, "get"), [key, *_]):
                    yield from self._entries(self._resolved(table), key)

    def _branch(self, node: ast.AST, test: ast.expr, yes: Sequence[ast.AST], no: Sequence[ast.AST]) -> Iterator[Guard]:
        self.seen.update(ast.walk(test))
        unequal = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq | ast.NotIn)
        body = no if unequal else yes
        either = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
        for part in either:
            pins = [*self.outer.get(node, ()), *self._pins(part)]
            self.outer.update(dict.fromkeys(body, pins[-8:]))
            yield Guard(part.lineno, brief(part), pins, self._answers(body))

    def _case(self, subject: ast.expr, case: ast.match_case) -> Guard:
        matched = (node.value for node in ast.walk(case.pattern) if isinstance(node, ast.MatchValue))
        values = [value for value in map(self.constants.of, matched) if value is not UNKNOWN]
        whole: Sequence[Hashable] = [tuple(values)] if isinstance(case.pattern, ast.MatchSequence) else values
        pins = [self._pin(subject, whole)] if values else []
        return Guard(case.pattern.lineno, brief(f"case {ast.unparse(case.pattern)}"), pins, self._answers(case.body))

    def _entries(self, table: ast.expr, key: ast.expr) -> Iterator[Guard]:
        if isinstance(table, ast.Dict) and self.constants.of(key) is UNKNOWN and table not in self.tables:
            self.tables.add(table)
            entries = [(k, self.constants.of(k), v) for k, v in zip(table.keys, table.values, strict=True) if k]
            keys = [value for _, value, _ in entries]
            for node, value, result in entries:
                text = brief(f"{ast.unparse(node)}: {ast.unparse(result)}")
                yield Guard(node.lineno, text, [self._pin(key, [value])], self._answers([result]), keys)

    def _resolved(self, node: ast.expr) -> ast.expr:
        return self.constants.names.get(last_name(node), node) if isinstance(node, ast.Name | ast.Attribute) else node

    def _value(self, node: ast.expr) -> Hashable:
        """A call such as `date(2024, 2, 15)` stands for its arguments."""
        value = self.constants.of(node := self._resolved(node))
        if value is UNKNOWN and isinstance(node, ast.Call) and len(node.args) > 1:
            return self.constants.of(ast.Tuple(node.args))
        return value

    def _answers(self, body: Sequence[ast.AST]) -> list[Hashable]:
        given = (node.value if isinstance(node, ast.Return | ast.Assign) else node for node in body)
        values = (self._value(node) for node in given if isinstance(node, ast.expr))
        return [value for value in values if value is not UNKNOWN]

    def _pins(self, test: ast.expr) -> Iterator[Pin]:
        match self._resolved(test):
            case ast.BoolOp(_, parts):
                yield from (pin for part in parts for pin in self._pins(part))
            case ast.UnaryOp(ast.Not(), ast.Compare() | ast.BoolOp() | ast.Call() as inner):
                yield from self._pins(inner)
            case ast.Compare(low, [ast.Lt(), ast.Lt()], [subject, high]):
                below, above = self._value(low), self._value(high)
                if isinstance(below, int) and above == below + 2:
                    yield self._pin(subject, [below + 1])
            case ast.Compare(left, [ast.In() | ast.NotIn()], [right]) if self._value(left) is UNKNOWN:
                if isinstance(members := self._value(right), tuple) and not isinstance(self._resolved(right), ast.Dict):
                    yield self._pin(left, members)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Is() | ast.In()], [right]):
                yield from self._equal(left, right)
            case ast.Call(ast.Attribute(left, "startswith" | "endswith"), [right]) | ast.Call(
                ast.Attribute(_, "isclose" | "eq"), [left, right]
            ):
                yield from self._equal(left, right)

    def _equal(self, left: ast.expr, right: ast.expr) -> Iterator[Pin]:
        for subject, value in ((left, self._value(right)), (right, self._value(left))):
            if value is UNKNOWN or self._value(subject) is not UNKNOWN or last_name(subject) == "len":
                continue
            match subject:
                case ast.BinOp(inner, ast.Add() | ast.Sub() as sign, offset):
                    if isinstance(shift := self._value(offset), int) and isinstance(value, int):
                        yield self._pin(inner, [value - shift if isinstance(sign, ast.Add) else value + shift])
                case ast.BinOp():
                    pass
                case ast.Call(ast.Name("str" | "repr"), [inner]) if isinstance(value, str):
                    yield self._pin(inner, [self._parsed(value)])
                case _:
                    yield self._pin(subject, [value])

    def _parsed(self, text: str) -> Hashable:
        body = File("text.py", text.encode(errors="replace")).tree.body
        value = self.constants.of(body[0].value) if body and isinstance(body[0], ast.Expr) else UNKNOWN
        return text if value is UNKNOWN else value

    def _pin(self, subject: ast.expr, values: Sequence[Hashable]) -> Pin:
        return Pin(ast.unparse(subject), values, self._is_input(subject))

    def _is_input(self, subject: ast.expr) -> bool:
        owner = subject.value if isinstance(subject, ast.Attribute) else subject
        return isinstance(owner, ast.Name) and owner.id in self.parameters
