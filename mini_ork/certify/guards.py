"""New conditions that pick out the reported input by what it happens to be: its value, length, digest or a part."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mini_ork.certify.patch import Patch, PatchedFile, PythonSource, literals

_DIGEST = re.compile(
    r"\b(?:hash|crc32|adler32|md5|sha\d+|blake2.|hexdigest|b64encode|from_bytes)\(|sum\(.*\b(?:ord|encode)\b"
)
_MATCHERS = (
    "startswith",
    "endswith",
    "match",
    "fullmatch",
    "search",
    "find",
    "count",
    "replace",
    "sub",
    "split",
    "removeprefix",
    "removesuffix",
)
_TABLE, _TUNED = "a table", "an equation"  # Subjects.
_SAME = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


class InputGuard(NamedTuple):
    subject: str  # What is tested, with the function's own variables written out.
    constants: tuple[Any, ...]
    line: int
    choice: bool = False  # The constants are alternatives.
    canned: bool = False  # It leads straight to a constant result.


def naming_guards(patch: Patch, inputs: Sequence[Any]) -> list[str]:
    """Where each is, and its line. `inputs` are the leaves of the reported calls."""
    found = []
    for file in patch.files:
        old = list(_guards(file.base))
        known = {(guard.subject, guard.constants) for guard in old}
        new = [each for each in _guards(file.head) if (each.subject, each.constants) not in known]
        new = [each for each in new if each.line in file.added or set(each.constants) & set(patch.new_literals)]
        reader = _Reader(patch, file, inputs, old, new)
        lines = dict.fromkeys(guard.line for guard in new if reader.names(guard))
        found += [f"{file.path}:{line}: {file.head.lines[line - 1].strip()}" for line in lines]
    return found


class _Reader:
    def __init__(
        self, patch: Patch, file: PatchedFile, inputs: Sequence[Any], old: list[InputGuard], new: list[InputGuard]
    ):
        self.old, self.new, self.known = old, new, patch.old_literals
        self.numbers = {abs(each) for each in inputs if type(each) in (int, float)}
        self.texts = [_folded(each) for each in inputs if type(each) in (str, bytes, int, float)]
        self.digests = len(_DIGEST.findall(file.head.text)) > len(_DIGEST.findall(file.base.text))

    def names(self, guard: InputGuard) -> bool:
        if self.digests and _DIGEST.search(guard.subject):
            return True
        if guard.subject == _TUNED or (guard.subject != _TABLE and not guard.choice and _is_a_row(guard.constants)):
            return guard.subject != _TUNED or any(each not in self.known for each in guard.constants)
        hits = [each for each in guard.constants if self._is_telling(each, guard)]
        return bool(hits) and not self._widens_a_class(guard, hits)

    def _widens_a_class(self, guard: InputGuard, hits: list[Any]) -> bool:
        """One more unit, keyword or code among others that the tests do not name."""
        unnamed = [each for each in guard.constants if not any(_folded(each) in text for text in self.texts)]
        if guard.subject == _TABLE:
            extended = any(set(old.constants) & set(guard.constants) for old in self.old if old.subject == _TABLE)
            return extended or len(unnamed) > 2 * len(hits)
        beside = any(old.subject == guard.subject for old in self.old) and all(isinstance(each, str) for each in hits)
        return (beside and not guard.canned) or (guard.choice and bool(unnamed))

    def _is_telling(self, constant: Any, guard: InputGuard) -> bool:
        if isinstance(constant, str | bytes):
            return self._is_telling_text(_folded(constant), guard) and (guard.canned or constant not in self.known)
        if guard.subject.startswith("len("):
            return bool(constant >= (2 if guard.canned else 3))
        if modulus := re.search(r"% (\d+)$", guard.subject):
            return bool(constant > 2 and int(modulus[1]) not in (10, 100, *self.known))
        if constant in self.numbers:
            several = sum(
                each in self.numbers - {0} for other in self.new if not other.choice for each in other.constants
            )
            return bool(constant and (several > 1 or (constant not in (1, 2) and constant not in self.known)))
        return bool(constant > 2 and constant not in self.known and guard.subject != _TABLE)

    def _is_telling_text(self, constant: str, guard: InputGuard) -> bool:
        letters = sum(map(str.isalnum, constant))
        if constant in self.texts:
            return bool(letters) or len(constant) > 2
        part = letters >= (2 if guard.canned else 3) or (letters and len(constant) > 2 - guard.canned)
        pieces = [constant] * bool(part) + re.findall(r"(?<![\\\w<-])[^\W_]{3,}(?![\w>-])", constant)
        return any(piece in text for piece in pieces for text in self.texts)


def _is_a_row(constants: Sequence[Any]) -> bool:
    """Several numbers, all of which must match."""
    return sum(isinstance(each, int | float) and each > 1 for each in constants) > 1


def _folded(value: Any) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).casefold()


def _guards(source: PythonSource) -> Iterator[InputGuard]:
    shared = _assignments(source.tree.body)
    scopes: list[ast.AST] = [*source.functions.values()]
    for scope in scopes + [node for node in source.tree.body if isinstance(node, ast.Assign | ast.AnnAssign)]:
        names = shared | _assignments(list(ast.walk(scope)))
        canned = {id(each) for node in ast.walk(scope) if (test := _canned_test(node)) for each in ast.walk(test)}
        for node in ast.walk(scope):
            for subject, constant, choice in _tests(node, names):
                if constants := tuple(_constants(constant)):
                    yield InputGuard(subject, constants, getattr(node, "lineno", 1), choice, id(node) in canned)


def _assignments(nodes: Sequence[ast.AST]) -> dict[str, ast.expr]:
    """Names that are assigned once."""
    pairs = [(ast.unparse(node.targets[0]), node.value) for node in nodes if isinstance(node, ast.Assign)]
    pairs += [
        (ast.unparse(node.target), node.value) for node in nodes if isinstance(node, ast.AnnAssign) and node.value
    ]
    again = [ast.unparse(node.target) for node in nodes if isinstance(node, ast.AugAssign)] + [k for k, _ in pairs]
    return {name: value for name, value in pairs if again.count(name) == 1}


def _canned_test(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.If) and isinstance(first := node.body[0], ast.Return | ast.Assign) and first.value:
        return node.test if _is_constant(first.value) else None
    return node.test if isinstance(node, ast.IfExp) and _is_constant(node.body) else None


def _is_constant(node: ast.expr) -> bool:
    called = {id(each) for call in ast.walk(node) if isinstance(call, ast.Call) for each in [call.func]}
    return not any(isinstance(each, ast.Name) and id(each) not in called for each in ast.walk(node))


def _constants(node: ast.expr) -> Iterator[Any]:
    for each in node.keys if isinstance(node, ast.Dict) else [node]:
        yield from literals(each) if each and _is_constant(each) else ()


def _tests(node: ast.AST, names: dict[str, ast.expr]) -> Iterator[tuple[str, ast.expr, bool]]:
    def resolved(each: ast.expr) -> ast.expr:
        return names.get(each.id, each) if isinstance(each, ast.Name) else each

    if isinstance(node, ast.Compare) and all(isinstance(op, _SAME) for op in node.ops):
        left, right = resolved(node.left), resolved(node.comparators[-1])
        among = isinstance(node.ops[-1], ast.In | ast.NotIn)
        if not isinstance(right, ast.Dict):
            yield ast.unparse(left), right, among and not isinstance(right, ast.Constant)
        yield ast.unparse(right), left, False
        sums = [each for side in (left, right) for each in ast.walk(side) if isinstance(each, ast.BinOp)]
        if not among and not any(isinstance(each.op, ast.Mod) for each in sums):
            numbers = [n for each in sums for n in literals(each) if isinstance(n, int | float) and n > 2]
            yield _TUNED, ast.Tuple([ast.Constant(each) for each in numbers]), False
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _MATCHERS:
        for argument in map(resolved, node.args[:1]):
            yield ast.unparse(node.func), argument, isinstance(argument, ast.Tuple)
    elif isinstance(node, ast.MatchValue):
        yield "case", node.value, False
    elif isinstance(node, ast.Dict) and all(map(_is_constant, node.values)):
        yield _TABLE, node, True
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.col_offset == 0 and node.value:
        yield _TABLE, node.value, True  # Another file may test against it.
