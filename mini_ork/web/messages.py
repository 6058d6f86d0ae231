"""Request bodies in, JSON and refusals out."""

import json
import re
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from mini_ork.errors import MiniOrkError

MAX_BODY = 2**20


class Refused(MiniOrkError):
    """With an HTTP status of its own. Any other MiniOrkError is a 400."""

    def __init__(self, status: int, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.status = status


def answer(value: object, status: int = 200) -> Response:
    """In ASCII, which can carry even the lone surrogates of a file name or a reply."""
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def refusal(error: MiniOrkError) -> Response:
    return answer({"error": error.message, "fix": error.fix}, error.status if isinstance(error, Refused) else 400)


class Body:
    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def text(self, name: str) -> str:
        value = self._fields.get(name)
        if not isinstance(value, str | None) or "\0" in (value or ""):
            raise MiniOrkError(f'"{name}" must be text, with no NUL character')
        return (value or "").encode(errors="replace").decode()

    def cap(self, name: str) -> str | None:
        """As `--budget` takes it."""
        text = self.text(name).strip()
        if not re.fullmatch(r"\$?(\d{1,12}\.?|\d{0,12}\.\d{1,12})|none|", text, re.ASCII):
            raise MiniOrkError(f'"{text[:40]}" is not a cap', "give an amount of USD such as 2.50, or none")
        return text or None

    def flag(self, name: str) -> bool:
        if not isinstance(value := self._fields.get(name, False), bool):
            raise MiniOrkError(f'"{name}" must be true or false')
        return value


async def read_body(request: Request) -> Body:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY:
            raise Refused(413, "the request is larger than 1 MiB", "shorten it, or use the command line")
    try:
        fields = json.loads(data or b"{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise MiniOrkError("the request's body is not a JSON object")
    return Body(fields)


def parsed(printed: str) -> MiniOrkError:
    """The refusal that a command printed. Where it lists several, each keeps its own fix."""
    parts = printed.strip().removeprefix("error: ").split("\n  Fix: ")
    return MiniOrkError(*parts) if len(parts) <= 2 else MiniOrkError(printed.strip())
