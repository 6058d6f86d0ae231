import json

import pytest

from mini_ork.dispatch.providers import Failure, Message, Tool, Usage, dispatch
from support.lanes import lane, request_in
from support.model_server import ModelServer, Reply

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "read", "arguments": '{"path": "a"}'}
USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 300, "cache_write_tokens": 200},
    "output_tokens": 90,
    "output_tokens_details": {"reasoning_tokens": 80},
}


def said(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **more}


def done(*items):
    return [{"type": "response.output_item.done", "item": item} for item in items]


def ending(status="completed", **more):
    return {"type": f"response.{status}", "response": {"model": "m-1", "status": status, "usage": USAGE, **more}}


@pytest.fixture
def ask(tmp_path):
    with ModelServer() as server:

        def ask(*events, entry=(), **fields):
            server.replies = [Reply(events=tuple(map(json.dumps, events)))]
            spec = lane(tmp_path, kind="openai-responses", base_url=f"{server.url}/responses", model="m", **dict(entry))
            result = dispatch(request_in(tmp_path, **fields), spec)
            assert server.requests[-1].path == "/v1/responses"
            return result, server.requests[-1].body

        yield ask


def test_a_request_holds_everything_and_asks_the_server_to_keep_nothing(ask):
    entry = {"max_tokens": 500, "params": {"text": {"verbosity": "low"}}}
    shape, tool = {"type": "object"}, Tool("read", "Read.", {"type": "object"})
    fields = {"system": "Be brief.", "schema": shape, "toolset": (tool,), "must_answer": True}
    result, body = ask(*done(REASONING, said("{}")), ending(), entry=entry, **fields)
    assert (result.failure, result.text, result.model, result.usage) == (None, "{}", "m-1", Usage(500, 90, 300, 200))
    assert body == {
        "model": "m",
        "instructions": "Be brief.",
        "input": [{"role": "user", "content": "the prompt"}],
        "tools": [{"type": "function", "name": "read", "description": "Read.", "parameters": shape, "strict": False}],
        "tool_choice": "none",
        "text": {
            "verbosity": "low",
            "format": {"type": "json_schema", "name": "reply", "schema": shape, "strict": False},
        },
        "max_output_tokens": 500,
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "stream": True,
    }


def test_a_turn_goes_back_as_it_came_but_for_calls_that_were_cut(ask):
    items = [said("Looking.", phase="commentary"), REASONING, CALL]
    result, _ = ask(*done(*items), ending())
    turn = Message("assistant", result.text, result.tool_calls, native=result.native)

    def sent(message):
        return ask(ending(), messages=(message,))[1]["input"][1:]

    assert sent(turn) == items
    assert sent(turn._replace(tool_calls=(result.tool_calls[0]._replace(arguments="{}"),)))[2]["arguments"] == "{}"
    assert sent(turn._replace(tool_calls=())) == items[:1]
    plain = [{"role": "assistant", "content": "Looking."}, {key: CALL[key] for key in CALL.keys() - {"id"}}]
    assert sent(turn._replace(native='{"reasoning_content": "of another kind"}')) == plain


def test_reasoning_and_commentary_are_not_the_answer(ask):
    thought = {**REASONING, "content": [{"type": "reasoning_text", "text": "veto"}]}
    output = [thought, said("veto", phase="commentary"), said("approve", phase="final_answer")]
    assert ask(ending(output=output))[0].text == "approve"


@pytest.mark.parametrize(
    ("events", "failure", "words"),
    [
        (done(said("whole, but not ended")), Failure.CUT_OFF, "ended before"),
        ([ending("incomplete", incomplete_details={"reason": "max_output_tokens"})], Failure.LENGTH, "max_tokens"),
        ([*done(CALL), ending("incomplete", incomplete_details={"reason": "new"})], Failure.CUT_OFF, "new"),
        ([ending("failed", error={"code": "server_error", "message": "oops"})], Failure.SERVER, "oops"),
        ([ending("failed", error={"code": "rate_limit_exceeded", "message": "wait"})], Failure.RATE_LIMIT, "wait"),
        ([{"type": "error", "error": {"code": "context_length_exceeded", "message": "big"}}], Failure.OVERFLOW, "big"),
        ([{"type": "error", "code": "invalid_prompt", "message": "flagged"}], Failure.BAD_REQUEST, "flagged"),
        ([*done(said("", content=[{"type": "refusal", "refusal": "never"}])), ending()], Failure.REFUSED, "never"),
        ([*done(REASONING), ending()], Failure.EMPTY, "empty"),
        ([*done(said(3)), ending()], Failure.MALFORMED, ""),
    ],
)
def test_each_bad_ending_has_its_failure(ask, events, failure, words):
    result, _ = ask(*events)
    assert result.failure is failure
    assert words in result.error
