"""A project's type checkers, from its files: which they are, what stops them, and their settings. Nothing is run."""

import json
import posixpath
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path, PurePosixPath

from mini_ork.analysis.change import Change
from mini_ork.config.project import Task
from mini_ork.errors import MiniOrkError
from mini_ork.verify.environment import project_environment
from mini_ork.verify.runners.adapter import JAVASCRIPT, TreeFiles
from mini_ork.verify.runners.steps import package_scripts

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
_OWN_FILE = re.compile(r"\.?mypy\.ini|pyrightconfig\.json|(?:ts|js)config.*\.json|(?:ty|pyrefly)\.toml|\.flowconfig")
_TOOLS = ("mypy", "pyright", "basedpyright", "ty", "pyrefly")
_SECTION = re.compile(rf"(?ms)^\[\[?(?:tool\.)?(?:{'|'.join(_TOOLS)})[].-].*?(?=^\[|\Z)")
_FILE_SWITCH = re.compile(rb"(?m)^[ \t]*(?:# *(?:mypy:|pyright:|type: *ignore)|//+ *@ts-nocheck)[^\r\n]*")
_NAMED_FILE = re.compile(r"(?:^(?:(?:ba)?sh +)?|(?:--config-file|--project|--config|-p)[ =]+)([\w./-]+)")
_PLAIN_TSC = re.compile(r"((?:npx +)?(?:vue-)?tsc)((?: +(?:--(?!build|project)\w+|true|false))*)")


def detect_checkers(files: TreeFiles, paths: Sequence[str]) -> list[Task]:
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


def missing_program(task: Task, files: TreeFiles, env: Mapping[str, str]) -> str | None:
    """The well-known checker that the task starts with, if it is not on the PATH of `env`."""
    call = _KNOWN.fullmatch(command_behind(task, files))
    return call[1] if call and not shutil.which(call[1], path=env["PATH"]) else None


def command_behind(task: Task, files: TreeFiles) -> str:
    """The line in package.json, if the task only runs a script. Otherwise the task's own line."""
    line = task.command.strip()
    call = _SCRIPT_CALL.fullmatch(line)
    return package_scripts(files.at(task.path)).get(call[1], line) if call else line


def with_references(task: Task, files: TreeFiles) -> Task:
    """Plain `tsc` passes over the projects that tsconfig.json lists under `references`. This command does not."""
    call, here = _PLAIN_TSC.fullmatch(command_behind(task, files)), files.at(task.path)
    projects = _references(here, "tsconfig.json") if call else []
    if not call or not projects:
        return task
    root = here.text("tsconfig.json")
    only_a_list = re.search(r'"(files|include)"\s*:\s*\[\s*\]', root) and not re.search(r'"include"\s*:\s*\[\s*"', root)
    if not only_a_list or any(_references(here, project) for project in projects):
        return task._replace(command=f"{call[1]} --build --force --pretty false")  # One needs another's declarations.
    # A project's own place for build information is often in node_modules, which is borrowed.
    options = '--noEmit --pretty false --incremental --tsBuildInfoFile "$(mktemp -d)/info"'
    loop = f'for project in {shlex.join(projects)}; do {call[1]}{call[2]} -p "$project" {options} || code=$?; done'
    return task._replace(command=f"code=0; {loop}; exit $code")


def without_run_modules(task: Task, checkout: Path) -> Task:
    """Mypy stops at two files named run.py. It adds this pattern to those of its settings."""
    line = task.command.strip()
    if not (_MYPY.fullmatch(line) and _has_two_run_modules(checkout / task.path)):
        return task
    return task._replace(command=f"{line} --exclude {shlex.quote(_MODULES)}")


def mypy_advice(root: Path) -> str | None:
    """What to add so that the user's own `mypy .` goes on working."""
    if not _has_two_run_modules(root) or Task(".", "mypy .") not in find_typechecks(root, ["run.py"]):
        return None
    for name, section in _MYPY_SETTINGS.items():
        if f"[{section}]" in (text := _on_disk(root, []).text(name)):
            line = f"exclude = ['{_MODULES}']" if name.endswith(".toml") else f"exclude = {_MODULES}"
            advice = f"`mypy .` stops at two files named run.py. In {name}, under [{section}], add or extend:\n  {line}"
            return None if re.search(r"(?s)\bexclude\s*=.*recipes", text.partition(f"[{section}]")[2]) else advice
    return None


def base_settings(change: Change, tasks: Sequence[Task]) -> dict[str, bytes | None]:
    """The files to write, or with None to delete, so that the head is checked under the base's configuration."""
    files = TreeFiles.of(change, change.base)
    named = {path for task in tasks for path in _named_files(task, files)}
    restore = partial(_restored, change, named, any(command_behind(task, files) != task.command for task in tasks))
    restored = {path: restore(path) for path in change.paths}
    return {path: content for path, content in restored.items() if content != change.read(change.head, path)}


def _on_disk(root: Path, paths: Sequence[str]) -> TreeFiles:
    """The files of a checkout that lie in the folders above `paths`."""
    folders = {Path(), *(folder for path in paths for folder in Path(path).parents)}
    found = [file.relative_to(root).as_posix() for up in folders for file in (root / up).glob("*") if file.is_file()]
    return TreeFiles(found, lambda path: (root / path).read_bytes())


def _python_checker(files: TreeFiles) -> str | None:
    settings = "\n".join(files.text(name) for name in _MYPY_SETTINGS)
    if section := re.search(r"(?ms)^\[(?:tool\.)?mypy\](.*?)(?=^\[|\Z)", settings):
        return "mypy" if re.search(r"(?m)^(files|packages|modules)\s*=", section[1]) else "mypy ."
    return "pyright" if "[tool.pyright]" in settings or files.has("pyrightconfig.json") else None


def _node_checker(files: TreeFiles) -> str | None:
    scripts = package_scripts(files)
    for name in ("typecheck", "type-check", "check-types"):
        if name in scripts:
            return f"npm run {name}"
    return "tsc --noEmit --pretty false" if files.has("tsconfig.json") else None


_DETECTORS: dict[tuple[str, ...], Callable[[TreeFiles], str | None]] = {
    (".py", ".pyi"): _python_checker,
    JAVASCRIPT: _node_checker,
    (".go",): lambda files: GO_BUILD if files.has("go.mod") else None,
    (".rs",): lambda files: CARGO_CHECK if files.has("Cargo.toml") else None,
}


def _has_two_run_modules(folder: Path) -> bool:
    modules = [file for file in folder.glob("recipes/*/run.py") if file.with_name("workflow.yaml").is_file()]
    return len(modules) + (folder / "run.py").is_file() > 1


def _references(files: TreeFiles, config: str) -> list[str]:
    text = re.sub(r"(?m)^\s*//.*", "", files.text(config))
    listed = re.search(r'(?s)"references"\s*:\s*\[(.*?)\]', text)
    paths = re.findall(r'"path"\s*:\s*"([^"]+)"', listed[1]) if listed else []
    return [path if path.endswith(".json") else posixpath.join(path, "tsconfig.json") for path in paths]


def _named_files(task: Task, files: TreeFiles) -> set[str]:
    """The script or the settings file that a command names, and those that its tsconfig.json extends."""
    line = command_behind(task, files)
    names = [*_NAMED_FILE.findall(line), "Makefile" if line.startswith("make ") else "tsconfig.json"]
    waiting, found = [posixpath.normpath(posixpath.join(task.path, name)) for name in names], set()
    while waiting:
        path = waiting.pop()
        if path not in found:
            found.add(path)
            for parent in re.findall(r'"extends"\s*:\s*"(\.[^"]+?)(?:\.json)?"', files.text(path)):
                waiting.append(posixpath.normpath(posixpath.join(posixpath.dirname(path), f"{parent}.json")))
    return found


def _restored(change: Change, named: set[str], runs_scripts: bool, path: str) -> bytes | None:
    name = posixpath.basename(path)
    before, after = change.read(change.base, path), change.read(change.head, path)
    if _OWN_FILE.fullmatch(name) or (path in named and before is not None):
        return before
    if name in ("pyproject.toml", "setup.cfg"):
        return _with_sections(name, before, after)
    if before is None or after is None:
        return after
    if name == "package.json" and runs_scripts:
        return _with_scripts(change, path)
    if not name.endswith((".py", ".pyi", ".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".vue")):
        return after
    old = set(_FILE_SWITCH.findall(before))
    return _FILE_SWITCH.sub(lambda switch: switch[0] if switch[0] in old else b"", after)


def _with_sections(name: str, before: bytes | None, after: bytes | None) -> bytes | None:
    """The rest of the file stays the head's, because it says which dependencies to install."""
    old, new = ((content or b"").decode("utf-8-sig", "replace") for content in (before, after))
    settings = _tool_tables if name.endswith(".toml") else lambda text: "".join(_SECTION.findall(text)).split()
    if settings(old) == settings(new):
        return after
    spliced = "\n".join([_SECTION.sub("", new), *_SECTION.findall(old)])
    return spliced.encode() if settings(spliced) == settings(old) else before


def _tool_tables(text: str) -> object:
    try:
        return [tomllib.loads(text).get("tool", {}).get(tool) for tool in _TOOLS]
    except (ValueError, AttributeError):
        return None


def _with_scripts(change: Change, path: str) -> bytes | None:
    old, new = (TreeFiles.of(change, tree).json(path) for tree in (change.base, change.head))
    if old.get("scripts") == new.get("scripts"):
        return change.read(change.head, path)
    return json.dumps({**new, "scripts": old.get("scripts", {})}).encode()
