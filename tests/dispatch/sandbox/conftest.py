import socket
import threading
from contextlib import suppress

import pytest


@pytest.fixture
def listen():
    """Starts a server that greets each caller, and returns its address."""
    listeners = []

    def greet(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller:
                    caller.sendall(b"hello")

    def start(address=("127.0.0.1", 0), family=socket.AF_INET):
        listeners.append(listener := socket.create_server(address, family=family))
        threading.Thread(target=greet, args=(listener,), daemon=True).start()
        return listener.getsockname()

    yield start
    for listener in listeners:
        listener.shutdown(socket.SHUT_RDWR)
        listener.close()
