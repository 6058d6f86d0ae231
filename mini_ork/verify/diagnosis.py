"""Tells whether the sandbox or a missing service stopped a command, and which setting would let it run.

Its output gives clues. Each is confirmed where it can be: the thing is there on the host, and the sandbox refuses it.
"""

import errno
import json
import os
import re
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mini_ork import context
from mini_ork.errors import GitError
from mini_ork.process.command import Command, Launcher
from mini_ork.vcs.status import is_ignored
from mini_ork.verify.report import clip
from mini_ork.workflow.outcome import Outcome, Result, unverified
from mini_ork.workflow.plan import Grants

_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Name or service not known|nodename nor servname|Network is unreachable"
    r"|getaddrinfo (?:EAI_AGAIN|ENOTFOUND)|ENETUNREACH|Could not resolve host|could not translate host name"
    r"|UnknownHostException|dial tcp: lookup|failed to lookup address"
)
_NO_SERVICE = re.compile(
    r"(?i:connection refused)|connect ECONNREFUSED|Connect call failed"
    r"|connection to server (?:at|on) [^\n]{0,300}failed|could not create socket|connection is bad"
    r"|(?:connect|listen) (?:EACCES|EPERM)|Can't connect to (?:local )?MySQL|Failed to connect to \S+ port"
)
_DENIED = re.compile(r"(?:\] |: |\()(?i:permission denied|operation not permitted|read-only file system)(?! for )")
_SOCKET_CALL = re.compile(r"\bsocket\.py|\.(?:connect|bind)\(|create_connection|(?:dial|listen) tcp")
_SOCKET_FILE = re.compile(r"""(?:on socket|through socket|connect E[A-Z]+|dial unix) ["']?(/[^\s"':]+)""")
_PORT = re.compile(r"""(?:\bport[ =]|(?:localhost|127\.0\.0\.1|::1\]?)(?:[:/]|["'], ))(\d{2,5})\b""")
_PATH = re.compile(r"""(?<![\w.])/[^\s"':]+""")
_MISSING = re.compile(
    r"(?i:no such file|does not exist|file not found|cannot open|directory nonexistent)|ENOENT|FileNotFound|NoSuchFile"
)
_NAMED_PATH = re.compile(
    r"""(?<!\w)['"\u2018`]([^'"\u2018\u2019`]+)['"\u2019`]"""
    r"""|(?<![^\s(])([^\s'":()]*[/.][^\s'":()]*[\w-])"""
)
_MESSAGE_PREFIX = re.compile(r"^\S+: ?(?:line )?\d+:")
_WRITES = re.compile(r"cannot (?:touch|create)|, in (?:write_text|write_bytes|mkdir)\b")
_MODULE = re.compile(r"No module named '([\w.]+)'")
_ROOTS = ("", "src/")
_NAME = r"\b([A-Z][A-Z0-9_]+)\b"
_VARIABLE = re.compile(
    r"(?:KeyError: |key not found: |(?i:environ(?:\.get)?|getenv|\benv(?:::var)?)[(\[]|process\.env\.|variable:? )"
    rf"""["'`]?{_NAME}"""
    rf"""|{_NAME}["'`]?:? (?:is |must be |environment |unbound |parameter |not set)"""
)
_SOCKET_DENIED = re.compile(
    r"(?:connect|listen|bind|socket):? (?:EACCES|EPERM|(?i:permission denied|operation not perm))"
)
_BARE_DENIAL = re.compile(r"(?m)\[Errno 1?3?\] (?:Permission denied|Operation not permitted)>?$")
_TERMINAL = re.compile(r"openpty|forkpty|/dev/pts|/dev/ptmx")
_LONGEST_LINE = 1000
_MOST_CLUES = 40
_SHOWN = 8
_PRIVATE_HOME = re.compile(r"/.*/mo-\w+/home/(.+)")
_SET_BY_THE_SHELL = ("PWD", "OLDPWD", "SHLVL")
_NO_TERMINAL = "This sandbox cannot open a pseudo-terminal. Install bubblewrap, and use `--sandbox bubblewrap`."
# Landlock lets access(2) succeed, so each is really tried. None leaves a trace.
_PROBE = """\
import json, os, sys, tempfile
def refused(need, name):
    try:
        if need == "terminal":
            os.openpty()
        elif need == "write" and os.path.isdir(name):
            tempfile.TemporaryFile(dir=name).close()
        else:
            os.close(os.open(name, os.O_NONBLOCK | (os.O_WRONLY if need == "write" else os.O_RDONLY)))
    except OSError:
        return True
print(json.dumps([os.environ.get("MINI_ORK_SANDBOX"), [each for each in json.load(sys.stdin) if refused(*each)]]))
"""


class ClueKind(StrEnum):
    READ = "read"
    WRITE = "write"
    VARIABLE = "variable"
    TERMINAL = "terminal"
    NETWORK = "network"
    SOCKET = "socket"
    PORT = "port"  # Nothing answered there.
    ANY_PORT = "any_port"  # The call itself was refused.


class Clue(NamedTuple):
    """Something that a command seems to have lacked: a path, a variable, a port or the like."""

    need: ClueKind
    name: str = ""


class SandboxedCommand(NamedTuple):
    """How a command was run. `repo` is the user's checkout."""

    command: Command
    launch: Launcher
    repo: Path
    grants: Grants


def blame_sandbox(outcome: Outcome, sandboxed: SandboxedCommand) -> Outcome:
    """`outcome`, or UNVERIFIED if the sandbox caused its failure, which then says nothing of the work."""
    if outcome.result is not Result.FAIL or not (fixes := _confirmed_denials(_clues(outcome.detail), sandboxed)):
        return outcome
    detail = "\n".join(["The sandbox stopped it.", *_distinct(fixes.values()), "", outcome.detail])
    return unverified("sandbox_denied", clip(detail))


def withheld_from(
    outputs: Mapping[str, Sequence[str]], sandboxed: SandboxedCommand, folder: str
) -> dict[str, list[str]]:
    """For each test that was stopped, the settings that would let it run.

    They give it what its outputs name and this machine has. Failing that, the first output may name a missing service.
    """
    found = {text: _clues(text, folder) for texts in outputs.values() for text in texts}
    distinct = list(dict.fromkeys(clue for each in found.values() for clue in each))
    fixes = _confirmed_denials(distinct, sandboxed) | {
        clue: fix for clue in distinct if (fix := _missing_from_worktree(clue, sandboxed))
    }
    stopped = {}
    for test, texts in outputs.items():
        if confirmed := _distinct(fixes[clue] for text in texts for clue in found[text] if clue in fixes):
            stopped[test] = confirmed
        elif likely := remedy(texts[0]):
            stopped[test] = [likely]
    return stopped


def remedy(output: str) -> str | None:
    """The setting that would probably let a command run, going by its output alone."""
    if _NO_NETWORK.search(output):
        return _grant("network: true")
    if socket_file := _SOCKET_FILE.search(output):
        return _service(f"sockets: [{json.dumps(socket_file[1])}]")
    denied = next((line for line in reversed(output.splitlines()) if _DENIED.search(line)), "")
    paths = [path for path in _PATH.findall(denied) if not path.startswith(("/bin/", "/usr/bin/"))]
    if _NO_SERVICE.search(output) or (denied and not paths and _SOCKET_CALL.search(output)):
        ports = _PORT.findall(output)
        return _service(f"ports: [{ports[-1] if ports else 'ITS_PORT'}]")
    if not paths:
        return None
    if "read-only" in denied.lower():
        return _grant(f"write: [{json.dumps(str(PurePosixPath(paths[-1]).parent))}]")
    return f"{_grant(f'read: [{json.dumps(paths[-1])}]')} If the tests write there, list its folder under `write`."


def add_setting(setting: str) -> str:
    return f"Add `{setting}` to .mini-ork/config/project.yaml."


def missing_paths(output: str) -> list[str]:
    return [_printable(clue.name) for clue in _clues(output) if clue.need is ClueKind.READ]


def missing_variables(output: str) -> list[str]:
    return [clue.name for clue in _clues(output) if clue.need is ClueKind.VARIABLE]


def _clues(output: str, folder: str = ".") -> list[Clue]:
    """What the output says was out of reach, to be confirmed on the host. `folder` is where the command ran."""
    lines = [line[:_LONGEST_LINE] for line in dict.fromkeys(reversed(output.splitlines()))]
    writes = bool(_WRITES.search(output))
    paths = [clue for line in lines for clue in _path_clues(line, writes)]
    paths += [
        Clue(ClueKind.READ, f"{root}{name.replace('.', '/')}.py") for name in _MODULE.findall(output) for root in _ROOTS
    ]
    paths += [clue._replace(name=str(PurePosixPath(folder, clue.name))) for clue in paths]
    variables = [Clue(ClueKind.VARIABLE, "".join(groups)) for line in lines for groups in _VARIABLE.findall(line)]
    return list(dict.fromkeys([*_channel_clues(output), *variables, *paths]))[:_MOST_CLUES]


def _path_clues(line: str, writes: bool) -> Iterator[Clue]:
    denied, missing = _DENIED.search(line), _MISSING.search(line)
    if (denied or missing) and "warning" not in line.lower():
        names = ["".join(groups) for groups in _NAMED_PATH.findall(_MESSAGE_PREFIX.sub("", line))]
        yield from (Clue(ClueKind.READ, name) for name in names if "read-only" not in line.lower())
        yield from (Clue(ClueKind.WRITE, name) for name in names[-1:] if denied or writes)


def _channel_clues(output: str) -> Iterator[Clue]:
    denied = _DENIED.search(output)
    port = next(reversed(_PORT.findall(output)), "ITS_PORT")
    if _NO_NETWORK.search(output):
        yield Clue(ClueKind.NETWORK)
    if socket_file := _SOCKET_FILE.search(output):
        yield Clue(ClueKind.SOCKET, socket_file[1])
    elif _SOCKET_DENIED.search(output) or (_BARE_DENIAL.search(output) and _SOCKET_CALL.search(output)):
        yield Clue(ClueKind.ANY_PORT, port)
    elif _NO_SERVICE.search(output):
        yield Clue(ClueKind.PORT, port)
    if "out of pty devices" in output or (denied and _TERMINAL.search(output)):
        yield Clue(ClueKind.TERMINAL)


def _grant(setting: str) -> str:
    return add_setting(f"sandbox: {{{setting}}}")


def _service(setting: str) -> str:
    return f"{_grant(setting)} If it is there already, start the service."


def _distinct(fixes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(fixes))[:_SHOWN]


def _missing_from_worktree(clue: Clue, sandboxed: SandboxedCommand) -> str | None:
    """What a worktree lacks, with a sandbox or without."""
    if clue.need is ClueKind.VARIABLE and clue.name not in (*sandboxed.command.env, *_SET_BY_THE_SHELL):
        return add_setting(f"env: [{json.dumps(clue.name)}]") if context.getenv(clue.name) else None
    name = os.path.normpath(clue.name)
    if (
        clue.need is not ClueKind.READ
        or name.startswith("/")
        or os.access(sandboxed.command.cwd / _printable(name), os.F_OK)
    ):
        return None
    if not os.access(sandboxed.repo / _printable(name), os.F_OK):
        return None
    if name.startswith("../"):
        return _name_full_path((sandboxed.repo / name).resolve(), "A worktree is not beside your checkout")
    try:
        ignored = is_ignored(sandboxed.repo, name)
    except GitError:
        return None
    return add_setting(f"copy: [{json.dumps(name)}]") if ignored else None


def _printable(name: str) -> str:
    return name if name.isprintable() else "?"


def _name_full_path(path: Path, why: str) -> str:
    return f"{why}, so name {path} by its full path. {_grant(f'read: [{json.dumps(str(path))}]')}"


def _confirmed_denials(found: Sequence[Clue], sandboxed: SandboxedCommand) -> dict[Clue, str]:
    """The remedy for each clue that the sandbox accounts for."""
    attempts = {clue: attempt for clue in found if (attempt := _attempt(clue, sandboxed))}
    channels = [
        clue for clue in found if clue.need in (ClueKind.NETWORK, ClueKind.SOCKET, ClueKind.PORT, ClueKind.ANY_PORT)
    ]
    sandbox, refused = _try_inside(list(attempts.values()), sandboxed) if attempts or channels else (None, set())
    if not sandbox:
        return {}
    unreadable = {attempt.name for attempt in refused if attempt.need is ClueKind.READ}
    fixes = {
        clue: _grant_for(clue, attempt)
        for clue, attempt in attempts.items()
        if attempt in refused and (attempt.need is ClueKind.READ or clue.name not in unreadable)
    }
    return fixes | {
        clue: _grant(setting) for clue in channels if (setting := _missing_grant(clue, sandbox, sandboxed.grants))
    }


def _attempt(clue: Clue, sandboxed: SandboxedCommand) -> Clue | None:
    """What to try inside the sandbox, if the user can do it outside."""
    if clue.need not in (ClueKind.READ, ClueKind.WRITE):
        return clue if clue.need is ClueKind.TERMINAL else None
    name = _printable(clue.name)
    at_home = _PRIVATE_HOME.fullmatch(name)
    path = Path.home() / at_home[1] if at_home else sandboxed.command.cwd / name
    if clue.need is ClueKind.WRITE and not os.access(path, os.F_OK):
        path = path.parent
    allowed = os.access(path, os.R_OK if clue.need is ClueKind.READ else os.W_OK)
    return Clue(clue.need, str(path)) if allowed and (path.is_file() or path.is_dir()) else None


def _try_inside(attempts: Sequence[Clue], sandboxed: SandboxedCommand) -> tuple[str | None, set[Clue]]:
    """The sandbox's name, and the attempts that it refuses."""
    argv = [sys.executable, "-I", "-S", "-c", _PROBE]
    finished = sandboxed.launch(sandboxed.command._replace(argv=argv, stdin=json.dumps(attempts), timeout=60))
    sandbox, refused = (None, []) if finished.code else json.loads(finished.stdout)
    return sandbox, {Clue(ClueKind(need), name) for need, name in refused}


def _grant_for(clue: Clue, attempt: Clue) -> str:
    if clue.need is ClueKind.TERMINAL:
        return _NO_TERMINAL
    if _PRIVATE_HOME.fullmatch(clue.name):
        return _name_full_path(Path(attempt.name), "The sandbox has an empty home folder")
    return _grant(f"{attempt.need}: [{json.dumps(attempt.name)}]")


def _missing_grant(clue: Clue, sandbox: str, grants: Grants) -> str | None:
    """A server that is not running on the host either may be one that the work broke."""
    if clue.need is ClueKind.SOCKET:
        hidden = clue.name not in grants.sockets and os.access(_printable(clue.name), os.W_OK)
        return f"sockets: [{json.dumps(clue.name)}]" if hidden else None
    if grants.network or clue.name in map(str, grants.ports):
        return None
    if clue.need is ClueKind.NETWORK:
        return "network: true"
    forbidden = clue.need is ClueKind.ANY_PORT and sandbox != "bubblewrap"  # Its loopback is the command's own.
    return f"ports: [{clue.name}]" if forbidden or _in_use(clue.name) else None


def _in_use(port: str) -> bool:
    """Found by binding, so that nothing is sent to a service that was not granted."""
    try:
        socket.create_server(("127.0.0.1", int(port))).close()
    except (OSError, ValueError, OverflowError) as error:
        return getattr(error, "errno", None) == errno.EADDRINUSE
    return False
