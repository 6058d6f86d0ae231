"""No shape of reply makes the engine read or inflate more than its limits."""

import gzip
import json

import httpx
import pytest

from mini_ork.dispatch.backends import http as http_stream
from mini_ork.dispatch.providers import Failure, dispatch
from support.lanes import lane, request_in

STREAM = {"content-type": "text/event-stream"}
GZIP = {**STREAM, "content-encoding": "gzip"}
BOMB = gzip.compress(b"x" * 2**21)


def ask(tmp_path, monkeypatch, kind, status, headers, pieces):
    transport = httpx.MockTransport(lambda _: httpx.Response(status, headers=headers, content=pieces))
    monkeypatch.setattr(http_stream, "_client", lambda _: httpx.Client(transport=transport))
    monkeypatch.setattr(http_stream._Transfer, "abandon", lambda _: None)
    monkeypatch.setattr(http_stream, "_EVENT_BYTES", 2**20)
    monkeypatch.setattr(http_stream, "_REPLY_BYTES", 2**22)
    return dispatch(request_in(tmp_path), lane(tmp_path, kind=kind, base_url="http://127.0.0.1:1/v1", model="m"))


@pytest.mark.parametrize("kind", ["openai-chat", "anthropic"])
@pytest.mark.parametrize(
    ("status", "headers", "piece", "failure"),
    [
        (200, STREAM, b"x" * 2**16, Failure.LENGTH),
        (200, STREAM, b"data: " + b"x" * 2**16 + b"\n", Failure.LENGTH),
        (200, STREAM, b"event: " + b"x" * 2**16 + b"\n\n", Failure.LENGTH),
        (200, GZIP, BOMB, Failure.LENGTH),
        (200, {"content-type": "application/json"}, b"x" * 2**16, Failure.MALFORMED),
        (500, GZIP, BOMB, Failure.SERVER),
    ],
    ids=["line", "event", "empty events", "compressed", "not a stream", "error"],
)
def test_an_endless_reply_is_cut_off(tmp_path, monkeypatch, kind, status, headers, piece, failure):
    pieces = iter([piece] * 100)
    assert ask(tmp_path, monkeypatch, kind, status, headers, pieces).failure is failure
    assert next(pieces, None)


def test_a_compressed_reply_is_read_whole(tmp_path, monkeypatch):
    event = {"choices": [{"index": 0, "delta": {"content": "ab" * 10**5}, "finish_reason": "stop"}]}
    packed = gzip.compress(f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode())
    result = ask(tmp_path, monkeypatch, "openai-chat", 200, GZIP, iter([packed[:5], packed[5:]]))
    assert (result.failure, result.text) == (None, "ab" * 10**5)
