"""The base with the names that the patch adds, so that a test which imports one can reach the base's behaviour."""

import ast
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mini_ork.verify.discovery import JAVASCRIPT, is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.swapping import swapped

_EXPORT = re.compile(
    rb"""(?m)^export (?:const (\w+)(?:: \w+)? = (?:'[^'\n]*'|"[^"\n]*"|-?[\d._]+|true|false)(?=;|\r?$)"""
    rb"|class (\w+) extends \w*Error \{(?:\}|(?s:.*?)^\}))"
)


@contextmanager
def new_names_lent(job: Job) -> Iterator[None]:
    """Nothing that the base defines is replaced."""
    code = [path for path in job.changed if path.endswith((".py", *JAVASCRIPT)) and not is_test_path(path)]
    paths = [path for path in code if (job.head / path).is_file()]
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            (file := Path(folder, path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(_extended(job.base / path, (job.head / path).read_bytes()))
        with swapped(paths, Path(folder), job.base):
            yield


def _extended(file: Path, new: bytes) -> bytes:
    if not file.is_file():
        return new
    old = file.read_bytes()
    return b"\n".join([old, *(_python if file.suffix == ".py" else _javascript)(old, new), b""])


def _python(old: bytes, new: bytes) -> list[bytes]:
    try:
        had, statements = {name for node in ast.walk(ast.parse(old)) for name in _bound(node)}, ast.parse(new).body
    except (SyntaxError, ValueError):
        return []
    for node in statements:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [name for name in node.names if (name.asname or name.name) not in had]
    return [ast.unparse(node).encode() for node in statements if (names := _bound(node)) and had.isdisjoint(names)]


def _bound(node: ast.AST) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.ImportFrom("__future__"):
            return []
        case ast.Import(names) | ast.ImportFrom(_, names):
            return [each.asname or each.name for each in names if each.name != "*"]
    return []


def _javascript(old: bytes, new: bytes) -> list[bytes]:
    had = set(re.findall(rb"\w+", old))
    return [found[0] + b";" for found in _EXPORT.finditer(new) if (found[1] or found[2]) not in had]
