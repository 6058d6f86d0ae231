"""`mini-ork init`: detect a project's commands and the user's lanes, and write the first configuration files.

In those files, a line that starts with `# ` and a key is ready to uncomment.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import is_code
from mini_ork.config.project import Task
from mini_ork.context import HOME_NAME, RunContext, getenv, git_root
from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.secrets.vault import provider_entries, resolve
from mini_ork.vcs.objects import empty_tree
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.status import unignored_files
from mini_ork.verify.checks.type_checkers import find_typechecks
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.discovery import find_tests

# A lock file, the folder that it fills, and the command that does so.
_INSTALLERS = (
    ("uv.lock", ".venv", "uv sync --frozen --all-packages"),
    ("poetry.lock", ".venv", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
    ("package-lock.json", "node_modules", "npm ci"),
    ("pnpm-lock.yaml", "node_modules", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "node_modules", "yarn install --frozen-lockfile"),
)
_USUAL_PORTS = {"postgres": 5432, "mysql": 3306, "redis": 6379, "mongodb": 27017, "amqp": 5672}
_SERVICE = rf"\b({'|'.join(_USUAL_PORTS)})[\w+]{{0,20}}://(?:[^\s/@]{{0,200}}@)?(?:localhost|127\.0\.0\.1)(?::(\d+))?"
_PUBLISHED = r"""(?m)^ *- *["']?(?:[\d.]+:)?(\d+):\d+["']? *$"""
_VARIABLE = r"""(?:environ(?:\.get)?|getenv|process\.env)[.(\[]["']?(PG[A-Z]+|[A-Z_]+_(?:URL|URI|DSN|HOST|PORT))\b"""
_COMPOSE = r"(docker-)?compose[\w.-]*\.ya?ml"
_SETTINGS = rf"{_COMPOSE}|\.env[\w.-]*|pyproject\.toml|pytest\.ini|tox\.ini|setup\.cfg|package\.json|Makefile"


class ServicePort(NamedTuple):
    number: int
    file: str


class DetectedProject(NamedTuple):
    """How a project is set up and tested, as its own files tell."""

    setup: Sequence[Task] = ()
    borrows: bool = True  # Runs can borrow what `setup` would install from the checkout.
    test: Sequence[Task] = ()
    typecheck: Sequence[Task] = ()
    generated: Sequence[str] = ()  # Ignored files that the code needs: versions and compiled translations.
    copy: Sequence[str] = ()
    env: Sequence[str] = ()
    granted: Sequence[ServicePort] = ()  # Ports that the tests themselves name.
    suggested: Sequence[ServicePort] = ()


class DetectedLane(NamedTuple):
    name: str
    settings: dict[str, Any]
    why: str = ""


class Initialised(NamedTuple):
    files: dict[Path, bool]  # Whether each was written, or was there already.
    names: list[str]  # The lanes that providers.yaml now has.
    added: list[DetectedLane]
    left_out: list[DetectedLane]  # Found, but providers.yaml was there already and lacks them.
    project: DetectedProject | None  # None when project.yaml was there already.


def _chat(name: str, key: str, base_url: str, model: str, **more: Any) -> DetectedLane:
    return DetectedLane(name, {"kind": "openai-chat", "base_url": base_url, "model": model, "api_key_env": key, **more})


VENDORS = (
    DetectedLane("anthropic", {"kind": "anthropic", "model": "claude-sonnet-5-6", "api_key_env": "ANTHROPIC_API_KEY"}),
    DetectedLane("openai", {"kind": "openai-responses", "model": "gpt-6.2-sol", "api_key_env": "OPENAI_API_KEY"}),
    _chat("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-5.6"),
    _chat("deepseek", "DEEPSEEK_API_KEY", "https://api.deepseek.com/v1", "deepseek-flash", structured_output=False),
    _chat("groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
)


def initialise(home: Path, root: Path, server: DetectedLane | None) -> Initialised:
    """Write the configuration files that the home lacks."""
    providers, agents, project = (home / "config" / f"{name}.yaml" for name in ("providers", "agents", "project"))
    lanes = [*([server] if server else []), *find_lanes(home)]
    entries = provider_entries(home) if providers.exists() else {lane.name: lane.settings for lane in lanes}
    found = detect_project(root) if git_root(root) else DetectedProject()
    private_folder(home, "runs")
    texts = (_providers_yaml(lanes), _agents_yaml(list(entries)), _project_yaml(found))
    files = {file: _create(file, text) for file, text in zip((providers, agents, project), texts, strict=True)}
    left_out = [
        lane for lane in lanes if not any(_endpoint(entry) == _endpoint(lane.settings) for entry in entries.values())
    ]
    return Initialised(
        files, list(entries), lanes if files[providers] else [], left_out, found if files[project] else None
    )


def project_root() -> Path:
    return git_root(Path.cwd()) or Path.cwd()


def project_home() -> Path:
    """The home in use. A new one goes at the git root, where every subfolder finds it."""
    home = RunContext.from_env().home
    return home if home.is_dir() or getenv("MINI_ORK_HOME") else project_root() / HOME_NAME


def detect_project(root: Path) -> DetectedProject:
    paths = unignored_files(root)
    repository = find_repository(root)
    tree = repository.resolve("HEAD^{tree}") or empty_tree(root)
    is_test, files = Change(repository, tree, tree).is_test, TreeFiles(paths, lambda path: _text(root / path).encode())
    test, typecheck = find_tests(files, paths, is_test), find_typechecks(root, paths)
    places = [Path(task.path) for task in (*test, *typecheck)]
    folders = sorted({Path(), *places, *(parent for place in places for parent in place.parents)})
    installs = list(_installs(root, folders))
    tests = [path for path in paths if is_test(path) and is_code(path)]
    settings = [path for path in paths if re.fullmatch(_SETTINGS, PurePosixPath(path).name)]
    granted = _ports(root, tests)
    return DetectedProject(
        setup=[task for task, _ in installs],
        borrows=all(present for _, present in installs),
        test=test,
        typecheck=typecheck,
        generated=sorted({*_version_files(root, paths), *_catalogues(root, paths)} - set(paths)),
        copy=sorted(set(_env_files(root, folders)) - set(paths)),
        env=sorted({name for path in tests for name in re.findall(_VARIABLE, _text(root / path))}),
        granted=list(granted.values()),
        suggested=[port for number, port in _ports(root, settings).items() if number not in granted],
    )


def server_lane(base_url: str, model: str, key: str | None = None) -> DetectedLane:
    """A lane for an OpenAI-compatible server. Only one on this machine is priced as free."""
    settings: dict[str, Any] = {"kind": "openai-chat", "base_url": base_url.rstrip("/"), "model": model}
    settings |= {"api_key_env": key} if key else {}
    if _host(base_url) in ("localhost", "127.0.0.1", "::1"):
        return DetectedLane("local", {**settings, "price": {"input": 0, "output": 0}}, "a server on this machine")
    return DetectedLane("server", settings, "give it a price, unless its model is a well-known one")


def find_lanes(home: Path) -> list[DetectedLane]:
    """The lanes whose program or key is present, with agent CLIs first since they cost nothing extra."""
    from mini_ork.dispatch.providers import AGENT_PROGRAMS

    lanes = [
        DetectedLane(program, {"kind": kind}, f"{program} is on PATH, and uses its own login")
        for kind, program in AGENT_PROGRAMS.items()
        if shutil.which(program)
    ]
    keyed = [(lane, lane.settings["api_key_env"]) for lane in VENDORS]
    return lanes + [lane._replace(why=f"{key} is set") for lane, key in keyed if resolve(key, home)]


def lane_lines(lane: DetectedLane) -> list[str]:
    return [f"{lane.name}:  # {lane.why}", *(f"  {key}: {_value(value)}" for key, value in lane.settings.items())]


def _installs(root: Path, folders: Sequence[Path]) -> Iterator[tuple[Task, bool]]:
    """Each install command, one for each folder and language, and whether its output already exists."""
    for folder in folders:
        by_product = {made: line for lock, made, line in reversed(_INSTALLERS) if (root / folder / lock).is_file()}
        for made, line in by_product.items():
            yield Task(folder.as_posix(), line), (root / folder / made).is_dir()


def _env_files(root: Path, folders: Sequence[Path]) -> Iterator[str]:
    files = (file for folder in folders for pattern in (".env", ".env.*") for file in (root / folder).glob(pattern))
    return (file.relative_to(root).as_posix() for file in files if file.is_file())


def _version_files(root: Path, paths: Sequence[str]) -> Iterator[str]:
    """What setuptools-scm, hatch-vcs and their like write into a package as it is installed."""
    packages = (PurePosixPath(path).parent for path in paths if path.endswith("/__init__.py"))
    files = (package / name for package in packages for name in ("_version.py", "__version__.py", "version.py"))
    return (str(file) for file in files if (root / file).is_file())


def _catalogues(root: Path, paths: Sequence[str]) -> Iterator[str]:
    """Globs for the translations that gettext has compiled beside their sources."""
    compiled = {path.removesuffix(".po") + ".mo" for path in paths if path.endswith(".po") and "/" in path}
    return (f"{name.partition('/')[0]}/**/*.mo" for name in compiled - set(paths) if (root / name).is_file())


def _ports(root: Path, paths: Sequence[str]) -> dict[int, ServicePort]:
    found = {number: ServicePort(number, path) for path in reversed(paths) for number in _ports_in(root / path)}
    return {number: found[number] for number in sorted(found) if 0 < number < 2**16}


def _ports_in(file: Path) -> Iterator[int]:
    text = _text(file)
    yield from (int(port or _USUAL_PORTS[scheme]) for scheme, port in re.findall(_SERVICE, text))
    if re.fullmatch(_COMPOSE, file.name):
        yield from map(int, re.findall(_PUBLISHED, text))


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""


def _host(url: str) -> str:
    refusal = MiniOrkError(
        "--base-url is not an http(s) address free of a login and a query",
        "write it as http://127.0.0.1:8080/v1, and name any key with --api-key-env",
    )
    try:
        parts = urlsplit(url)
    except ValueError:
        raise refusal from None
    if parts.scheme not in ("http", "https") or not parts.hostname or set(url) & set("@?# \t\r\n"):
        raise refusal
    return parts.hostname


def _providers_yaml(lanes: Sequence[DetectedLane]) -> str:
    examples = (
        VENDORS[0]._replace(why="an API key; store it with `mini-ork vault set ANTHROPIC_API_KEY`"),
        DetectedLane(
            "claude", {"kind": "anthropic-native"}, "an agent CLI; codex-native and opencode-native are the others"
        ),
        server_lane("http://127.0.0.1:8080/v1", "MODEL"),
    )
    unused = [example for example in examples if example.name not in {lane.name for lane in lanes}]
    return _file_text(
        "# Each entry is a lane: a model or an agent that answers prompts. `mini-ork doctor` tries each.",
        "# api_key_env is the name of a key, never the key. A price is USD for a million tokens.",
        "providers:",
        *(f"  {line}" for lane in lanes for line in lane_lines(lane)),
        *(f"  # {line}" for lane in unused for line in lane_lines(lane)),
    )


def _agents_yaml(names: Sequence[str]) -> str:
    first, last = (_value(names[0]), _value(names[-1])) if names else ("anthropic", "anthropic")
    return _file_text(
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


def _project_yaml(found: DetectedProject) -> str:
    return _file_text(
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


def _copies(found: DetectedProject) -> list[str]:
    if not found.generated:
        return [f"# copy: {_value(list(found.copy) or ['.env'])}"]
    needed, offered = ([f"  - {_value(file)}" for file in files] for files in (found.generated, found.copy))
    return ["copy:", *needed, *_commented(offered)]


def _checks(key: str, tasks: Sequence[Task], example: str) -> list[str]:
    """The lines for `test` or `typecheck`.

    Two commands in one folder are left commented out: if joined, an old failure of one would hide the other.
    """
    one_each = len({task.path for task in tasks}) == len(tasks) and bool(tasks)
    return _commented(_tasks(key, tasks or [Task(".", example)]), unless=one_each)


def _tasks(key: str, tasks: Sequence[Task]) -> list[str]:
    lines = {task.path: " && ".join(each.command for each in tasks if each.path == task.path) for task in tasks}
    if list(lines) == ["."]:
        return [f"{key}: {_value(lines['.'])}"]
    return [f"{key}:", *(f"  {_value(path)}: {_value(line)}" for path, line in lines.items())]


def _port(port: ServicePort) -> str:
    return f"    - {port.number}  # named in {_value(port.file)}"


def _value(value: object) -> str:
    """A YAML value: bare if it can only be read as that text, and otherwise JSON, which is also YAML."""
    if isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)[A-Za-z][\w./-]*( [\w./-]+)*", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _commented(lines: Iterable[str], *, unless: bool = False) -> list[str]:
    return [line if unless else f"# {line}" for line in lines]


def _file_text(*lines: str) -> str:
    return "\n".join(lines) + "\n"


def _endpoint(settings: dict[str, object]) -> tuple[object, object]:
    return settings.get("kind"), settings.get("base_url")


def _create(file: Path, text: str) -> bool:
    if os.path.lexists(file):
        return False
    file.parent.mkdir(exist_ok=True)
    with file.open("x", encoding="utf-8", errors="replace") as stream:
        stream.write(text)
    return True
