# ruff: noqa: PTH110, PTH112, PTH123
"""A script that confines itself and then becomes the command. It imports no engine code.

nono confines the network, and on macOS the files. It cannot let a folder be listed without letting all of it be read,
which a project with a hidden home needs, so on Linux the rules for files go to the kernel directly (landlock(7)).
"""

import ctypes
import json
import os
import signal
import struct
import sys
from typing import Any

OLDEST_ABI = 3  # Before it, any file can be truncated.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SET_NO_NEW_PRIVS, _CAPABILITY_VERSION = 38, 0x20080522
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL, _CONNECT = (
    1 << bit for bit in (0, 1, 2, 3, 14, 15, 16)
)
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL | _CONNECT
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "connect": _CONNECT, "write": -1}
_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_libc = ctypes.CDLL(None, use_errno=True)


def landlock_abi() -> int:
    return int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _confine_files(grants: list[tuple[str, str]]) -> None:
    abi = landlock_abi()
    handled = (_TRUNCATE * 2 - 1) | (_IOCTL if abi >= 5 else 0) | (_CONNECT if abi >= 9 else 0)
    attributes = struct.pack("QQQ", handled, 0, _SIGNALS_AND_ABSTRACT_SOCKETS if abi >= 6 else 0)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for kind, path in grants:
        if rights := _RIGHTS[kind] & handled & (-1 if os.path.isdir(path) else _OF_FILES):
            descriptor = os.open(path, os.O_PATH)
            _checked(_libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0))
            os.close(descriptor)
    _checked(_libc.prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    # With its capabilities, root could still read the engine's environment.
    _checked(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))


def _capabilities(plan: dict[str, Any], grants: list[tuple[str, str]]) -> Any:
    from nono_py import AccessMode, CapabilitySet

    capabilities = CapabilitySet()
    for kind, path in grants:
        if kind == "list":
            capabilities.platform_rule(f"(allow file-read-data (literal {json.dumps(path, ensure_ascii=False)}))")
        else:
            allow = capabilities.allow_path if os.path.isdir(path) else capabilities.allow_file
            allow(path, AccessMode.READ if kind == "read" else AccessMode.READ_WRITE)
    if not plan["network"]:
        capabilities.block_network()
        for port in plan["ports"]:
            capabilities.allow_localhost_port(port)
    return capabilities


def _confine(plan: dict[str, Any]) -> None:
    sys.path.append(plan["library"])
    import nono_py

    grants = [(kind, path) for kind, path in plan["grants"] if os.path.exists(path)]
    if sys.platform == "linux":
        if not plan["network"]:
            nono_py.apply_seccomp(_capabilities(plan, [("write", "/")]))
        _confine_files(grants)
    else:
        nono_py.apply(_capabilities(plan, grants))


def main(file: str, *argv: str) -> int:
    try:
        with open(file, encoding="utf-8") as plan:
            _confine(json.load(plan))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except Exception as error:  # Exit code 1 would read as the command's own failure.
        print(f"cannot start {argv[0]} in the sandbox: {error}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
