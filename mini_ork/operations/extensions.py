"""Load the subcommands and embedders that a project's recipes register."""

import ast
from contextlib import suppress
from pathlib import Path

from mini_ork.config.recipes import project_folders
from mini_ork.context import RunContext
from mini_ork.runtime.recipe_modules import load_register


def load_provider(registration: str, name: str) -> None:
    """Run the register.py that passes `name` to `registration`, and no other, so that a typo runs no code."""
    home = RunContext.from_env().home
    for folder in project_folders(home):
        for file in sorted(folder.glob("*/register.py")):
            if name in _registered(file, registration):
                return load_register(file.parent)
    return None


def _registered(file: Path, registration: str) -> set[object]:
    names: set[object] = set()
    with suppress(SyntaxError, ValueError, OSError):
        for call in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(registration):
                given = (*call.args[:1], *(keyword.value for keyword in call.keywords))
                names.update(value.value for value in given if isinstance(value, ast.Constant))
    return names
