"""Which tools there are, which a node gets, and how a model's call reaches one."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from mini_ork.dispatch.calls import DispatchRequest, Tool, ToolCall
from mini_ork.errors import DiskFull, FolderLost, MiniOrkError

OUTPUT_CHARACTERS = 24_000
Actions = Mapping[str, Callable[..., str]]


def _tool(name: str, description: str, required: int, **keys: type) -> Tool:
    """The first `required` keys must be given."""
    types = {str: "string", int: "integer", bool: "boolean"}
    properties = {key: {"type": types[kind]} for key, kind in keys.items()}
    schema = {"type": "object", "properties": properties, "required": list(keys)[:required]}
    return Tool(name, description, schema)


_TOOLS = (
    _tool("read", "Read a file, from line `start` (1) for at most `lines` lines.", 1, path=str, start=int, lines=int),
    _tool("list", "List files: all, or those in a folder or matching a glob such as src/**/*.py.", 0, glob=str),
    _tool("search", "Find lines by regular expression, in all files or those of `glob`.", 1, pattern=str, glob=str),
    _tool(
        "edit",
        "Replace the exact text `old` with `new`. It must occur once, unless `all`.",
        3,
        path=str,
        old=str,
        new=str,
        all=bool,
    ),
    _tool("write", "Create a file, or replace all of its content.", 2, path=str, content=str),
    _tool("run", "Run a bash command in the project's root, for at most `seconds` (300).", 1, command=str, seconds=int),
)
_NATIVE = {"glob": "list", "ls": "list", "grep": "search", "multiedit": "edit", "bash": "run"}
_READING = {"read", "list", "search"}


class ToolError(MiniOrkError):
    """Its message is written for the model."""


def toolset_for(request: DispatchRequest) -> tuple[Tool, ...]:
    if request.tools is None:
        names = {tool.name for tool in _TOOLS} if request.edits else _READING
    else:
        names = {_NATIVE.get(name, name) for name in map(str.lower, request.tools)}
    if not (request.edits or request.outputs):
        names = names - {"edit", "write"}
    return tuple(tool for tool in _TOOLS if tool.name in names)


def perform(call: ToolCall, toolset: tuple[Tool, ...], actions: Actions) -> str:
    """What the tool says. A mistake is told to the model, which may try again."""
    try:
        arguments = _arguments(call, toolset)
        return actions[call.name](**arguments)
    except (DiskFull, FolderLost):
        raise
    except MiniOrkError as error:
        return f"Error: {error.message}"
    except (OSError, ValueError, RecursionError) as error:
        return f"Error: {error}"


def clipped(text: str, room: int = OUTPUT_CHARACTERS) -> str:
    """Both ends are kept: a command's first error and its summary."""
    if len(text) <= room:
        return text
    return f"{text[: room // 2]}\n[... {len(text) - room:,} characters left out ...]\n{text[-(room // 2) :]}"


def _arguments(call: ToolCall, toolset: tuple[Tool, ...]) -> dict[str, Any]:
    import jsonschema_rs

    if not (tool := next((each for each in toolset if each.name == call.name), None)):
        raise ToolError(f"you have no tool named {call.name!r}. Yours are: {', '.join(each.name for each in toolset)}.")
    try:
        given = json.loads(call.arguments or "{}")
        given = {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given
        jsonschema_rs.validate({**tool.parameters, "additionalProperties": False}, given)
    except ValueError as error:
        problem = str(error).partition("\n")[0][:300]
        raise ToolError(f"bad arguments: {problem}. {tool.name} takes {json.dumps(tool.parameters)}") from error
    return dict(given)
