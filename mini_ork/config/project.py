"""config/project.yaml in the home: how the user's project is set up and checked."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from mini_ork.config.text import refuse_misspelt
from mini_ork.workflow.plan import Grants


class Task(NamedTuple):
    path: str = "."  # From the repository's root.
    command: str = ""


class McpServer(NamedTuple):
    """An MCP server: a program to start, or an address."""

    name: str
    command: tuple[str, ...]
    url: str
    env: Mapping[str, str]
    keys: tuple[str, ...]  # Names of secrets: the program's variables, or the address's bearer token.
    tools: tuple[str, ...]  # Empty for all of them.
    seconds: float


class Project(NamedTuple):
    setup: tuple[Task, ...] = ()
    test: tuple[Task, ...] = ()
    typecheck: tuple[Task, ...] = ()
    lint: tuple[Task, ...] = ()
    copy: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    sandbox: Grants = Grants()
    relations: tuple[Mapping[str, Any], ...] = ()
    junit: str = ""  # The path or glob of the JUnit XML reports that the tests write.
    test_paths: tuple[str, ...] = ()
    mcp: tuple[McpServer, ...] = ()


def load_project(home: Path) -> Project:
    file = home / "config" / "project.yaml"
    if not file.exists() and not file.is_symlink():
        refuse_misspelt(file)
        return Project()
    from mini_ork.config.schema import load_checked

    data = load_checked(file, "project", allow_empty=True).data
    return Project(
        setup=_tasks(data.get("setup", {})),
        test=_tasks(data.get("test", {})),
        typecheck=_tasks(data.get("typecheck", {})),
        lint=_tasks(data.get("lint", {})),
        test_paths=tuple(data.get("test_paths", ())),
        copy=tuple(data.get("copy", ())),
        env=tuple(data.get("env", ())),
        sandbox=Grants.parse(data.get("sandbox", {})),
        relations=tuple(data.get("relations", ())),
        junit=data.get("junit", "").removeprefix("./"),
        mcp=tuple(_server(name, entry) for name, entry in data.get("mcp", {}).items()),
    )


def _tasks(written: str | Mapping[str, str]) -> tuple[Task, ...]:
    by_path = {".": written} if isinstance(written, str) else written
    return tuple(Task(str(PurePosixPath(path)), command) for path, command in by_path.items())


def _server(name: str, data: Mapping[str, Any]) -> McpServer:
    return McpServer(
        name=name,
        command=(data["command"], *map(str, data.get("args", ()))) if "command" in data else (),
        url=data.get("url", ""),
        env={variable: str(value) for variable, value in data.get("env", {}).items()},
        keys=(data["api_key_env"],) if "api_key_env" in data else tuple(data.get("keys", ())),
        tools=tuple(data.get("tools", ())),
        seconds=data.get("timeout_seconds", 120),
    )
