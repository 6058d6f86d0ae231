import json
import threading
import time
from email.utils import formatdate

import pytest

from mini_ork.dispatch.providers import DispatchResult, Failure, Usage, dispatch
from mini_ork.errors import Cancelled
from support.lanes import lane, request_in
from support.model_server import ModelServer, Reply

KEY = "test-key-0123456789"


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def ask(tmp_path, server, monkeypatch):
    monkeypatch.setenv("LANE_KEY", KEY + "\n")

    def ask(reply, entry=(), **fields):
        server.replies = [reply]
        usual = {"kind": "openai-chat", "base_url": server.url + "/", "model": "m", "api_key_env": "LANE_KEY"}
        return dispatch(request_in(tmp_path, **fields), lane(tmp_path, **{**usual, **dict(entry)}))

    return ask


def test_a_reply_comes_with_its_usage_and_cost(ask, server):
    entry = {"price": {"input": 2, "output": 10, "cache_read": 1}, "params": {"temperature": 0}}
    result = ask(Reply("naïve\u2028text", tokens=(1000, 100, 400)), entry)
    assert result == DispatchResult("naïve\u2028text", usage=Usage(600, 100, 400), cost_usd=0.0026, model="m")
    [sent] = server.requests
    assert (sent.path, sent.prompt, sent.body["temperature"]) == ("/v1/chat/completions", "the prompt", 0)
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    assert sent.body["stream_options"] == {"include_usage": True}


def test_an_unknown_cost_is_not_zero(ask):
    assert ask("hi").cost_usd is None
    assert ask(Reply("hi", tokens=None), {"price": {"input": 1, "output": 1}}).cost_usd is None
    assert ask(Reply("hi", tokens=None), {"price": {"input": 0, "output": 0}}).cost_usd == 0
    assert ask(Reply(status=429), {"price": {"input": 1, "output": 1}}).cost_usd == 0


def test_a_schema_asks_for_structured_output(ask, server):
    ask("{}", schema={"type": "object"})
    ask("{}", {"structured_output": False}, schema={"type": "object"})
    assert server.requests[0].body["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert "response_format" not in server.requests[1].body


def test_the_connection_is_reused_even_after_an_error(ask, server):
    for reply in ("one", Reply(status=429), "two"):
        ask(reply)
    assert len({request.port for request in server.requests}) == 1


@pytest.mark.parametrize(
    ("reply", "failure", "transient"),
    [
        (Reply(status=400), Failure.BAD_REQUEST, False),
        (Reply(status=401), Failure.AUTH, False),
        (Reply(status=403), Failure.AUTH, False),
        (Reply(status=404), Failure.BAD_REQUEST, False),
        (Reply(status=429), Failure.RATE_LIMIT, True),
        (Reply(status=503), Failure.SERVER, True),
        (Reply("half of it", finish="length"), Failure.LENGTH, False),
        (Reply("half of it", stop="cut"), Failure.CUT_OFF, True),
        (Reply("no", finish="content_filter"), Failure.REFUSED, False),
        (Reply(" \n"), Failure.EMPTY, True),
        (Reply(events=("{not json",)), Failure.MALFORMED, True),
        (Reply(events=("[1]",)), Failure.MALFORMED, True),
        (Reply(events=('{"error": {"message": "overloaded"}}',)), Failure.SERVER, True),
        (Reply("hi", headers=(("Content-Type", "text/html"),)), Failure.MALFORMED, True),
    ],
)
def test_failures_are_told_apart(ask, reply, failure, transient):
    result = ask(reply)
    assert (result.failure, result.failure.transient, bool(result.error)) == (failure, transient, True)
    assert DispatchResult.from_json(json.loads(json.dumps(result.to_json()))) == result


def test_retry_after_is_seconds_or_a_date(ask):
    def delay(value):
        return ask(Reply(status=429, headers=(("Retry-After", value),))).retry_after

    assert (delay("7"), delay("soon")) == (7, None)
    assert 50 < delay(formatdate(time.time() + 60, usegmt=True)) <= 60


def test_a_stopped_server_is_a_connection_failure(ask):
    with ModelServer() as stopped:
        pass
    assert ask("unused", {"base_url": stopped.url}).failure is Failure.CONNECTION


@pytest.mark.parametrize("stop", ["hang", "mute"])
def test_a_hang_ends_at_the_deadline(ask, server, stop):
    assert ask(Reply("slow", stop=stop), timeout=0.4).failure is Failure.TIMEOUT
    assert server.hung_up.wait(5)


def test_cancelling_hangs_up(ask, server):
    cancel = threading.Event()

    def reply(_):
        threading.Timer(0.2, cancel.set).start()
        return Reply("slow", stop="hang")

    with pytest.raises(Cancelled):
        ask(reply, cancel=cancel)
    assert server.hung_up.wait(5)


def test_an_echoed_key_is_struck(ask):
    assert ask(f"it is {KEY}.").text == "it is [key]."
    assert "wrong key [key]" in ask(Reply(f"wrong key {KEY}", status=401)).error


def test_a_placeholder_key_does_not_spoil_code(ask, monkeypatch):
    monkeypatch.setenv("LANE_KEY", "dummy")
    assert ask("dummy = 1").text == "dummy = 1"
    assert "dummy" not in ask(Reply("wrong key dummy", status=401)).error
