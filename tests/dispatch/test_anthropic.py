import json

import pytest

from mini_ork.dispatch.providers import Failure, Message, Tool, ToolCall, Usage, dispatch
from support.lanes import lane, request_in
from support.model_server import ModelServer, Reply

KEY = "test-key-0123456789"
TOOLS = (Tool("read", "Read.", {"type": "object"}),)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def ask(tmp_path, server, monkeypatch):
    monkeypatch.setenv("LANE_KEY", KEY)

    def ask(reply, kind="anthropic", **fields):
        server.replies = [reply]
        spec = lane(tmp_path, kind=kind, base_url=server.url, model="m", api_key_env="LANE_KEY")
        return dispatch(request_in(tmp_path, **fields), spec)

    return ask


def test_a_reply_comes_with_its_usage(ask, server):
    result = ask(Reply("hello", tokens=(100, 20, 60)), schema={"type": "object"})
    sent = server.requests[0]
    assert (result.text, result.failure, result.usage) == ("hello", None, Usage(40, 20, 60))
    assert (sent.path, sent.headers["x-api-key"], sent.headers["anthropic-version"]) == (
        "/v1/messages",
        KEY,
        "2023-06-01",
    )
    assert sent.body["output_config"] == {"format": {"type": "json_schema", "schema": {"type": "object"}}}


def test_thinking_goes_back_with_the_results_which_are_cached(ask, server):
    events = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm."}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "sig"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "a", "name": "read"}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    result = ask(Reply(events=tuple(map(json.dumps, events))), toolset=TOOLS)
    assert (result.failure, result.tool_calls) == (None, (ToolCall("a", "read", "{}"),))
    turns = (
        Message("assistant", "", result.tool_calls, native=result.native),
        Message("tool", "text", call_id="a"),
    )
    ask("ok", toolset=TOOLS, messages=turns)
    _, said, answered = (each["content"] for each in server.requests[1].body["messages"])
    assert said[0] == {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
    assert answered == [
        {"type": "tool_result", "tool_use_id": "a", "content": "text", "cache_control": {"type": "ephemeral"}}
    ]


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Reply(status=529), Failure.SERVER),
        (Reply("half", finish="length"), Failure.LENGTH),
        (Reply("no", finish="content_filter"), Failure.REFUSED),
        (Reply(" "), Failure.EMPTY),
        (Reply(events=("[1]",)), Failure.MALFORMED),
        (Reply(events=('{"type": "error", "error": {"type": "overloaded_error"}}',)), Failure.SERVER),
        (Reply(events=('{"type": "error", "error": {"type": "invalid_request_error"}}',)), Failure.BAD_REQUEST),
    ],
)
def test_failures_are_told_apart(ask, reply, failure):
    assert ask(reply).failure is failure


@pytest.mark.parametrize("kind", ["openai-chat", "anthropic"])
def test_a_key_follows_no_redirect(ask, kind):
    with ModelServer("hello") as elsewhere:
        result = ask(Reply(status=307, headers=(("Location", f"{elsewhere.url}/messages"),)), kind)
    assert (result.failure, elsewhere.requests) == (Failure.BAD_REQUEST, [])


@pytest.mark.parametrize(("kind", "name"), [("openai-chat", "OPENAI_API_KEY"), ("anthropic", "ANTHROPIC_API_KEY")])
def test_the_vendors_key_is_assumed_for_the_vendor_alone(tmp_path, server, monkeypatch, kind, name):
    monkeypatch.setenv(name, KEY)
    assert lane(tmp_path, kind=kind, model="m").api_key_env == name
    assert lane(tmp_path, kind=kind, model="m", base_url=server.url).api_key_env == ""
