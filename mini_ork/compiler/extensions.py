"""What a recipe's register.py registers, learnt by reading it. It is never run."""

import ast
import sys
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.paths import is_file
from mini_ork.compiler.scripts import parse_python
from mini_ork.config.findings import Finding, FindingsError, Span
from mini_ork.config.text import read_text

FILE = "register.py"
# Each call's leading parameters, for arguments passed by position or by keyword.
_PARAMETERS = {
    "register_node_handler": ("type", "fn", "phase"),
    "register_gate_evaluator": ("type",),
    "register_transform": ("name",),
    "register_operator": ("name",),
    "register_implementer_submode": ("recipe", "node_id", "results_artifact", "script"),
}
_HARMLESS_IMPORTS = (sys.stdlib_module_names | {"mini_ork"}) - {"importlib", "runpy", "pkgutil"}
_RUNS_CODE = {"exec", "eval", "__import__"}


class Extensions(NamedTuple):
    node_types: dict[str, str]  # To the phase.
    gates: set[str]
    transforms: set[str]
    operators: set[str]
    submodes: dict[str, Span]  # By node.
    scripts: dict[str, Span]  # Those of the submodes, by path.
    partial: bool = False  # It computes names or imports code, so it may register more than can be read.


def read_extensions(folder: Path, findings: list[Finding]) -> Extensions:
    found, file = Extensions({}, set(), set(), set(), {}, {}), folder / FILE
    if not is_file(file):
        return found
    try:
        nodes = list(ast.walk(parse_python(file)))
    except FindingsError as error:
        findings.extend(error.findings)
        return found._replace(partial=True)
    aliases = {node.asname: node.name for node in nodes if isinstance(node, ast.alias) and node.asname}
    calls = (node for node in nodes if isinstance(node, ast.Call))
    understood = {call.func for call in calls if _record(call, _name(call.func, aliases), found, file)}
    hidden = (_name(node, aliases) for node in nodes if node not in understood)
    partial = any(name in _PARAMETERS or name in _RUNS_CODE for name in hidden) or any(map(_imports_code, nodes))
    return found._replace(partial=partial)


def _name(node: ast.AST, aliases: dict[str, str]) -> str:
    if isinstance(node, ast.Name):
        return aliases.get(node.id, node.id)
    return node.attr if isinstance(node, ast.Attribute) else ""


def _record(call: ast.Call, function: str, found: Extensions, file: Path) -> bool:
    """Whether the call is a registration with a literal name."""
    passed = dict(zip(_PARAMETERS.get(function, ()), call.args, strict=False))
    passed.update((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)
    given = {key: value.value for key, value in passed.items() if isinstance(value, ast.Constant)}
    match function, given:
        case "register_node_handler", {"type": str(name)}:
            found.node_types[name] = str(given.get("phase", "main"))
        case "register_gate_evaluator", {"type": str(name)}:
            found.gates.add(name)
        case "register_transform", {"name": str(name)}:
            found.transforms.add(name)
        case "register_operator", {"name": str(name)}:
            found.operators.add(name)
        case "register_implementer_submode", {"node_id": str(name)}:
            found.submodes[name] = _span(passed["node_id"], file)
            if isinstance(script := given.get("script"), str):
                found.scripts[script] = _span(passed["script"], file)
        case _:
            return False
    return True


def _span(node: ast.expr, file: Path) -> Span:
    """The parser counts columns in bytes."""
    lines, last = read_text(file).encode().split(b"\n"), node.end_lineno or node.lineno
    start, end = lines[node.lineno - 1][: node.col_offset], lines[last - 1][: node.end_col_offset]
    return Span(file, node.lineno, len(start.decode()) + 1, last, len(end.decode()) + 1)


def _imports_code(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        return bool(node.level) or (node.module or "").partition(".")[0] not in _HARMLESS_IMPORTS
    return isinstance(node, ast.Import) and any(
        alias.name.partition(".")[0] not in _HARMLESS_IMPORTS for alias in node.names
    )
