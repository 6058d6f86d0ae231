"""The web app's routes, and the server that offers them on loopback."""

import errno
import secrets
import socket
from functools import partial
from pathlib import Path
from types import FrameType

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from mini_ork import ide_pages
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError, UnknownRun
from mini_ork.folders import Folder
from mini_ork.web import actions, events
from mini_ork.web.guard import Guard, Ticket
from mini_ork.web.site import ProjectSite, Refused, answer, refusal

MAX_FILE = 16 * 2**20
STATIC = Path(__file__).parent / "static"
LOOPBACK = "127.0.0.1"


class Server(uvicorn.Server):
    """The app on loopback. It listens as soon as it is made, so its address can be used at once."""

    def __init__(self, context: RunContext, project: Path, port: int) -> None:
        self._site = ProjectSite(context, project)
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


def build_app(site: ProjectSite, ticket: Ticket) -> Starlette:
    api = (
        ("GET", "/pages/{name}", page_data),
        ("GET", "/runs/{run}/files/{path:path}", run_file),
        ("GET", "/events", events.events),
        ("GET", "/runs/{run}/resume", actions.preview_resume),
        ("GET", "/runs/{run}/merge", actions.preview_merge),
        ("GET", "/runs/{run}/discard", actions.preview_discard),
        ("POST", "/runs", actions.start),
        ("POST", "/runs/{run}/stop", actions.stop),
        ("POST", "/runs/{run}/steer", actions.steer_run),
        ("POST", "/runs/{run}/resume", actions.resume),
        ("POST", "/runs/{run}/comment", actions.comment),
        ("POST", "/runs/{run}/merge", actions.merge),
        ("POST", "/runs/{run}/discard", actions.discard_run),
        ("POST", "/inbox/{number:int}/approve", partial(actions.answer_item, True)),
        ("POST", "/inbox/{number:int}/reject", partial(actions.answer_item, False)),
    )
    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/open/{secret}", ticket.redeem),
        Mount("/static", StaticFiles(directory=STATIC, check_dir=False)),
        *(Route(f"/api{path}", partial(handler, site), methods=[method]) for method, path, handler in api),
    ]
    kinds = (MiniOrkError, HTTPException, OSError, ClientDisconnect, Exception)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(kinds, _error_response))


def page_data(site: ProjectSite, request: Request) -> Response:
    parameters = dict(request.query_params)
    with site.store() as store:
        try:
            return answer(ide_pages.page(request.path_params["name"], store, site.home, **parameters))
        except UnknownRun as error:
            raise Refused(404, error.message, "it may have been discarded") from error


def run_file(site: ProjectSite, request: Request) -> Response:
    run, name = site.run(request.path_params["run"]), request.path_params["path"]
    folder = Folder(site.home / "runs" / run.id)
    found = None if "\0" in name else folder.stat(name)
    if found and found.st_size > MAX_FILE:
        raise Refused(413, f"{name} is larger than 16 MiB", f"open it in {folder.path}")
    if not found or (data := folder.read(name)) is None:
        raise Refused(404, f"run {run.id} has no plain file named {name}")
    return Response(data, media_type="text/plain")


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, MiniOrkError):
        return refusal(error)
    if isinstance(error, HTTPException):
        return refusal(Refused(error.status_code, error.detail.lower()))
    if isinstance(error, OSError):
        return refusal(Refused(500, str(error)))
    return refusal(Refused(500, "the server failed", "the terminal of `mini-ork serve` shows why"))


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        problem = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
        raise MiniOrkError(f"port {port} {problem}", "give another with --port, or --port 0 for a free one") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a body waits 40 ms behind its headers.
    return listener
