"""Carries connections across the edge of a private network. Also a script inside it, so it imports no engine code."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def serve(listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
    with suppress(OSError):
        while True:
            in_background(_join, listener.accept()[0], connect)


def _join(near: socket.socket, connect: Callable[[], socket.socket]) -> None:
    with near, suppress(OSError), connect() as far:
        for end in (near, far):
            if end.family != socket.AF_UNIX:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = in_background(_copy, far, near)
        _copy(near, far)
        back.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _leave(path: str) -> socket.socket:
    way_out = socket.socket(socket.AF_UNIX)
    way_out.connect(path)
    return way_out


def _listeners(port: int) -> list[socket.socket]:
    listeners = [socket.create_server(("127.0.0.1", port))]
    with suppress(OSError):  # The kernel may have no IPv6.
        listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
    return listeners


def main(folder: str, ports: str, *argv: str) -> None:
    """Listens first, so that the command finds the ports open. The relay ends with the sandbox."""
    listeners = [(each, port) for port in ports.split(",") for each in _listeners(int(port))]
    if os.fork() == 0:
        os.closerange(0, 3)
        for thread in [in_background(serve, each, partial(_leave, f"{folder}/{port}")) for each, port in listeners]:
            thread.join()
        return
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"bwrap: cannot start {sys.argv[3]}: {error}")
