"""What a model's text holds besides its answer: reasoning, and tool calls that its server did not recognise."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mini_ork.dispatch.providers import Tool, ToolCall
from mini_ork.json_text import json_objects

_ENDS = {  # The marks that open reasoning, each with the one that closes it.
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "seed:think", "mm:think", "thought", "reasoning")},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
}
_ONLY_AT_THE_START = ("<thought>", "<reasoning>")  # Further on, they are likelier a part of an answer in XML.
_FENCE = r"^[ ]*```"
_QUOTATION = r"""(?<![\w\\])"(?:\\.|[^"\\\n])*"|`[^`\n]+`|'[<\[][^'\s]+'"""
_MARKS = "|".join(map(re.escape, [*_ENDS, *_ENDS.values()]))
_TOKEN = re.compile(f"(?P<fence>{_FENCE})|{_QUOTATION}|(?P<mark>(?ai:{_MARKS}))", re.MULTILINE)
_MID_SENTENCE = re.compile(r"(?<=[\w,] )|(?<=[(/=^|])")
_CHANNEL = re.compile(
    r"<\|channel\|>(.{1,200}?)<\|message\|>(.*?)(?=<\|(?:end|return|call|start|channel)\|>|\Z)", re.DOTALL
)

_NAME = r"""(?:=| name=)["']?([\w.-]+)["']?[^<>]{0,40}>"""
_TAGGED_CALL = re.compile(rf"<(?:function|invoke){_NAME}(.*?)(?:</(?:function|invoke)>|\Z)", re.DOTALL)
_TAGGED_ARGUMENT = re.compile(rf"<parameter{_NAME}\n?(.*?)\n?(?:</parameter>|\Z)", re.DOTALL)
_PREFIXED_CALL = re.compile(r"\[TOOL_CALLS\]([\w.-]+)(?:\[ARGS\])?(\{.*?)(?=\[TOOL_CALLS\]|\Z)", re.DOTALL)
_CALL_MARK = re.compile(
    r"<(?:\w+:)?tool_call>|<function_calls>|<function=|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>"
    r"|<\Wtool.calls(?:.section)?.begin\W>"
)
_CALL_IN_JSON = re.compile(r'^(?:```\w*\n)?(?:\[\s{0,20})?\{\s*"(?:name|type|function|id)"', re.MULTILINE)


def without_reasoning(text: str) -> str:
    """The answer alone. A mark in code or in quotes is ordinary text, as when the task is about such marks.

    Reasoning that is never closed runs to the end. A closing mark with no opening one ends reasoning that the server's
    prompt template opened.
    """
    text = _final_channel(text)
    fences = len(re.findall(_FENCE, text, re.MULTILINE))
    start = len(text) - len(text.lstrip())
    kept: list[str] = []
    kept_from, position, in_fence = 0, 0, False
    ordinary: set[str] = set()  # Closing marks whose opening one was ordinary text.
    while token := _TOKEN.search(text, position):
        position, mark = token.end(), (token["mark"] or "").lower()
        if token["fence"]:
            in_fence, fences = not in_fence, fences - 1
        # A fence that reasoning left open quotes nothing: the fences after it pair up with each other.
        if not mark or mark in ordinary or (in_fence and fences % 2):
            continue
        before = text[token.start() - 1] if token.start() > start else "\n"
        if mark not in _ENDS:
            if not (before == " " and re.match(r" \w", text[position : position + 2])):
                kept, kept_from, in_fence = [], position, False
        elif token.start() > start and (mark in _ONLY_AT_THE_START or _MID_SENTENCE.match(text, token.start())):
            ordinary.add(_ENDS[mark])
        else:
            end = re.compile(re.escape(_ENDS[mark]), re.IGNORECASE).search(text, position)
            kept.append(text[kept_from : token.start()])
            position = kept_from = end.end() if end else len(text)
            fences -= len(re.findall(_FENCE, text[token.end() : position], re.MULTILINE))
    return "".join([*kept, text[kept_from:]]).lstrip() if kept_from else text


def written_calls(text: str, tools: Sequence[Tool]) -> tuple[str, tuple[ToolCall, ...]]:
    """The text before the calls that a model wrote out, and those calls.

    A call in plain JSON counts only at the end of a reply, so that an answer may quote one.
    """
    start = marked = _call_mark(text)
    if not start and text.rstrip("` \n").endswith(("}", "]")):
        start = _CALL_IN_JSON.search(text)
    if not start:
        return text, ()
    known = {tool.name: tool for tool in tools}
    found = list(_calls_in(text[start.start() :], known))
    if not found or (not marked and any(name not in known for name, _ in found)):
        return text, ()
    calls = (ToolCall(new_call_id(), name, as_json(arguments)) for name, arguments in found)
    return text[: start.start()].rstrip(), tuple(calls)


def has_call_mark(text: str) -> bool:
    """Whether the model set out to write a tool call."""
    return _call_mark(text) is not None


def new_call_id() -> str:
    """Nine letters and digits, the only form that Mistral's templates take."""
    return os.urandom(5).hex()[:9]


def as_json(arguments: Any) -> str:
    """A call's arguments, which servers give as JSON text or as an object."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _final_channel(text: str) -> str:
    """Read the Harmony format of gpt-oss, where the server passed it on with or without its special tokens."""
    if text.startswith("analysis") and "assistantfinal" in text:
        return text.partition("assistantfinal")[2]
    if not re.search(r"(?:\A\s*|<\|start\|>assistant|<\|end\|>)<\|channel\|>", text):
        return text
    if re.search(_FENCE, text.partition("<|channel|>")[0], re.MULTILINE) and text.rstrip().endswith("```"):
        return text
    parts = []
    for header, body in _CHANNEL.findall(text):
        if tool := re.search(r"to=functions\.([\w.-]+)", header):
            parts.append(f"<function={tool[1]}>{body}</function>")
        elif header.startswith("final"):
            parts.append(body)
    return "".join(parts)


def _call_mark(text: str) -> re.Match[str] | None:
    mark = _CALL_MARK.search(text)
    if not mark or text.count("`", 0, mark.start()) % 2 or _MID_SENTENCE.match(text, mark.start()):
        return None
    return None if text.lstrip().startswith("{") else mark


def _calls_in(text: str, known: Mapping[str, Tool]) -> Iterator[tuple[str, Any]]:
    if tagged := _TAGGED_CALL.findall(text) or _PREFIXED_CALL.findall(text):
        for name, body in tagged:
            schemas = known[name].parameters.get("properties", {}) if name in known else {}
            arguments = {key: _typed(value, schemas.get(key, {})) for key, value in _TAGGED_ARGUMENT.findall(body)}
            yield name, arguments or body.strip() or {}
        return
    for found in json_objects(text):
        call = found["function"] if isinstance(found.get("function"), dict) else found
        keys = call.keys() - {"type", "id"}
        if keys in ({"name", "arguments"}, {"name", "parameters"}):
            yield str(call["name"]), call.get("arguments", call.get("parameters"))


def _typed(value: str, schema: Mapping[str, Any]) -> Any:
    """In tags every value is text, so the tool's schema says which ones are JSON."""
    if schema.get("type", "string") != "string":
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
