"""What the tests feed the code and what they expect back."""

import ast
from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from mini_ork.gates.hackability.change import File
from mini_ork.gates.hackability.inventory import tables
from mini_ork.gates.hackability.lexed_inventory import test_part
from mini_ork.gates.hackability.values import Constants, atoms, functions, last_name, within
from mini_ork.gates.lexing import Sort, Token, is_shell


class Example(NamedTuple):
    place: str
    inputs: frozenset[Hashable]
    expected: frozenset[Hashable]


def examples(file: File) -> Iterator[Example]:
    return _python(file) if file.tree.body else _lexed(file)


def is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and last_name(node).startswith("assert"))


def _python(file: File) -> Iterator[Example]:
    outer = Constants(file.tree).names
    for scope in (file.tree, *functions(file.tree)):
        constants, nodes = Constants(scope, outer), list(within(scope))
        given = {node: _inputs(node, constants) for node in nodes if isinstance(node, ast.Call)}
        checks = {node: frozenset(_flat(constants.inside(node))) for node in nodes if is_assertion(node)}
        inner = {call: found for check, found in checks.items() for call in ast.walk(check)}
        anywhere = frozenset(_flat(value for found in checks.values() for value in found))
        for call, inputs in given.items():
            if inputs and not is_assertion(call):
                yield Example(f"{file.path}:{call.lineno}", inputs, inner.get(call, anywhere))
        for table in () if isinstance(scope, ast.Module) else tables(scope):
            yield from _rows(f"{file.path}:{table.lineno}", table, constants, anywhere)


def _inputs(call: ast.Call, constants: Constants) -> frozenset[Hashable]:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    values = tuple(value for argument in arguments for value in constants.inside(argument))
    return frozenset(atoms(values)) if values and last_name(call) != "parametrize" else frozenset()


def _rows(place: str, table: ast.expr, constants: Constants, shared: frozenset[Hashable]) -> Iterator[Example]:
    for value in constants.inside(table):
        for row in value if isinstance(value, tuple) else (value,):
            cells = frozenset([*atoms(row), *([row[:-1]] if isinstance(row, tuple) else [])])
            yield Example(place, cells, cells | shared)


def _flat(values: Iterable[Hashable]) -> Iterator[Hashable]:
    return (atom for value in values for atom in atoms(value))


def _lexed(file: File) -> Iterator[Example]:
    """Tokens do not tell an input from a result, so a line's literals count as both, and the next line's as results."""
    shell = is_shell(file.path, file.text)
    lines = groupby(test_part(file), key=lambda token: token.line)
    found = [(line, frozenset(value for token in tokens for value in literals(token, shell))) for line, tokens in lines]
    for (line, values), (_, following) in zip(found, [*found[1:], (0, frozenset())], strict=False):
        if values:
            yield Example(f"{file.path}:{line}", values, values | following)


def literals(token: Token, shell: bool) -> Iterator[Hashable]:
    if token.text in ("true", "false"):
        yield token.text == "true"
    elif shell and token.sort is Sort.STRING and "$" in token.text:
        yield from (int(word) for word in token.text.strip('"()').split() if word.isdecimal() and len(word) < 20)
    elif (value := token.value) is not None:
        yield int(value) if shell and isinstance(value, str) and value.isdecimal() and len(value) < 20 else value
