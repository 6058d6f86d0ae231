"""Listen on loopback, and serve until a signal comes."""

import errno
import secrets
import socket
from pathlib import Path
from types import FrameType

import uvicorn

from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.web.app import Ticket, build_app
from mini_ork.web.guard import Guard
from mini_ork.web.site import Site

LOOPBACK = "127.0.0.1"


class Server(uvicorn.Server):
    """It listens from the moment that it is made, so its address can be used at once."""

    def __init__(self, context: RunContext, project: Path, port: int) -> None:
        self._site = Site(context, project)
        self._site.store().close()  # A database that cannot be used is reported now.
        self._socket = _listen(port)
        port, token = self._socket.getsockname()[1], secrets.token_urlsafe(32)
        self._origin = f"http://{LOOPBACK}:{port}"
        self.address = f"{self._origin}/#token={token}"  # A browser sends no fragment, so no log can hold it.
        self._ticket = Ticket(self.address)
        config = uvicorn.Config(
            Guard(build_app(self._site, self._ticket), port, token),
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            workers=1,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)

    def single_use_address(self) -> str:
        return f"{self._origin}/open/{self._ticket.issue()}"

    def serve_until_stopped(self) -> None:
        self.run([self._socket])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._site.closing.set()
        super().handle_exit(sig, frame)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        problem = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
        raise MiniOrkError(f"port {port} {problem}", "give another with --port, or --port 0 for a free one") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a body waits 40 ms behind its headers.
    return listener
