"""Access control for the web app: who may ask, and the headers that every response carries."""

import hmac
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mini_ork.web.site import Refused, refusal

_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_DATA_POLICY = "default-src 'none'; frame-ancestors 'none'; sandbox"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_USE_THE_ADDRESS = "open the address that `mini-ork serve` printed"


class Ticket:
    """A single-use link to the app. It keeps the token off the browser's command line, which any user can read."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._secret: str | None = None

    def issue(self) -> str:
        self._secret = secrets.token_urlsafe(32)
        return self._secret

    async def redeem(self, request: Request) -> Response:
        if not (self._secret and _same_secret(request.path_params["secret"], self._secret)):
            raise Refused(403, "this link works only once", _USE_THE_ADDRESS)
        self._secret = None
        return RedirectResponse(self._address, 303)


class Guard:
    """Middleware that checks each request's host, origin and token, and adds the security headers."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token
        names = ("127.0.0.1", "localhost")
        self._hosts = {f"{name}:{port}" for name in names} | set(names if port == 80 else ())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        public = scope["path"] == "/" or scope["path"].startswith(("/static/", "/open/"))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = _PAGE_POLICY if public else _DATA_POLICY
                MutableHeaders(scope=message).update({**_HEADERS, "Content-Security-Policy": policy})
            await send(message)

        refused = self._check(Headers(scope=scope), public)
        await (refusal(refused) if refused else self._app)(scope, receive, send_with_headers)

    def _check(self, headers: Headers, public: bool) -> Refused | None:
        host = headers.get("host", "").lower()
        if host not in self._hosts:  # A site can point its own name at loopback.
            return Refused(403, "this server does not answer to that host name", _USE_THE_ADDRESS)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return Refused(403, "this server does not answer other sites", _USE_THE_ADDRESS)
        if not public and not _same_secret(headers.get("authorization", ""), f"Bearer {self._token}"):
            return Refused(401, "the token is missing, or is not this server's", _USE_THE_ADDRESS)
        return None


def _same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
