"""What real servers send besides the plain form of their API."""

import json

import pytest

from mini_ork.dispatch.backends.reply_text import without_reasoning, written_calls
from mini_ork.dispatch.providers import DispatchResult, Failure, Message, Tool, Usage, dispatch
from mini_ork.runtime.llm.history import History
from support.lanes import lane, request_in
from support.model_server import ModelServer, Reply, call

TOOLS = (
    Tool("read", "Read.", {"type": "object", "properties": {"path": {"type": "string"}, "n": {"type": "integer"}}}),
)
READ = '{"name": "read", "arguments": {"path": "7", "n": 2}}'
both_kinds = pytest.mark.parametrize("kind", ["openai-chat", "anthropic"])


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def ask(tmp_path, server):
    def ask(*replies, kind="openai-chat", model="m", **fields):
        server.replies, server.requests = list(replies), []
        return dispatch(request_in(tmp_path, **fields), lane(tmp_path, kind=kind, base_url=server.url, model=model))

    return ask


def stream(*deltas, finish="stop", **last):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Reply(events=tuple(map(json.dumps, [*chunks, {"choices": [{"finish_reason": finish}], **last}])))


def piece(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def after(result):
    """The conversation after this reply, as a resume reads it from the journal."""
    history = History("", "the prompt", None)
    history.add_reply(DispatchResult.from_json(json.loads(json.dumps(result.to_json()))))
    history.messages += [Message("tool", "output", call_id=each.id) for each in result.tool_calls]
    return history


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\nno\n</think>\n\nyes", "yes"),
        ("no, no</think>yes", "yes"),
        ("<think>no", ""),
        ("yes\n<THINKING>no", "yes\n"),
        ("<think>a</think>yes<think>b</think>!", "yes!"),
        ("<think>it ends at `</think>`, so no</think>yes", "yes"),
        ("try\n```\nno\n</think>\n```\nyes\n```", "```\nyes\n```"),
        ("[THINK]no[/THINK]yes", "yes"),
        ("<reasoning>no</reasoning>yes", "yes"),
        ("<|channel>thought\nno<channel|>yes", "yes"),
        ("<|channel|>analysis<|message|>no<|end|><|start|>assistant<|channel|>final<|message|>yes<|return|>", "yes"),
        ("<|channel|>analysis<|message|>no", ""),
        ("analysisNo.assistantfinalyes", "yes"),
    ],
)
def test_reasoning_is_not_the_answer(text, answer):
    assert without_reasoning(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "a.txt\n```\n<think>\nkept\n</think>\n```\n",
        '{"verdict": "request_changes", "findings": ["a lone </think> is lost", "<think> too"]}',
        "Strip `</think>`, and the <think> tag with its </think> end.",
        "It drops <think>, and /<think>/ matches it.",
        "-    end = '</think>'\n",
        "<review>\n<reasoning>sound</reasoning>\n</review>",
    ],
)
def test_an_answer_may_speak_of_the_marks(text):
    assert without_reasoning(text) == text


@both_kinds
def test_a_reply_of_reasoning_alone_is_empty_and_calls_nothing(ask, kind):
    result = ask(f"<think><tool_call>{READ}</tool_call>", kind=kind, toolset=TOOLS)
    assert (result.failure, result.text, result.tool_calls) == (Failure.EMPTY, "", ())


@pytest.mark.parametrize(
    "text",
    [
        READ,
        f"Let me look.\n```json\n[{READ}]\n```",
        f"<tool_call>\n{READ}\n</tool_call> There.",
        f"<|python_tag|>{READ.replace('arguments', 'parameters')}",
        '[TOOL_CALLS]read[ARGS]{"path": "7", "n": 2}',
        "<function=read>\n<parameter=path>\n7\n</parameter>\n<parameter=n>\n2\n</parameter>\n</function>",
        '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "7", "n": 2}<|call|>',
    ],
)
def test_a_call_written_as_text_is_a_call(text):
    _, [found] = written_calls(without_reasoning(text), TOOLS)
    assert (found.name, json.loads(found.arguments)) == ("read", {"path": "7", "n": 2})


@pytest.mark.parametrize("text", [f"I sent\n{READ}\nand it worked.", READ.replace("read", "fly"), '{"name": "read"}'])
def test_other_json_is_no_call(text):
    assert written_calls(text, TOOLS) == (text, ())


def test_a_broken_call_in_text_is_no_answer(ask):
    result = ask('<tool_call>{"name": "read", "argu', toolset=TOOLS)
    assert (result.failure, "`tools: false`" in result.error) == (Failure.BAD_GENERATION, True)
    assert ask("The parser misses <tool_call> tags.", toolset=TOOLS).failure is None


@both_kinds
def test_a_written_call_goes_back_as_a_call(ask, server, kind):
    result = ask(READ, kind=kind, toolset=TOOLS)
    ask("ok", kind=kind, toolset=TOOLS, messages=tuple(after(result).messages))
    turn = json.dumps(server.requests[0].body["messages"][1])
    assert (turn.count(result.tool_calls[0].id), turn.count("read")) == (1, 1)


@pytest.mark.parametrize(
    "deltas",
    [
        [piece('{"n":', "read", index=0, id="a"), piece("1}", index=0), piece('{"n":2}', "read", index=0, id="b")],
        [piece('{"n":1}', "read", index=0), piece('{"n":2}', "read", index=0)],
        [piece('{"n":', "read", id="a"), piece("1}"), piece({"n": 2}, "read", id="a")],
        [piece('{"n":', "read", index=0), piece('{"n":2}', "read", index=1), piece("1}", "read", index=0)],
    ],
)
def test_calls_are_told_apart_whatever_their_index(ask, deltas):
    calls = ask(stream(*deltas), toolset=TOOLS).tool_calls
    assert [(each.name, json.loads(each.arguments)) for each in calls] == [("read", {"n": 1}), ("read", {"n": 2})]
    assert calls[0].id != calls[1].id


def test_unknown_fields_go_back_even_after_shrinking(ask, server):
    detail, signed = {"type": "reasoning.text", "index": 0}, {"google": {"thought_signature": "sig"}}
    reply = stream(
        {"role": "assistant", "reasoning_content": "ha", "reasoning_details": [detail | {"text": "ha"}]},
        {"reasoning_content": "ha", "reasoning_details": [detail | {"text": "ha"}], "refusal": None},
        {"reasoning_details": [detail | {"signature": "s"}, {"type": "reasoning.encrypted", "data": "x"}]},
        piece(json.dumps({"path": "p" * 3000}), "read", index=0, id="a", extra_content=signed),
    )
    history = after(ask(reply, toolset=TOOLS))
    history.add_reply(DispatchResult("later"))
    assert history.overflowed()
    ask("ok", toolset=TOOLS, messages=tuple(history.messages))
    assert server.requests[0].body["messages"][1] == {
        "role": "assistant",
        "content": "",
        "reasoning_content": "haha",
        "reasoning_details": [
            detail | {"text": "haha", "signature": "s"},
            {"type": "reasoning.encrypted", "data": "x"},
        ],
        "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}, "extra_content": signed}
        ],
    }


def test_content_in_parts(ask, server):
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    parts = [thought("n")], [thought("o"), {"type": "text", "text": "y"}], "es"
    result = ask(stream(*({"content": each} for each in parts)))
    assert result.text == "yes"
    ask("ok", messages=(*after(result).messages, Message("user", "more")))
    assert server.requests[0].body["messages"][1]["content"] == [thought("no"), {"type": "text", "text": "yes"}]


def test_a_server_that_refuses_its_own_fields_gets_none(ask, server):
    messages = tuple(after(ask(stream({"reasoning": "hm"}, piece("{}", "read")))).messages)
    assert (
        ask(Reply("messages.1: property 'reasoning' is unsupported", status=400), "ok", messages=messages).text == "ok"
    )
    assert ["reasoning" in each.body["messages"][1] for each in server.requests] == [True, False]


def test_thinking_that_an_older_journal_holds_goes_back(ask, server):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
    stored = ask(call("read"), kind="anthropic").to_json()
    del stored["native"]
    result = DispatchResult.from_json(stored | {"thinking": json.dumps([thought])})
    ask("ok", kind="anthropic", messages=tuple(after(result).messages))
    first, second = server.requests[0].body["messages"][1]["content"]
    assert (first, second["type"]) == (thought, "tool_use")


@pytest.mark.parametrize(
    ("ending", "failure"),
    [("eos", None), ("STOP", None), ("insufficient_system_resource", Failure.SERVER), ("abort", Failure.CUT_OFF)],
)
def test_only_a_known_good_ending_is_a_whole_reply(ask, ending, failure):
    result = ask(Reply("text", finish=ending))
    assert (result.failure, ending in result.error) == (failure, bool(failure))


@pytest.mark.parametrize(
    ("status", "message", "failure"),
    [
        (429, "insufficient_quota", Failure.QUOTA),
        (402, "Pay up", Failure.QUOTA),
        (400, "Your credit balance is too low", Failure.QUOTA),
        (429, "You exceeded your current quota. Please retry in 3.5s. RESOURCE_EXHAUSTED", Failure.RATE_LIMIT),
        (413, "Request too large on tokens per minute (TPM), see /settings/billing", Failure.RATE_LIMIT),
        (413, "Too large", Failure.OVERFLOW),
        (400, "This model's maximum prompt length is 131072", Failure.OVERFLOW),
        (400, "tool_use_failed: it wrote about the context window", Failure.BAD_GENERATION),
        (500, "tools param requires --jinja flag", Failure.UNSUPPORTED),
        (400, "Function tools are not supported here. Use /v1/responses", Failure.UNSUPPORTED),
        (400, "A tool message must follow a tool call", Failure.BAD_REQUEST),
    ],
)
def test_refusals_are_told_apart_and_quoted(ask, status, message, failure):
    result = ask(Reply(message, status=status), toolset=TOOLS)
    assert (result.failure, message in result.error) == (failure, True)


def test_a_schema_is_not_sent_with_tools_and_is_dropped_if_refused(ask, server):
    refusal = Reply("This response_format type is unavailable now", status=400)
    assert ask(refusal, "{}", toolset=TOOLS, must_answer=True, schema={"type": "object"}).text == "{}"
    assert [("response_format" in each.body, "tools" in each.body) for each in server.requests] == [
        (True, False),
        (False, True),
    ]


@both_kinds
@pytest.mark.parametrize(("counted", "cut"), [(2050, True), (4096, True), (5000, False), (100, False)])
def test_a_prompt_that_was_cut_in_silence_is_noticed(ask, kind, counted, cut):
    result = ask(Reply("hi", tokens=(counted, 5, 0)), kind=kind, messages=(Message("user", "some words " * 2500),))
    assert (result.failure is Failure.UNSUPPORTED, "OLLAMA_CONTEXT_LENGTH" in result.error) == (cut, cut)


@pytest.mark.parametrize(
    "counts",
    [
        {"completion_tokens": 70, "total_tokens": 80, "completion_tokens_details": {"reasoning_tokens": 30}},
        {"completion_tokens": 40, "total_tokens": 80, "completion_tokens_details": {"reasoning_tokens": 30}},
        {"completion_tokens": 40, "total_tokens": 80},
        {"completion_tokens": 10, "reasoning_tokens": 60},
    ],
)
def test_reasoning_is_counted_once(ask, counts):
    assert ask(stream({"content": "hi"}, usage={"prompt_tokens": 10, **counts})).usage == Usage(10, 70)


def test_a_gateways_own_bill_is_the_cost(ask):
    assert ask(stream({"content": "hi"}, usage={"prompt_tokens": 10, "cost": 0.25})).cost_usd == 0.25


@pytest.mark.parametrize(("model", "marks"), [("anthropic/claude-x", [False, True, False, True]), ("m", [False] * 4)])
def test_claude_behind_a_gateway_is_asked_to_cache(ask, server, model, marks):
    ask("ok", model=model, system="Rules.", toolset=TOOLS, messages=tuple(after(ask(call("read"))).messages))
    assert ["cache_control" in json.dumps(each) for each in server.requests[0].body["messages"]] == marks
