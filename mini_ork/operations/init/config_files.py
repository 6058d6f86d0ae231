"""The text of the three configuration files. A line that starts with `# ` and a key is ready to uncomment."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.project import Task
from mini_ork.context import git_root
from mini_ork.operations.init.detection import VENDORS, Lane, Port, Survey, find_lanes, server_lane, survey
from mini_ork.secrets.vault import provider_entries
from mini_ork.state.home import private_folder

# The text of the three configuration files. A line that starts with `# ` and a key is ready to uncomment.

_EXAMPLES = (
    VENDORS[0]._replace(why="an API key; store it with `mini-ork vault set ANTHROPIC_API_KEY`"),
    Lane("claude", {"kind": "anthropic-native"}, "an agent CLI; codex-native and opencode-native are the others"),
    server_lane("http://127.0.0.1:8080/v1", "MODEL"),
)


def providers_page(lanes: Sequence[Lane]) -> str:
    unused = [example for example in _EXAMPLES if example.name not in {lane.name for lane in lanes}]
    return _page(
        "# Each entry is a lane: a model or an agent that answers prompts. `mini-ork doctor` tries each.",
        "# api_key_env is the name of a key, never the key. A price is USD for a million tokens.",
        "providers:",
        *(f"  {line}" for lane in lanes for line in lane_lines(lane)),
        *(f"  # {line}" for lane in unused for line in lane_lines(lane)),
    )


def lane_lines(lane: Lane) -> list[str]:
    return [f"{lane.name}:  # {lane.why}", *(f"  {key}: {_value(value)}" for key, value in lane.settings.items())]


def agents_page(names: Sequence[str]) -> str:
    first, last = (_value(names[0]), _value(names[-1])) if names else ("anthropic", "anthropic")
    return _page(
        "# The lane in providers.yaml that answers for any name that `lanes` does not list.",
        *_commented([f"default_lane: {first}"], unless=bool(names)),
        "",
        "# A lane for each name that recipes use. A list is a fallback chain.",
        "lanes:",
        f"  # worker: {first}",
        f"  # reviewer: [{', '.join(dict.fromkeys([last, first]))}]",
        "",
        "# A run stops at either cap, and can go on with a higher one.",
        "# budget: {run_usd: 10, day_usd: 50}",
    )


def project_page(found: Survey) -> str:
    return _page(
        "# How this project is set up and checked. Commit it. Paths start at the repository's root.",
        "",
        "# Runs once in each run's worktree, with the network. Without it, runs borrow your .venv and node_modules.",
        *_commented(_tasks("setup", found.setup or [Task(".", "make install")]), unless=not found.borrows),
        "",
        "# One command, or one for each folder. A patch runs them all.",
        "# Without one, each run finds the commands for the languages that its patch changes.",
        *_checks("test", found.test, "make test"),
        *_checks("typecheck", found.typecheck, "mypy ."),
        "",
        "# Ignored files to copy into the worktree, and variables to pass. Code that a model wrote can read both.",
        *_copies(found),
        f"# env: {_value(list(found.env) or ['DATABASE_URL'])}",
        "",
        "# What commands may reach beyond the worktree: loopback ports, sockets, read, write and network.",
        *_commented(["sandbox:", "  ports:"], unless=bool(found.granted)),
        *map(_port, found.granted),
        *_commented(map(_port, found.suggested) if found.granted or found.suggested else ["    - 5432"]),
    )


def _copies(found: Survey) -> list[str]:
    if not found.generated:
        return [f"# copy: {_value(list(found.copy) or ['.env'])}"]
    needed, offered = ([f"  - {_value(file)}" for file in files] for files in (found.generated, found.copy))
    return ["copy:", *needed, *_commented(offered)]


def _checks(key: str, tasks: Sequence[Task], example: str) -> list[str]:
    """Two commands in one folder are left to be found by each run: joined, one's old failure would hide the other."""
    one_each = len({task.path for task in tasks}) == len(tasks) > 0
    return _commented(_tasks(key, tasks or [Task(".", example)]), unless=one_each)


def _tasks(key: str, tasks: Sequence[Task]) -> list[str]:
    lines = {task.path: " && ".join(each.command for each in tasks if each.path == task.path) for task in tasks}
    if list(lines) == ["."]:
        return [f"{key}: {_value(lines['.'])}"]
    return [f"{key}:", *(f"  {_value(path)}: {_value(line)}" for path, line in lines.items())]


def _port(port: Port) -> str:
    return f"    - {port.number}  # named in {_value(port.file)}"


def _value(value: object) -> str:
    """Bare where YAML can only read it as that text. JSON is YAML too."""
    if isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)[A-Za-z][\w./-]*( [\w./-]+)*", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _commented(lines: Iterable[str], *, unless: bool = False) -> list[str]:
    return [line if unless else f"# {line}" for line in lines]


def _page(*lines: str) -> str:
    return "\n".join(lines) + "\n"


# Write the configuration files that a home lacks.


class Initialised(NamedTuple):
    files: dict[Path, bool]  # Whether each was written, or was there already.
    names: list[str]  # The lanes that providers.yaml now has.
    added: list[Lane]
    left_out: list[Lane]  # Found, but providers.yaml was there already and lacks them.
    project: Survey | None  # None when project.yaml was there already.


def initialise(home: Path, root: Path, server: Lane | None) -> Initialised:
    providers, agents, project = (home / "config" / f"{name}.yaml" for name in ("providers", "agents", "project"))
    lanes = [*([server] if server else []), *find_lanes(home)]
    entries = provider_entries(home) if providers.exists() else {lane.name: lane.settings for lane in lanes}
    found = survey(root) if git_root(root) else Survey()
    private_folder(home, "runs")
    texts = (providers_page(lanes), agents_page(list(entries)), project_page(found))
    files = {file: _create(file, text) for file, text in zip((providers, agents, project), texts, strict=True)}
    left_out = [lane for lane in lanes if not any(_reach(entry) == _reach(lane.settings) for entry in entries.values())]
    return Initialised(
        files, list(entries), lanes if files[providers] else [], left_out, found if files[project] else None
    )


def _reach(settings: dict[str, object]) -> tuple[object, object]:
    return settings.get("kind"), settings.get("base_url")


def _create(file: Path, text: str) -> bool:
    if os.path.lexists(file):
        return False
    file.parent.mkdir(exist_ok=True)
    with file.open("x", encoding="utf-8", errors="replace") as stream:
        stream.write(text)
    return True
