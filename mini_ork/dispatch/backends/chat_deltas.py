"""Putting an assistant message together from the deltas of a Chat Completions stream, unknown fields included."""

from collections.abc import Mapping
from typing import Any

from mini_ork.dispatch.backends.http import arguments_of
from mini_ork.dispatch.backends.reply_text import as_json, new_call_id

Fields = dict[str, Any]
_OF_THE_STREAM = ("role", "content", "tool_calls", "function_call", "index", "channel", "token_id", "token_ids")
_LABELS = ("type", "id", "name", "format")  # Sent whole, and by some servers in every delta.
_PROSE = ("text", "summary", "thinking", "reasoning", "reasoning_content", "reasoning_text", "refusal", "arguments")


class StreamedMessage:
    def __init__(self) -> None:
        self._fields: Fields = {}
        self._parts: list[Any] = []
        self._in_parts = False  # The server sends content as a list of parts.
        self._calls: list[Fields] = []
        self._by_index: dict[object, Fields] = {}
        self._by_id: dict[tuple[object, object], Fields] = {}

    def add(self, delta: Mapping[str, Any]) -> None:
        _merge(self._fields, {key: value for key, value in delta.items() if key not in _OF_THE_STREAM})
        content = delta.get("content") or []
        if content and delta.get("channel") == "analysis":
            _merge(self._fields, {"reasoning": content})
        elif isinstance(content, str):
            _extend(self._parts, [{"type": "text", "text": content}])
        elif content:
            self._in_parts = True
            _extend(self._parts, [{**part} for part in (content if isinstance(content, list) else [content])])
        for piece in delta.get("tool_calls") or ():
            self._add_call(piece)
        if delta.get("function_call") and not delta.get("tool_calls"):
            self._add_call({"function": delta["function_call"]})

    def text(self, *types: str) -> str:
        """What the parts of these types say."""
        parts = (part for part in _whole(self._parts) if part.get("type", "text") in types and not part.get("thought"))
        return "".join(str(part.get("text") or part.get("refusal") or "") for part in parts)

    def whole(self) -> Fields:
        """The message so far, as the server would have sent it without a stream."""
        content = _whole(self._parts) if self._in_parts else self.text("text")
        calls, seen = _whole(self._calls), set()
        for call in calls:
            if not isinstance(call.get("id"), str) or call["id"] in seen or not call["id"]:
                call["id"] = new_call_id()
            seen.add(call["id"])
        return {"content": content, **_whole(self._fields), **({"tool_calls": calls} if calls else {})}

    def _add_call(self, piece: Mapping[str, Any]) -> None:
        """An index does not tell calls apart: some servers give none, and some give every call the same one."""
        index, id, function = piece.get("index"), piece.get("id"), dict(piece.get("function") or {})
        function["arguments"] = as_json(function.get("arguments") or "")
        call = self._by_id.get((index, id)) or self._by_index.get(index)
        if call is None or _begins_another(call, id, function):
            call = {}
            self._calls.append(call)
        self._by_index[index] = self._by_index[None] = call
        if id:
            self._by_id[index, id] = call
        _merge(call, {**piece, "index": None, "function": function})


class _Text(list[str]):
    """A string that is still arriving. Joining it only once keeps a long stream linear."""


def _begins_another(call: Fields, id: object, function: Fields) -> bool:
    name = call["function"].get("name")
    if not (name and function.get("name")):
        return False
    if name != function["name"] or (id and call.get("id") and id != call["id"]):
        return True
    return function["arguments"].startswith("{") and bool(arguments_of(_whole(call["function"]["arguments"])))


def _merge(into: Fields, delta: Mapping[str, Any]) -> None:
    for key, value in delta.items():
        if key in _LABELS:
            if value:
                into.setdefault(key, value)
        elif isinstance(value, str):
            pieces = into.setdefault(key, _Text())
            if key in _PROSE or pieces != [value]:
                pieces.append(value)
        elif isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        elif isinstance(value, list):
            _extend(into.setdefault(key, []), value)
        elif value is not None:
            into[key] = value


def _extend(items: list[Any], more: list[Any]) -> None:
    for item in more:
        if not isinstance(item, dict):
            items.append(item)
            continue
        if not (items and _continues(items[-1], item)):
            items.append({})
        _merge(items[-1], item)


def _continues(last: Any, item: Fields) -> bool:
    """A block of text or reasoning comes in fragments, its signature last. It is valid only when they are joined."""
    if not isinstance(last, dict) or not item.keys() & {*_PROSE, "signature"}:
        return False
    if any(last.get(key) != item.get(key) for key in ("type", "index", "thought")):
        return False
    if last.get("id") and item.get("id") and last["id"] != item["id"]:
        return False
    return item.get("index") is not None or not any(last.get("signature", ()))


def _whole(value: Any) -> Any:
    if isinstance(value, _Text):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in list(value.items())}
    return [_whole(each) for each in value] if isinstance(value, list) else value
