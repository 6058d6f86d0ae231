"""What would keep a project's type checker from checking, as far as its files tell. Nothing is run."""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from mini_ork.config.project import Task
from mini_ork.errors import MiniOrkError
from mini_ork.verify.discovery import find_typechecks, script_behind, text_of
from mini_ork.verify.toolchain import Toolchain

NO_CHECKER = (
    "Install the checker in the project's environment. "
    'To go without one, set `typecheck: "true"` in .mini-ork/config/project.yaml.'
)
_KNOWN = re.compile(r"(mypy|(?:based)?pyright|ty|pyrefly|(?:vue-)?tsc|flow|go|cargo)(?:\s[^;|\n]*)?")
_MYPY = re.compile(r"(?:[^;&|#\n]*[\s/])?mypy(?:\s[^;&|#\n]*)?")
_MODULES = r"recipes/[^/]+/run\.py$"
_MYPY_SETTINGS = {"mypy.ini": "mypy", ".mypy.ini": "mypy", "pyproject.toml": "tool.mypy", "setup.cfg": "mypy"}


def require_checkers(checkout: Path, repo: Path, configured: Sequence[Task]) -> None:
    """Of those that were only found, the patch decides which are run, so one that is installed is enough."""
    tasks = configured or find_typechecks(checkout, ["."])
    missing = [(task, name) for task in tasks if (name := _missing(task, Toolchain(checkout, repo, task.path)))]
    if missing and (configured or len(missing) == len(tasks)):
        task, name = missing[0]
        raise MiniOrkError(f"the type check `{task.command}` needs {name}, which is not installed", NO_CHECKER)


def _missing(task: Task, tools: Toolchain) -> str | None:
    by_npm = re.fullmatch(r"npm run \S+", line := task.command.strip())
    call = _KNOWN.fullmatch(script_behind(line, tools.cwd) if by_npm else line)
    return call[1] if call and not shutil.which(call[1], path=tools.search_path()) else None


def without_run_modules(task: Task, checkout: Path) -> Task:
    """Mypy stops at two files named run.py. It adds this pattern to those of its settings."""
    if not (_MYPY.fullmatch(line := task.command.strip()) and _clash(checkout / task.path)):
        return task
    return task._replace(command=f"{line} --exclude {shlex.quote(_MODULES)}")


def mypy_advice(root: Path) -> str | None:
    """What to add so that the user's own `mypy .` goes on working."""
    if not _clash(root) or Task(".", "mypy .") not in find_typechecks(root, ["run.py"]):
        return None
    for name, section in _MYPY_SETTINGS.items():
        if f"[{section}]" in (text := text_of(root / name)):
            line = f"exclude = ['{_MODULES}']" if name.endswith(".toml") else f"exclude = {_MODULES}"
            advice = f"`mypy .` stops at two files named run.py. In {name}, under [{section}], add or extend:\n  {line}"
            return None if re.search(r"(?s)\bexclude\s*=.*recipes", text.partition(f"[{section}]")[2]) else advice
    return None


def _clash(folder: Path) -> bool:
    modules = [file for file in folder.glob("recipes/*/run.py") if file.with_name("workflow.yaml").is_file()]
    return len(modules) + (folder / "run.py").is_file() > 1
