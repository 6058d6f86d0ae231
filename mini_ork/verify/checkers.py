"""Finds a project's type checkers from its files, and what would keep them from checking. Nothing is run."""

import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from mini_ork.config.project import Task
from mini_ork.errors import MiniOrkError
from mini_ork.verify.environment import project_environment
from mini_ork.verify.runners.adapter import JAVASCRIPT
from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.scripts import package_scripts

NO_CHECKER = (
    "Install the checker in the project's environment. "
    'To go without one, set `typecheck: "true"` in .mini-ork/config/project.yaml.'
)
GO_BUILD = "go build -o /dev/null ./..."
CARGO_CHECK = "cargo check --message-format short"
_KNOWN = re.compile(r"(mypy|(?:based)?pyright|ty|pyrefly|(?:vue-)?tsc|flow|go|cargo)(?:\s[^;|\n]*)?")
_MYPY = re.compile(r"(?:[^;&|#\n]*[\s/])?mypy(?:\s[^;&|#\n]*)?")
_MODULES = r"recipes/[^/]+/run\.py$"
_MYPY_SETTINGS = {"mypy.ini": "mypy", ".mypy.ini": "mypy", "pyproject.toml": "tool.mypy", "setup.cfg": "mypy"}
_SCRIPT_CALL = re.compile(r"(?:npm|pnpm|yarn)(?:\s+(?:run|run-script|-\S+))*\s+([\w:.-]+)")


def _on_disk(root: Path, paths: Sequence[str]) -> Files:
    """The files of a checkout that lie in the folders above `paths`."""
    folders = {Path(), *(folder for path in paths for folder in Path(path).parents)}
    found = [file.relative_to(root).as_posix() for up in folders for file in (root / up).glob("*") if file.is_file()]
    return Files(found, lambda path: (root / path).read_bytes())


def command_behind(task: Task, files: Files) -> str:
    """The line in package.json, if the task only runs a script. Otherwise the task's own line."""
    line = task.command.strip()
    call = _SCRIPT_CALL.fullmatch(line)
    return package_scripts(files.at(task.path)).get(call[1], line) if call else line


def _python_checker(files: Files) -> str | None:
    settings = "\n".join(files.text(name) for name in _MYPY_SETTINGS)
    if section := re.search(r"(?ms)^\[(?:tool\.)?mypy\](.*?)(?=^\[|\Z)", settings):
        return "mypy" if re.search(r"(?m)^(files|packages|modules)\s*=", section[1]) else "mypy ."
    return "pyright" if "[tool.pyright]" in settings or files.has("pyrightconfig.json") else None


def _node_checker(files: Files) -> str | None:
    scripts = package_scripts(files)
    for name in ("typecheck", "type-check", "check-types"):
        if name in scripts:
            return f"npm run {name}"
    return "tsc --noEmit --pretty false" if files.has("tsconfig.json") else None


_DETECTORS: dict[tuple[str, ...], Callable[[Files], str | None]] = {
    (".py", ".pyi"): _python_checker,
    JAVASCRIPT: _node_checker,
    (".go",): lambda files: GO_BUILD if files.has("go.mod") else None,
    (".rs",): lambda files: CARGO_CHECK if files.has("Cargo.toml") else None,
}


def detect_checkers(files: Files, paths: Sequence[str]) -> list[Task]:
    """Each path takes the nearest folder above it with a checker for its language. With no source among them, any."""

    @cache
    def nearest(folder: PurePosixPath, suffixes: tuple[str, ...]) -> Task | None:
        for place in (folder, *folder.parents):
            is_fixture = not {"test", "tests", "testdata", "fixtures", "__tests__"}.isdisjoint(place.parts)
            command = None if is_fixture else _DETECTORS[suffixes](files.at(str(place)))
            if command:
                return Task(str(place), command)
        return None

    pairs = [(path, suffixes) for path in paths for suffixes in _DETECTORS]
    sources = [(path, suffixes) for path, suffixes in pairs if path.endswith(suffixes)]
    found = {nearest(PurePosixPath(path).parent, suffixes) for path, suffixes in sources or pairs}
    return sorted(task for task in found if task)


def find_typechecks(root: Path, paths: Sequence[str]) -> list[Task]:
    return detect_checkers(_on_disk(root, paths), paths)


def require_checkers(checkout: Path, env: Mapping[str, str], configured: Sequence[Task]) -> None:
    """Of those that were only found, the patch decides which are run, so one that is installed is enough."""
    tasks = configured or find_typechecks(checkout, ["."])
    files = _on_disk(checkout, [f"{task.path}/package.json" for task in tasks])
    lacking = {task: missing_program(task, files, project_environment(env, checkout, task.path, ())) for task in tasks}
    missing = [(task, name) for task, name in lacking.items() if name]
    if missing and (configured or len(missing) == len(tasks)):
        task, name = missing[0]
        raise MiniOrkError(f"the type check `{task.command}` needs {name}, which is not installed", NO_CHECKER)


def missing_program(task: Task, files: Files, env: Mapping[str, str]) -> str | None:
    """The well-known checker that the task starts with, if it is not on the PATH of `env`."""
    call = _KNOWN.fullmatch(command_behind(task, files))
    return call[1] if call and not shutil.which(call[1], path=env["PATH"]) else None


def without_run_modules(task: Task, checkout: Path) -> Task:
    """Mypy stops at two files named run.py. It adds this pattern to those of its settings."""
    line = task.command.strip()
    if not (_MYPY.fullmatch(line) and _clash(checkout / task.path)):
        return task
    return task._replace(command=f"{line} --exclude {shlex.quote(_MODULES)}")


def mypy_advice(root: Path) -> str | None:
    """What to add so that the user's own `mypy .` goes on working."""
    if not _clash(root) or Task(".", "mypy .") not in find_typechecks(root, ["run.py"]):
        return None
    for name, section in _MYPY_SETTINGS.items():
        if f"[{section}]" in (text := _on_disk(root, []).text(name)):
            line = f"exclude = ['{_MODULES}']" if name.endswith(".toml") else f"exclude = {_MODULES}"
            advice = f"`mypy .` stops at two files named run.py. In {name}, under [{section}], add or extend:\n  {line}"
            return None if re.search(r"(?s)\bexclude\s*=.*recipes", text.partition(f"[{section}]")[2]) else advice
    return None


def _clash(folder: Path) -> bool:
    modules = [file for file in folder.glob("recipes/*/run.py") if file.with_name("workflow.yaml").is_file()]
    return len(modules) + (folder / "run.py").is_file() > 1
