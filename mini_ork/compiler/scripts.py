"""Read a recipe's code without running it: the syntax of Python and shell, and what register.py registers."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.load import is_file
from mini_ork.config.findings import Finding, FindingsError, Span
from mini_ork.config.text import read_text

_AT_ONCE = 8
# Words, whole quotes and the operators between commands. Most lines are no more, and need no bash to confirm them.
_WORD = r"""(?:[\w./=:,@%+*-]|\$\w|'[^'\0]*'|"(?:[^"\\$`\0]|\$\w|\$\{\w+\})*")++"""
_KEYWORD = r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|in|select|function|coproc|time)\b"
_COMMAND = rf"(?!{_KEYWORD}){_WORD}(?: +{_WORD})*+"
_SIMPLE = rf"(?:\n|#[^\n\0]*+|{_COMMAND}(?: *(?:&&|\|\||[|;]) *{_COMMAND})*+(?=\n|\Z))*+"
REGISTER_FILE = "register.py"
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


class ShellFault(NamedTuple):
    line: int
    cause: str


def parse_python(file: Path) -> ast.Module:
    text = read_text(file)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            compile(tree, "", "exec", dont_inherit=True)  # The parser alone lets `return` stand outside a function.
            return tree
    except SyntaxError as error:
        span, cause = _span_of_error(file, error), error.msg
    except (ValueError, RecursionError, MemoryError):
        span, cause = Span(file), "it is nested too deeply"
    message = f"{file.name} is not valid Python: {cause}"
    raise FindingsError([Finding(span, "python-syntax", message, "correct the line")])


def shell_faults(scripts: Iterable[str]) -> dict[str, ShellFault]:
    """The first fault of each script that has one. Without bash, none is found."""
    doubtful = [script for script in dict.fromkeys(scripts) if not re.fullmatch(_SIMPLE, script)]
    faults: dict[str, ShellFault] = {}
    for start in range(0, len(doubtful), _AT_ONCE):
        try:
            faults |= _ask_bash(doubtful[start : start + _AT_ONCE])
        except FileNotFoundError:
            break
    return faults


class Extensions(NamedTuple):
    """What a recipe's register.py registers, as far as reading it can tell."""

    node_types: dict[str, str]  # To the phase.
    gates: set[str]
    transforms: set[str]
    operators: set[str]
    submodes: dict[str, Span]  # By node.
    scripts: dict[str, Span]  # Those of the submodes, by path.
    partial: bool = False  # It computes names or imports code, so it may register more than can be read.


def read_extensions(folder: Path, findings: list[Finding]) -> Extensions:
    found, file = Extensions({}, set(), set(), set(), {}, {}), folder / REGISTER_FILE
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


def _span_of_error(file: Path, error: SyntaxError) -> Span:
    line, column = error.lineno or 1, max(error.offset or 1, 1)
    return Span(file, line, column, *max((error.end_lineno or 0, error.end_offset or 0), (line, column + 1)))


def _ask_bash(scripts: list[str]) -> dict[str, ShellFault]:
    from subprocess import DEVNULL, PIPE, Popen

    # Nothing else of the environment, so that no BASH_ENV, exported function or SHELLOPTS takes part.
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    started = {script: Popen(_parser(script), stdin=PIPE, stdout=DEVNULL, stderr=PIPE, env=env) for script in scripts}
    said = {script: bash.communicate(script.encode())[1].decode(errors="replace") for script, bash in started.items()}
    complaints = {script: re.search(r"line (\d+): (?!warning)(.*)", text) for script, text in said.items()}
    return {script: ShellFault(int(found[1]), found[2]) for script, found in complaints.items() if found}


def _parser(script: str) -> list[str]:
    """Under -n a script's own `shopt -s extglob` is not run, though it changes the grammar."""
    return ["bash", "--noprofile", "--norc", "-n", *(["-O", "extglob"] if "extglob" in script else [])]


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
            found.submodes[name] = _span_of_node(passed["node_id"], file)
            if isinstance(script := given.get("script"), str):
                found.scripts[script] = _span_of_node(passed["script"], file)
        case _:
            return False
    return True


def _span_of_node(node: ast.expr, file: Path) -> Span:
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
