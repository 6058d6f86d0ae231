# ruff: noqa: PIE800  # Keeps related calls on one line.
"""The seccomp filter that covers what Landlock has no rule for. See seccomp(2).

A system call is allowed, refused, or handed to the supervisor. This runs in the guest: it imports no engine code.
"""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)

AT_FDCWD = -100
SIGNAL_SCOPE_ABI = 6  # From this version on, Landlock keeps signals inside the sandbox.

# Each call's number on x86-64, and in the table that newer architectures share. None where it does not exist.
_NUMBERS = {
    **{"chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452)},
    **{"chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54)},
    **{"utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88)},
    **{"setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7)},
    **{"removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16)},
    **{"open": (2, None), "openat": (257, 56), "link": (86, None), "linkat": (265, 37)},
    **{"unlink": (87, None), "unlinkat": (263, 35), "ioctl": (16, 29), "fcntl": (72, 25)},
    **{"socket": (41, 198), "socketpair": (53, 199), "bind": (49, 200), "connect": (42, 203)},
    **{"sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269)},
    **{"kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424)},
    **{"rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "prlimit64": (302, 261)},
    **{"setpriority": (141, 140), "sched_setaffinity": (203, 122), "sched_setparam": (142, 118)},
    **{"sched_setscheduler": (144, 119), "sched_setattr": (314, 274)},
    **{"shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "mq_open": (240, 180), "mq_unlink": (241, 181)},
    **{"semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192)},
    **{"msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187)},
    **{"add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219)},
    **{"io_uring_setup": (425, 425), "seccomp": (317, 277)},
}
_NEWEST_CALL = 462  # Later ones include new ways to change attributes. Programs fall back to the older ways.
_ARCHITECTURES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1), "riscv64": (0xC00000F3, 1)}

ATTRIBUTE_CALLS = tuple(name for name in _NUMBERS if any(word in name for word in ("chmod", "chown", "utime", "xattr")))
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
LIMIT_CALLS = ("prlimit64", "sched_setaffinity", "sched_setparam", "sched_setscheduler", "sched_setattr")
# io_uring makes calls that no filter sees. The others reach the user's keyrings, semaphores and message queues.
_ABSENT_CALLS = (
    *("io_uring_setup", "add_key", "request_key", "keyctl", "mq_open", "mq_unlink"),
    *("semget", "semop", "semctl", "semtimedop", "msgget", "msgsnd", "msgrcv", "msgctl"),
)
# FS_IOC_SETFLAGS, FS_IOC_SETVERSION, FS_IOC_FSSETXATTR and FS_IOC_ENABLE_VERITY work on a file opened for reading.
_ATTRIBUTE_IOCTLS = (0x40086602, 0x40087602, 0x401C5820, 0x40806685)
# F_SETOWN, F_SETOWN_EX, FIOSETOWN and SIOCSPGRP have the kernel send a signal.
_SIGNAL_REQUESTS = (("fcntl", 8), ("fcntl", 15), ("ioctl", 0x8901), ("ioctl", 0x8902))
_AF_NETLINK, _MSG_FASTOPEN, SOCKET_TYPE = 16, 0x20000000, 0xF

_ALLOW, _SUPERVISE, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_REFUSE, _ABSENT = _FAIL | errno.EACCES, _FAIL | errno.ENOSYS
_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5


class Argument(NamedTuple):
    """A condition on the low 32 bits of one argument."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    call: str
    action: int
    conditions: tuple[Argument, ...] = ()


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def call_numbers() -> dict[str, int]:
    column = _ARCHITECTURES[os.uname().machine][1]
    return {name: number for name, numbers in _NUMBERS.items() if (number := numbers[column]) is not None}


def install(*, abi: int, network: bool, tcp: bool, supervised: bool) -> int:
    """Filter this process and its children. If `supervised`, returns the descriptor that the supervisor listens on."""
    rules = [*_socket_rules(network, tcp), *_file_rules(), *_process_rules(abi)]
    if not supervised:
        rules = [rule._replace(action=_ALLOW) if rule.action == _SUPERVISE else rule for rule in rules]
    code = _assemble(rules)
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    flags = _NEW_LISTENER | _WAIT_KILLABLE if supervised else 0
    return checked(libc.syscall(call_numbers()["seccomp"], _SET_FILTER, flags, program))


def without_keyrings() -> bytes:
    """A filter for bubblewrap, whose namespaces leave the session's keyring in reach. Empty on an unknown processor."""
    known = os.uname().machine in _ARCHITECTURES
    return _assemble([Rule(call, _ABSENT) for call in ("add_key", "request_key", "keyctl")]) if known else b""


def _assemble(rules: list[Rule]) -> bytes:
    return b"".join(struct.pack("HBBI", *instruction) for instruction in _compile(rules))


def _socket_rules(network: bool, tcp: bool) -> Iterator[Rule]:
    # A datagram socket can send to any address without connecting, so Unix sockets are of the two other types.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        unix = (Argument(0, socket.AF_UNIX), Argument(1, kind, SOCKET_TYPE))
        yield Rule("socket", _SUPERVISE, unix)
        yield Rule("socketpair", _ALLOW, unix)
    for family in (socket.AF_INET, socket.AF_INET6):
        if network:
            yield Rule("socket", _ALLOW, (Argument(0, family),))
        elif tcp:  # Landlock's port rules hold for plain TCP alone.
            stream = (Argument(0, family), Argument(1, socket.SOCK_STREAM, SOCKET_TYPE))
            yield from (Rule("socket", _ALLOW, (*stream, Argument(2, each))) for each in (0, socket.IPPROTO_TCP))
    yield Rule("socket", _ALLOW, (Argument(0, _AF_NETLINK), Argument(2, 0)))  # Lists the network interfaces.
    yield from (Rule(call, _REFUSE) for call in ("socket", "socketpair"))
    yield from (Rule(call, _SUPERVISE) for call in ("bind", "connect"))
    if not network:  # TCP Fast Open connects without `connect`.
        for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            yield Rule(call, _REFUSE, (Argument(flags, _MSG_FASTOPEN, _MSG_FASTOPEN),))


def _file_rules() -> Iterator[Rule]:
    yield from (Rule(call, _SUPERVISE) for call in ATTRIBUTE_CALLS)
    yield from (Rule("ioctl", _REFUSE, (Argument(1, request),)) for request in _ATTRIBUTE_IOCTLS)
    # The calls that sem_open(3) and shm_open(3) make in /dev/shm.
    for call, flags in (("open", 1), ("openat", 2)):
        for flag in (os.O_EXCL, os.O_NOFOLLOW):
            yield Rule(call, _SUPERVISE, (Argument(flags, flag, flag | os.O_DIRECTORY),))
    yield from (Rule(call, _SUPERVISE) for call in ("link", "linkat", "unlink"))
    yield Rule("unlinkat", _SUPERVISE, (Argument(0, AT_FDCWD & 0xFFFFFFFF),))


def _process_rules(abi: int) -> Iterator[Rule]:
    yield from (Rule(call, _ABSENT) for call in _ABSENT_CALLS)
    yield from (Rule(call, _SUPERVISE) for call in ("shmget", "shmat", "shmctl", "setpriority"))
    for call in LIMIT_CALLS:
        yield Rule(call, _ALLOW, (Argument(0, 0),))  # On the caller itself.
        yield Rule(call, _SUPERVISE)
    if abi < SIGNAL_SCOPE_ABI:
        yield from (Rule(call, _SUPERVISE) for call in SIGNAL_CALLS)
        yield Rule("pidfd_send_signal", _ABSENT)
        yield from (Rule(call, _REFUSE, (Argument(1, request),)) for call, request in _SIGNAL_REQUESTS)


def _compile(rules: list[Rule]) -> Iterator[tuple[int, int, int, int]]:
    """Classic BPF: an operation, how far to jump if true and if false, and a value. The first matching rule decides."""
    numbers = call_numbers()
    yield _LOAD, 0, 0, _ARCHITECTURE_AT
    yield _IF_EQUAL, 0, 2, _ARCHITECTURES[os.uname().machine][0]
    yield _LOAD, 0, 0, _NUMBER_AT
    yield _IF_ABOVE, 0, 1, _NEWEST_CALL
    yield _RETURN, 0, 0, _ABSENT
    for rule in rules:
        if rule.call not in numbers:
            continue
        remaining = 3 * len(rule.conditions) + 1
        yield _LOAD, 0, 0, _NUMBER_AT
        yield _IF_EQUAL, 0, remaining, numbers[rule.call]
        for condition in rule.conditions:
            remaining -= 3
            yield _LOAD, 0, 0, _ARGUMENTS_AT + 8 * condition.position
            yield _AND, 0, 0, condition.mask
            yield _IF_EQUAL, 0, remaining, condition.value
        yield _RETURN, 0, 0, rule.action
    yield _RETURN, 0, 0, _ALLOW
