# ruff: noqa: PTH101, PTH108, PTH115, PTH116, PTH118, PTH123, PTH208  # Paths here are bytes.
"""Answers the system calls that the seccomp filter hands over. See seccomp_unotify(2).

A command can change its memory and descriptors after they were checked. So a call whose safety depends on them is
never let through: the supervisor makes it itself, on a descriptor that it has opened and checked. Unix sockets follow
from one invariant: the command never holds one that could still connect. `socket` gives it a dead end of a pair, which
`bind` and `connect` replace. (pidfd_getfd would be simpler, but Docker forbids it.)

This runs in the guest: it imports no engine code.
"""

import ctypes
import errno
import os
import re
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mini_ork.dispatch.sandbox import seccomp
from mini_ork.dispatch.sandbox.seccomp import AT_FDCWD, checked, libc

assert sys.platform == "linux"

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_REQUEST = struct.Struct("QIIiIQ6Q")
_CONTINUE = _AT_NUMBER = 1
_AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = 0x100, 0x1000
_LONGEST_PATH, _LONGEST_ATTRIBUTE, _LONGEST_ADDRESS = 4096, 65536, 110
_IPC_PRIVATE, _IPC_CREATE_NEW = 0, 0o3000
_FLAGS_ARGUMENT = {"fchmodat2": 3, "fchownat": 4, "utimensat": 3}
_OWN_PROCESS = re.compile(rb"^/proc/(?:self|thread-self)(?=/)|^/dev(?=/fd/)")
_SHARED_MEMORY = re.compile(rb"/dev/shm/([^/]+)")

Answer = int | None  # The call's result, or None to let the kernel go on with it, under Landlock.


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Call:
    """A system call that a thread of the command is waiting in."""

    def __init__(self, listener: int, request: bytes, names: dict[int, str]) -> None:
        self._listener = listener
        self._id, self.thread, _, number, _, _, *self.arguments = _REQUEST.unpack(request)
        self.name = names[number]

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.arguments[position]).value

    def memory(self, position: int, size: int) -> bytes:
        """What an argument points to."""
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.arguments[position])

    def text(self, position: int) -> bytes:
        return self.memory(position, _LONGEST_PATH).partition(b"\0")[0]

    def descriptor_path(self, descriptor: int) -> bytes:
        return b"/proc/%d/%s" % (self.thread, b"cwd" if descriptor == AT_FDCWD else b"fd/%d" % descriptor)

    def path(self, name: bytes, folder: int = AT_FDCWD) -> bytes:
        """A name of the caller's, as the supervisor must spell it."""
        return os.path.join(self.descriptor_path(folder), _OWN_PROCESS.sub(b"/proc/%d" % self.thread, name))

    def descriptor_flags(self, descriptor: int) -> int:
        with open(f"/proc/{self.thread}/fdinfo/{descriptor}", encoding="ascii") as info:
            return next(int(line.split()[1], 8) for line in info if line.startswith("flags:"))

    def give(self, descriptor: int, flags: int, replacing: int | None = None) -> int:
        """Copy a descriptor into the caller. Returns its number there."""
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        how = 0 if replacing is None else _AT_NUMBER
        request = struct.pack("QIIII", self._id, how, descriptor, replacing or 0, flags & os.O_CLOEXEC)
        return checked(libc.ioctl(self._listener, ctypes.c_ulong(_ADD_DESCRIPTOR), request))

    def answer(self, handler: Callable[["Call"], Answer]) -> None:
        try:
            result = handler(self)
            response = (0, 0, _CONTINUE) if result is None else (result, 0, 0)
        except Exception as error:  # Whatever went wrong, the caller must not be left waiting.
            response = (0, -(getattr(error, "errno", None) or errno.EINVAL), 0)
        libc.ioctl(self._listener, ctypes.c_ulong(_SEND), struct.pack("QqiI", self._id, *response))


class Supervisor:
    def __init__(self, writable: list[str], sockets: list[str], shared_memory: str) -> None:
        self._writable = [os.fsencode(path) for path in writable]
        self._reachable = self._writable + [os.fsencode(path) for path in sockets]
        self._shared_memory = os.fsencode(shared_memory)
        self._socket_types: dict[int, int] = {}  # Of the Unix sockets given to the command, by inode.
        self._abstract_names: set[bytes] = set()
        self._segments: set[int] = set()

    def serve(self, listener: int) -> None:
        names = {number: name for name, number in seccomp.call_numbers().items()}
        handlers: dict[str, Callable[[Call], Answer]] = {
            **dict.fromkeys(seccomp.ATTRIBUTE_CALLS, self._change_attribute),
            **dict.fromkeys((*seccomp.SIGNAL_CALLS, *seccomp.LIMIT_CALLS, "setpriority"), _check_process),
            **dict.fromkeys(("open", "openat", "link", "linkat", "unlink", "unlinkat"), self._use_shared_memory),
            **dict.fromkeys(("shmget", "shmat", "shmctl"), self._use_segment),
            "socket": self._make_socket,
            "bind": self._bind,
        }
        while True:
            request = ctypes.create_string_buffer(_REQUEST.size)
            if libc.ioctl(listener, ctypes.c_ulong(_RECEIVE), request) < 0:
                continue  # The caller was interrupted.
            call = Call(listener, request.raw, names)
            if call.name == "connect":  # It may wait for a server that needs an answer of its own first.
                threading.Thread(target=call.answer, args=(self._connect,), daemon=True).start()
            else:
                call.answer(handlers[call.name])

    def _change_attribute(self, call: Call) -> Answer:
        """A file's mode, owner, times or extended attributes."""
        path, follow, first = _target(call)
        with _opened_within(path, self._writable, follow) as file:
            if "chmod" in call.name:
                os.chmod(file, call.integer(first) & 0o7777)
            elif "chown" in call.name:
                os.chown(file, call.integer(first), call.integer(first + 1))
            elif "utime" in call.name:
                checked(libc.utimensat(AT_FDCWD, file, _times(call, first), 0))
            elif "removexattr" in call.name:
                os.removexattr(file, call.text(first))
            elif (size := call.arguments[first + 2]) > _LONGEST_ATTRIBUTE:
                raise _error(errno.E2BIG)
            else:
                os.setxattr(file, call.text(first), call.memory(first + 1, size), call.integer(first + 3))
        return 0

    def _use_shared_memory(self, call: Call) -> Answer:
        """Landlock refuses the host's /dev/shm. Semaphores and shared memory get a private folder in its place."""
        first = 1 if call.name.endswith("at") else 0
        if not (path := self._private_path(call, first)):
            return None
        if call.name.startswith("open"):
            flags = call.integer(first + 1)
            with open(os.open(path, flags | os.O_NONBLOCK, call.integer(first + 2) & 0o777), "rb") as file:
                return call.give(file.fileno(), flags)
        if call.name.startswith("unlink"):
            os.unlink(path)
        elif other := self._private_path(call, 2 * first + 1):
            os.link(path, other)
        else:
            raise _error(errno.EXDEV)
        return 0

    def _private_path(self, call: Call, position: int) -> bytes | None:
        with suppress(OSError):  # A program may forbid the reading of its memory.
            if match := _SHARED_MEMORY.fullmatch(call.text(position)):
                return os.path.join(self._shared_memory, match[1])
        return None

    def _use_segment(self, call: Call) -> Answer:
        """System V shared memory, which PostgreSQL needs. Only segments that the command made can be used."""
        if call.name != "shmget":
            if call.integer(0) not in self._segments:
                raise _error(errno.EACCES)
            return None
        key, flags = call.integer(0), call.integer(2)
        with suppress(FileNotFoundError):
            if key != _IPC_PRIVATE and checked(libc.shmget(key, ctypes.c_size_t(0), 0)) in self._segments:
                return None
        exclusive = _IPC_CREATE_NEW if flags & _IPC_CREATE_NEW else 0
        segment = checked(libc.shmget(key, ctypes.c_size_t(call.arguments[1]), flags | exclusive))
        if exclusive or key == _IPC_PRIVATE:
            self._segments.add(segment)
        return segment

    def _make_socket(self, call: Call) -> Answer:
        kind = call.integer(1) & seccomp.SOCKET_TYPE
        dead_end, peer = socket.socketpair(socket.AF_UNIX, kind)
        with dead_end, peer:
            self._socket_types[os.fstat(dead_end.fileno()).st_ino] = kind
            return call.give(dead_end.fileno(), call.integer(1))

    def _bind(self, call: Call) -> Answer:
        """Landlock confines the supervisor too, so the socket's file can be made only in a writable folder."""
        if not (kind := self._socket_type(call)):
            return None
        address = _address(call)
        with _replacement(call, kind) as server:
            os.chdir(call.descriptor_path(AT_FDCWD))
            server.bind(address)
            server.listen()
            if address[:1] in (b"", b"\0"):
                self._abstract_names.add(server.getsockname())
        return 0

    def _connect(self, call: Call) -> Answer:
        if not (kind := self._socket_type(call)):
            return None
        address = _address(call)
        with _replacement(call, kind) as client:
            if address in self._abstract_names:
                client.connect(address)
            elif address.startswith(b"\0"):
                raise _error(errno.ECONNREFUSED)
            else:
                with _opened_within(call.path(address), self._reachable) as file:
                    client.connect(file)
        return 0

    def _socket_type(self, call: Call) -> int | None:
        with suppress(OSError):
            return self._socket_types.get(os.stat(call.descriptor_path(call.integer(0))).st_ino)
        return None


def _target(call: Call) -> tuple[bytes, bool, int]:
    """The file that a call changes, whether a link to it is followed, and where the other arguments begin."""
    if call.name.endswith(("at", "at2")):
        flags = call.integer(_FLAGS_ARGUMENT[call.name]) if call.name in _FLAGS_ARGUMENT else 0
        if not call.arguments[1] or (flags & _AT_EMPTY_PATH and not call.text(1)):
            return call.descriptor_path(call.integer(0)), True, 2
        name, folder, follow, first = call.text(1), call.integer(0), not flags & _AT_SYMLINK_NOFOLLOW, 2
    elif call.name.startswith("f"):
        return call.descriptor_path(call.integer(0)), True, 1
    else:
        name, folder, follow, first = call.text(0), AT_FDCWD, not call.name.startswith("l"), 1
    if not name:
        raise _error(errno.ENOENT)
    return call.path(name, folder), follow, first


@contextmanager
def _opened_within(path: bytes, folders: list[bytes], follow: bool = True) -> Iterator[bytes]:
    """A name for the file that no rename or link can redirect, once it is known to lie in one of `folders`."""
    descriptor = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
    try:
        pinned = b"/proc/self/fd/%d" % descriptor
        place = os.readlink(pinned)
        nameless = not place.startswith(b"/") or not os.fstat(descriptor).st_nlink  # A pipe, or a file in memory.
        if not nameless and not any((place + b"/").startswith(folder + b"/") for folder in folders):
            raise _error(errno.EACCES)
        yield pinned
    finally:
        os.close(descriptor)


def _times(call: Call, position: int) -> bytes | None:
    """Two times as utimensat(2) takes them."""
    if not call.arguments[position]:
        return None
    if call.name == "utime":
        accessed, modified = struct.unpack("2q", call.memory(position, 16))
        return struct.pack("4q", accessed, 0, modified, 0)
    scale = 1 if call.name == "utimensat" else 1000
    accessed, first_fraction, modified, second_fraction = struct.unpack("4q", call.memory(position, 32))
    return struct.pack("4q", accessed, first_fraction * scale, modified, second_fraction * scale)


def _address(call: Call) -> bytes:
    name = call.memory(1, min(call.integer(2), _LONGEST_ADDRESS))[2:]
    return name if name.startswith(b"\0") else name.partition(b"\0")[0]


@contextmanager
def _replacement(call: Call, kind: int) -> Iterator[socket.socket]:
    """A new Unix socket. If the block succeeds, it takes the place of the one that the call names."""
    flags = call.descriptor_flags(call.integer(0))
    with socket.socket(socket.AF_UNIX, kind) as made:
        made.setblocking(not flags & os.O_NONBLOCK)
        yield made
        call.give(made.fileno(), flags, replacing=call.integer(0))


def _check_process(call: Call) -> Answer:
    """A signal, a limit or a priority may go only to the command's own processes."""
    target = call.integer(0)
    if call.name == "setpriority":
        allowed = target == os.PRIO_PROCESS and _is_ours(call.integer(1) or call.thread)
    elif call.name == "kill" and target < -1:
        members = [pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if _group_of(pid) == -target]
        allowed = all(map(_is_ours, members))
    else:
        allowed = target != -1 and _is_ours(target or call.thread)
    if not allowed:
        raise _error(errno.EPERM)
    return None


def _group_of(pid: int) -> int:
    with suppress(OSError):
        return os.getpgid(pid)
    return 0


def _is_ours(pid: int) -> bool:
    """The supervisor adopts orphans, so it is an ancestor of every process of the command."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            parent = int(status.read().rpartition(b")")[2].split()[1])
    except FileNotFoundError:
        raise _error(errno.ESRCH) from None
    return parent == os.getpid() or (parent > 1 and _is_ours(parent))
