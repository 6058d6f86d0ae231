"""A type checker's configuration: the projects that it names, and the base's version of whatever a patch changed."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Sequence
from functools import partial

from mini_ork.analysis.change import Change
from mini_ork.config.project import Task
from mini_ork.verify.checkers import command_behind
from mini_ork.verify.runners.files import Files

_OWN_FILE = re.compile(r"\.?mypy\.ini|pyrightconfig\.json|(?:ts|js)config.*\.json|(?:ty|pyrefly)\.toml|\.flowconfig")
_TOOLS = ("mypy", "pyright", "basedpyright", "ty", "pyrefly")
_SECTION = re.compile(rf"(?ms)^\[\[?(?:tool\.)?(?:{'|'.join(_TOOLS)})[].-].*?(?=^\[|\Z)")
_FILE_SWITCH = re.compile(rb"(?m)^[ \t]*(?:# *(?:mypy:|pyright:|type: *ignore)|//+ *@ts-nocheck)[^\r\n]*")
_NAMED_FILE = re.compile(r"(?:^(?:(?:ba)?sh +)?|(?:--config-file|--project|--config|-p)[ =]+)([\w./-]+)")
_PLAIN_TSC = re.compile(r"((?:npx +)?(?:vue-)?tsc)((?: +(?:--(?!build|project)\w+|true|false))*)")


def with_references(task: Task, files: Files) -> Task:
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


def _references(files: Files, config: str) -> list[str]:
    text = re.sub(r"(?m)^\s*//.*", "", files.text(config))
    listed = re.search(r'(?s)"references"\s*:\s*\[(.*?)\]', text)
    paths = re.findall(r'"path"\s*:\s*"([^"]+)"', listed[1]) if listed else []
    return [path if path.endswith(".json") else posixpath.join(path, "tsconfig.json") for path in paths]


def base_settings(change: Change, tasks: Sequence[Task]) -> dict[str, bytes | None]:
    """The files to write, or with None to delete, so that the head is checked under the base's configuration."""
    files = Files.of(change, change.base)
    named = {path for task in tasks for path in _named_files(task, files)}
    restore = partial(_restored, change, named, any(command_behind(task, files) != task.command for task in tasks))
    restored = {path: restore(path) for path in change.paths}
    return {path: content for path, content in restored.items() if content != change.read(change.head, path)}


def _named_files(task: Task, files: Files) -> set[str]:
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
    old, new = (Files.of(change, tree).json(path) for tree in (change.base, change.head))
    if old.get("scripts") == new.get("scripts"):
        return change.read(change.head, path)
    return json.dumps({**new, "scripts": old.get("scripts", {})}).encode()
