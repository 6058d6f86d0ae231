"""The constant that a Python expression stands for, however it is spelled. Nothing of the project is run."""

import ast
import base64
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

UNKNOWN = object()
_LONGEST = 10_000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.BitXor: operator.xor,
    ast.BitOr: operator.or_,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("list", "tuple", "set", "frozenset"), tuple),
    **dict.fromkeys(("float", "Decimal"), float),
    "int": int,
    "str": str,
    "chr": chr,
    "ord": ord,
    "len": len,
    "approx": lambda value: value,
    "range": lambda *bounds: tuple(range(*bounds)[:_LONGEST]),
    "reversed": lambda value: tuple(reversed(value)),
    "b64decode": base64.b64decode,
    "fromhex": bytes.fromhex,
}
_METHODS = ("join", "decode", "encode", "lower", "upper", "title", "strip", "split")


class Constants:
    """Folds expressions, following each name that its scope binds exactly once. Every collection becomes a tuple."""

    def __init__(self, scope: ast.AST, outer: Mapping[str, ast.expr] | None = None) -> None:
        nodes = list(within(scope))
        stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        stores.update(node.arg for node in nodes if isinstance(node, ast.arg))
        self.names = {name: value for name, value in (outer or {}).items() if name not in stores}
        self.names |= {name: value for node in nodes for name, value in _bindings(node) if stores[name] == 1}
        self._folded: dict[ast.AST, Hashable] = {}

    def of(self, node: ast.AST) -> Hashable:
        if node not in self._folded:
            self._folded[node] = UNKNOWN  # So that a name defined by itself ends.
            try:
                value = self._fold(node)
                self._folded[node] = tuple(value) if isinstance(value, list) else value
            except (ArithmeticError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
                pass
        return self._folded[node]

    def _known(self, node: ast.AST) -> Any:
        if (value := self.of(node)) is UNKNOWN or _size(value) > _LONGEST:
            raise ValueError
        return value

    def _fold(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._known(self.names[name])
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return tuple(map(self._known, items))
            case ast.Dict(keys, values):
                return tuple((self._known(k), self._known(v)) for k, v in zip(keys, values, strict=True) if k)
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](self._known(operand))
            case ast.BinOp(left, sign, right):
                return _calculate(sign, self._known(left), self._known(right))
            case ast.Subscript(whole, ast.Slice(None, None, ast.expr() as step)):
                return self._known(whole)[:: self._known(step)]
            case ast.Call(ast.Attribute(owner, method), arguments, []) if method in _METHODS:
                return getattr(self._known(owner), method)(*map(self._known, arguments))
            case ast.Call(function, [_, *_] as arguments, []):
                return _FUNCTIONS[last_name(function)](*map(self._known, arguments))
        return UNKNOWN


def _size(value: object) -> int:
    if isinstance(value, tuple):
        return 1 + sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else value.bit_length() if isinstance(value, int) else 1


def _calculate(sign: ast.operator, left: Any, right: Any) -> Any:
    repeats = isinstance(sign, ast.Mult) and not all(isinstance(side, int | float) for side in (left, right))
    counts = [right] if isinstance(sign, ast.Pow | ast.LShift) else [left, right] if repeats else []
    if any(isinstance(count, int) and count > 128 for count in counts):
        raise OverflowError
    return _OPERATORS[type(sign)](left, right)


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            yield name, value
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from ((t.id, v) for t, v in zip(targets, values, strict=False) if isinstance(t, ast.Name))


def within(scope: ast.AST) -> Iterator[ast.AST]:
    """Its nodes, without going into the functions that it defines."""
    pending = list(ast.iter_child_nodes(scope))[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            pending += list(ast.iter_child_nodes(node))[::-1]


def last_name(node: ast.AST) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Call(function):
            return last_name(function)
    return ""
