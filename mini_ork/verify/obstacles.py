"""Tells from a command's output that the sandbox or a missing service stopped it, and what would let it run. No I/O."""

import json
import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple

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
_SPEAKER = re.compile(r"^\S+: ?(?:line )?\d+:")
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


class Need(StrEnum):
    READ = "read"
    WRITE = "write"
    VARIABLE = "variable"
    TERMINAL = "terminal"
    NETWORK = "network"
    SOCKET = "socket"
    PORT = "port"  # Nothing answered there.
    ANY_PORT = "any_port"  # The call itself was refused.


class Clue(NamedTuple):
    need: Need
    name: str = ""


def remedy(output: str) -> str | None:
    if _NO_NETWORK.search(output):
        return grant("network: true")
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
        return grant(f"write: [{json.dumps(str(PurePosixPath(paths[-1]).parent))}]")
    return f"{grant(f'read: [{json.dumps(paths[-1])}]')} If the tests write there, list its folder under `write`."


def clues(output: str, folder: str = ".") -> list[Clue]:
    """What the output says was out of reach, for `withheld` to confirm. `folder` is where the command ran."""
    lines = [line[:_LONGEST_LINE] for line in dict.fromkeys(reversed(output.splitlines()))]
    writes = bool(_WRITES.search(output))
    paths = [clue for line in lines for clue in _path_clues(line, writes)]
    paths += [
        Clue(Need.READ, f"{root}{name.replace('.', '/')}.py") for name in _MODULE.findall(output) for root in _ROOTS
    ]
    paths += [clue._replace(name=str(PurePosixPath(folder, clue.name))) for clue in paths]
    variables = [Clue(Need.VARIABLE, "".join(groups)) for line in lines for groups in _VARIABLE.findall(line)]
    return list(dict.fromkeys([*_channel_clues(output), *variables, *paths]))[:_MOST_CLUES]


def _path_clues(line: str, writes: bool) -> Iterator[Clue]:
    denied, missing = _DENIED.search(line), _MISSING.search(line)
    if (denied or missing) and "warning" not in line.lower():
        names = ["".join(groups) for groups in _NAMED_PATH.findall(_SPEAKER.sub("", line))]
        yield from (Clue(Need.READ, name) for name in names if "read-only" not in line.lower())
        yield from (Clue(Need.WRITE, name) for name in names[-1:] if denied or writes)


def _channel_clues(output: str) -> Iterator[Clue]:
    denied = _DENIED.search(output)
    port = next(reversed(_PORT.findall(output)), "ITS_PORT")
    if _NO_NETWORK.search(output):
        yield Clue(Need.NETWORK)
    if socket_file := _SOCKET_FILE.search(output):
        yield Clue(Need.SOCKET, socket_file[1])
    elif _SOCKET_DENIED.search(output) or (_BARE_DENIAL.search(output) and _SOCKET_CALL.search(output)):
        yield Clue(Need.ANY_PORT, port)
    elif _NO_SERVICE.search(output):
        yield Clue(Need.PORT, port)
    if "out of pty devices" in output or (denied and _TERMINAL.search(output)):
        yield Clue(Need.TERMINAL)


def grant(setting: str) -> str:
    return add_setting(f"sandbox: {{{setting}}}")


def add_setting(setting: str) -> str:
    return f"Add `{setting}` to .mini-ork/config/project.yaml."


def _service(setting: str) -> str:
    return f"{grant(setting)} If it is there already, start the service."
