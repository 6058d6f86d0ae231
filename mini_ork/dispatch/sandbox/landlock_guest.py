# ruff: noqa: PTH123
"""The process that puts a command under Landlock (see landlock(7)) and seccomp, and stays as its supervisor.

It starts before every command, so it imports no engine code beyond those two modules.
"""

import ctypes
import json
import os
import signal
import socket
import stat
import struct
import sys
import threading
from typing import Any, NoReturn

from mini_ork.dispatch.sandbox import seccomp
from mini_ork.dispatch.sandbox.seccomp import SIGNAL_SCOPE_ABI, checked, libc
from mini_ork.dispatch.sandbox.supervisor import Supervisor

OLDEST_ABI = 3  # Before it, any file can be truncated.
_PORTS_ABI, _IOCTL_ABI, _SOCKETS_ABI = 4, 5, 9
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_RULE, _PORT_RULE = 1, 2
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS, _CAPABILITY_VERSION = 36, 38, 0x20080522
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL, _CONNECT = (
    1 << bit for bit in (0, 1, 2, 3, 14, 15, 16)
)
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL | _CONNECT
_RIGHTS = {
    "list": _READ_DIR,
    "file": _EXECUTE | _READ_FILE,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "connect": _CONNECT,
    "write": -1,
}
_BIND_AND_CONNECT = _SIGNALS_AND_ABSTRACT_SOCKETS = 3


def landlock_abi() -> int:
    return int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))


def _ruleset(plan: dict[str, Any]) -> int:
    abi = plan["abi"]
    files = (_TRUNCATE * 2 - 1) | (_IOCTL if abi >= _IOCTL_ABI else 0) | (_CONNECT if abi >= _SOCKETS_ABI else 0)
    ports = _BIND_AND_CONNECT if abi >= _PORTS_ABI and not plan["network"] else 0
    attributes = struct.pack("QQQ", files, ports, _SIGNALS_AND_ABSTRACT_SOCKETS if abi >= SIGNAL_SCOPE_ABI else 0)
    ruleset = checked(libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for kind, paths in plan["grants"].items():
        for path in paths:
            _grant(ruleset, path, _RIGHTS[kind] & files, only_file=kind == "file")
    for port in plan["ports"] if ports else ():
        checked(libc.syscall(_ADD_RULE, ruleset, _PORT_RULE, struct.pack("QQ", ports, port), 0))
    return ruleset


def _grant(ruleset: int, path: str, rights: int, only_file: bool) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return  # It has gone since it was listed.
    mode = os.fstat(descriptor).st_mode
    rights &= -1 if stat.S_ISDIR(mode) else _OF_FILES
    if rights and (stat.S_ISREG(mode) or not only_file):
        checked(libc.syscall(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", rights, descriptor), 0))
    os.close(descriptor)


def _switch_on(option: int) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def _filter(plan: dict[str, Any]) -> int:
    tcp = bool(plan["ports"]) and plan["abi"] >= _PORTS_ABI
    return seccomp.install(abi=plan["abi"], network=plan["network"], tcp=tcp, supervised=plan["supervised"])


def _confine(plan: dict[str, Any]) -> None:
    """Returns in the process that is to become the command."""
    ruleset = _ruleset(plan)
    _switch_on(_SET_NO_NEW_PRIVS)
    checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
    # With its capabilities, root could still read the engine's environment.
    checked(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))
    if not plan["supervised"]:
        _filter(plan)
        return
    _switch_on(_SET_CHILD_SUBREAPER)
    ours, theirs = socket.socketpair()
    if child := os.fork():
        theirs.close()
        _supervise(plan, child, socket.recv_fds(ours, 1, 1)[1])
    os.setpgid(0, 0)
    checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))  # A domain of its own, from which it cannot trace the supervisor.
    listener = _filter(plan)
    socket.send_fds(theirs, [b"."], [listener])
    os.close(listener)


def _supervise(plan: dict[str, Any], child: int, listeners: list[int]) -> NoReturn:
    """Ends as the command does. There is no listener if the command could not be confined."""
    os.close(0)
    supervisor = Supervisor(plan["writable"], plan["grants"]["connect"], plan["shared_memory"])
    for listener in listeners:
        threading.Thread(target=supervisor.serve, args=(listener,), daemon=True).start()
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            os._exit(code if code >= 0 else 128 - code)


def main(file: str, *argv: str) -> int:
    try:
        with open(file, encoding="utf-8") as plan:
            settings = json.load(plan)
        _confine(settings)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except Exception as error:  # Exit code 1 would read as the command's own failure.
        print(f"cannot start {argv[0]} in the sandbox: {error}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
