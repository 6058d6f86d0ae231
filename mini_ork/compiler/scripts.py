"""Parses Python and shell without running either."""

import ast
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.findings import Finding, FindingsError, Span
from mini_ork.config.text import read_text

_AT_ONCE = 8
# Words, whole quotes and the operators between commands. Most lines are no more, and need no bash to confirm them.
_WORD = r"""(?:[\w./=:,@%+*-]|\$\w|'[^'\0]*'|"(?:[^"\\$`\0]|\$\w|\$\{\w+\})*")++"""
_KEYWORD = r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|in|select|function|coproc|time)\b"
_COMMAND = rf"(?!{_KEYWORD}){_WORD}(?: +{_WORD})*+"
_SIMPLE = rf"(?:\n|#[^\n\0]*+|{_COMMAND}(?: *(?:&&|\|\||[|;]) *{_COMMAND})*+(?=\n|\Z))*+"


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
        span, cause = _span(file, error), error.msg
    except (ValueError, RecursionError, MemoryError):
        span, cause = Span(file), "it is nested too deeply"
    message = f"{file.name} is not valid Python: {cause}"
    raise FindingsError([Finding(span, "python-syntax", message, "correct the line")])


def _span(file: Path, error: SyntaxError) -> Span:
    line, column = error.lineno or 1, max(error.offset or 1, 1)
    return Span(file, line, column, *max((error.end_lineno or 0, error.end_offset or 0), (line, column + 1)))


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
