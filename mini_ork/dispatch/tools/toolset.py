"""The tools that a model can call: which ones a node gets, checking a call's arguments, and the file tools."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from mini_ork.config.text import normalise
from mini_ork.dispatch.providers import DispatchRequest, Tool, ToolCall
from mini_ork.dispatch.tools import display
from mini_ork.dispatch.tools.run_files import RunFiles, expanded
from mini_ork.dispatch.tools.workspace_files import (
    Decoded,
    EditError,
    Text,
    is_private,
    list_files,
    locate,
    write_files,
)
from mini_ork.errors import DiskFull, FolderLost, MiniOrkError
from mini_ork.folders import Folder
from mini_ork.vcs.status import is_ignored

Actions = Mapping[str, Callable[..., str]]
_NATIVE = {"glob": "list", "ls": "list", "grep": "search", "multiedit": "edit", "bash": "run"}
_READING = {"read", "list", "search"}
LARGEST_FILE = 16 * 1024 * 1024
_SEARCH_SECONDS = 30.0
_MOST_FILES = 4000  # More than any result has room to name.
RUNNING_TYPES = ("planner", "reviewer")  # They edit nothing, and run commands all the same.


def _tool(name: str, description: str, required: int, **keys: type) -> Tool:
    """The first `required` keys must be given."""
    types = {str: "string", int: "integer", bool: "boolean"}
    properties = {key: {"type": types[kind]} for key, kind in keys.items()}
    schema = {"type": "object", "properties": properties, "required": list(keys)[:required]}
    return Tool(name, description, schema)


_RUN = "Run bash in the project's root. Limits: `seconds` (300), output `chars` (4000)."
_TOOLS = (
    _tool(
        "read",
        "Read a file. With no range, a long one gives its outline.",
        1,
        path=str,
        start=int,
        lines=int,
    ),
    _tool("list", "List files in a folder or glob.", 0, glob=str),
    _tool("search", "Find a regex in files, with `context` lines around.", 1, pattern=str, glob=str, context=int),
    _tool("edit", "Replace exact text that occurs once, or `all`.", 3, path=str, old=str, new=str, all=bool),
    _tool("write", "Create or overwrite a file.", 2, path=str, content=str),
    _tool("run", _RUN, 1, command=str, seconds=int, chars=int),
)


class ToolError(MiniOrkError):
    """Its message is written for the model."""


def toolset_for(request: DispatchRequest) -> tuple[Tool, ...]:
    if request.tools is None:
        names = {tool.name for tool in _TOOLS} if request.edits else _READING
        names = names | {"run"} if request.node_type in RUNNING_TYPES else names
    else:
        names = {_NATIVE.get(name, name) for name in map(str.lower, request.tools)}
    if not (request.edits or request.outputs):
        names = names - {"edit", "write"}
    tools = (tool for tool in _TOOLS if tool.name in names)
    discarding = f"{_RUN} File changes are discarded after each call."
    return tuple(
        tool._replace(description=discarding) if tool.name == "run" and not request.edits else tool for tool in tools
    )


def perform(call: ToolCall, toolset: tuple[Tool, ...], actions: Actions) -> str:
    """Run a tool call and return its output. A mistake is told to the model, which may try again."""
    try:
        arguments = _arguments(call, toolset)
        return actions[call.name](**arguments)
    except (DiskFull, FolderLost):
        raise
    except MiniOrkError as error:
        return f"Error: {error.message}"
    except (OSError, ValueError, RecursionError) as error:
        return f"Error: {error}"


class FileReader:
    """The tools that list and search. They know only the files that `list_files` shows, and `run_files`."""

    def __init__(self, workspace: Path, home: Path, run_files: RunFiles | None = None) -> None:
        self._run_files = run_files
        self.root = workspace.resolve()
        self._home = home.resolve()
        self._names: dict[str, None] | None = None

    def refresh(self) -> None:
        """Forget the list of files, since some may have come or gone."""
        self._names = None

    def names(self) -> dict[str, None]:
        if self._names is None:
            self._names = dict.fromkeys(name for name in list_files(self.root) if not self.in_home(name))
        return self._names

    def in_home(self, name: str) -> bool:
        """Whether the file belongs to a mini-ork home that lies inside the workspace."""
        return self._home.is_relative_to(self.root) and (self.root / name).is_relative_to(self._home)

    def name_of(self, path: str) -> str:
        return locate(self.root, path).relative_to(self.root).as_posix()

    def content(self, path: str) -> bytes:
        if (content := self.run_file(path)) is not None:
            return content
        if self._in_run_dir(path):
            raise ToolError(f"{path} does not exist, or is not one of the run's files that your task names.")
        if (name := self.name_of(path)) not in self.names():
            raise ToolError(f"{path} does not exist, or is ignored by git or holds secrets.")
        return self._bytes(name)

    def run_file(self, path: str) -> bytes | None:
        """A file of the run directory. A bare name means one only where the project has no such file."""
        if not self._run_files:
            return None
        if name := self._run_files.name_of(path):
            return self._run_files.read(name)
        name = os.path.normpath(path)
        return None if name.startswith(("/", "..")) or os.path.lexists(self.root / name) else self._run_files.read(name)

    def list(self, glob: str = "") -> str:
        return display.show_names(self._matching(glob))

    def search(self, pattern: str, glob: str = "", context: int | None = None) -> str:
        """Uses `regex`, because `re` cannot be stopped once a pattern backtracks without end."""
        import regex

        try:
            compiled = regex.compile(pattern)
        except regex.error as error:
            raise ToolError(f"that is not a regular expression: {error}") from error
        end = time.monotonic() + _SEARCH_SECONDS
        files = []
        for name, lines in self._texts(glob):
            found = [
                at for at, line in enumerate(lines) if compiled.search(line, timeout=max(0.0, end - time.monotonic()))
            ]
            if found:
                files.append(display.FileMatches(name, lines, found))
            if len(files) > _MOST_FILES:
                break
        return display.show_matches(files, context)

    def _in_run_dir(self, path: str) -> bool:
        return bool(self._run_files and self._run_files.name_of(path))

    def _bytes(self, name: str) -> bytes:
        if (file := self.root / name).stat().st_size > LARGEST_FILE:
            raise ToolError(f"{name} is larger than {LARGEST_FILE >> 20} MiB.")
        return file.read_bytes()

    def _texts(self, glob: str) -> Iterator[tuple[str, Sequence[str]]]:
        for name in self._matching(glob):
            with suppress(ToolError, EditError, OSError):
                yield name, _text_lines(self._bytes(name), name)

    def _matching(self, glob: str) -> tuple[str, ...]:
        from pathspec import GitIgnoreSpec

        if self._run_files and self._in_run_dir(glob):
            return tuple(self._run_files.matching(glob))
        glob = os.path.normpath(glob).removeprefix(str(self.root)).lstrip("/")
        wanted = GitIgnoreSpec.from_lines(["*"] if glob in ("", ".") else _alternatives(glob))
        return tuple(name for name in self.names() if wanted.match_file(name) or f"{name}/".startswith(f"{glob}/"))


class FileEditor:
    """The tools that read, write and edit one file: a file of the workspace, or one of the node's own outputs."""

    def __init__(self, reader: FileReader, request: DispatchRequest) -> None:
        self._reader = reader
        self._request = request
        self._run_dir = Folder(request.run_dir)

    def read(self, path: str, start: int | None = None, lines: int | None = None) -> str:
        text = _text_lines(self._load(path), path)
        if start is None and lines is None and self._reader.run_file(path) is not None:
            lines = len(text)  # The task asks for it to be read, so an outline would only cost a turn.
        return display.show_file(path, text, start, lines)

    def write(self, path: str, content: str) -> str:
        before = (
            self._load(path) if not self._output(path) and self._reader.name_of(path) in self._reader.names() else b""
        )
        self._save(path, _restyled(before, content, path))
        return f"Wrote {path}."

    def edit(self, path: str, old: str, new: str, all: bool = False) -> str:
        if not self._output(path) and self._reader.run_file(path) is not None:
            raise ToolError(f"{path} is not one of your outputs, so you may only read it.")
        content = self._load(path)
        decoded = Decoded(content, path)
        old_bytes, new_bytes = decoded.encode(old), decoded.encode(new)
        # The model is shown no carriage returns, so it quotes none.
        if b"\r\n" in content and (b"\n" not in old_bytes or _crlf(old_bytes) in content):
            old_bytes, new_bytes = _crlf(old_bytes), _crlf(new_bytes)
        if not old or not (count := content.count(old_bytes)):
            nearest = display.show_nearest(_text_lines(content, path), old.splitlines())
            raise ToolError(f"`old` is not in {path}. Copy it exactly, without line numbers.{nearest}")
        places = (found.start() for found in re.finditer(re.escape(old_bytes), content))
        starts = [content.count(b"\n", 0, place) for place in islice(places, 10)]
        if count > 1 and not all:
            where = f"{count} times in {path} (lines {', '.join(str(start + 1) for start in starts)})"
            raise ToolError(f"`old` occurs {where}. Include more of the text around it, or set `all`.")
        if not decoded.is_utf8 and _may_split_a_character(content, old_bytes):
            raise ToolError(f"`old` may start inside a character of {path}. Include the text before it.")
        edited = content.replace(old_bytes, new_bytes)
        lines = _text_lines(edited, path)
        self._save(path, edited)
        if count > 1:
            return f"Edited {path} in {count} places."
        return f"Edited {path}:\n{display.show_change(lines, starts[0], len(new.splitlines()))}"

    def _output(self, path: str) -> str | None:
        """Its name in the run directory. A bare name means the output only where it cannot mean the project's file."""
        request = self._request
        path = expanded(path, request.run_dir)
        if not Path(path).is_absolute() and (request.edits or os.path.lexists(self._reader.root / path)):
            return None
        file = Path(os.path.normpath(request.run_dir / path))
        return file.relative_to(request.run_dir).as_posix() if any(map(file.is_relative_to, request.outputs)) else None

    def _load(self, path: str) -> bytes:
        if not (output := self._output(path)):
            return self._reader.content(path)
        if (content := self._run_dir.read(output)) is None:
            raise ToolError(f"{path} has not been written yet.")
        return content

    def _save(self, path: str, content: bytes) -> None:
        if output := self._output(path):
            self._run_dir.write(output, content)
        elif self._request.edits:
            write_files(self._reader.root, {self._writable(path): content})
        else:
            outputs = ", ".join(map(str, self._request.outputs))
            raise ToolError(f"you may not change the project. You may write only {outputs}.")

    def _writable(self, path: str) -> str:
        reader = self._reader
        path = expanded(path, self._request.run_dir)
        if (name := reader.name_of(path)) not in reader.names():
            if is_private(name) or is_ignored(reader.root, name):
                raise ToolError(f"{path} is ignored by git or holds secrets, so it cannot be part of the work.")
            reader.names()[name] = None
        return name


def _alternatives(glob: str) -> list[str]:
    """Models write `*.{js,ts}` as a shell would take it."""
    import bracex

    try:
        return [glob, *bracex.expand(glob, keep_escapes=True)]
    except bracex.ExpansionLimitException as error:
        raise ToolError("that glob has too many alternatives.") from error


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


def _text_lines(content: bytes, name: str) -> list[str]:
    text = normalise(Decoded(content, name).text)
    return text.removesuffix("\n").split("\n") if text else []


def _may_split_a_character(content: bytes, old: bytes) -> bool:
    """In Shift-JIS, Big5 and GB18030, the second byte of a character can be an ASCII letter, digit or sign."""
    return bool(re.match(rb"[0-9@-~]", old) and re.search(rb"[\x80-\xff]" + re.escape(old), content))


def _crlf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _restyled(before: bytes, content: str, name: str) -> bytes:
    """With the line ends, byte order mark and encoding that the file had."""
    if not (before and content):
        return Decoded(b"", name).encode(content)
    text = Text(before, name)
    text.rewrite(content.replace("\r\n", "\n").removesuffix("\n").split("\n"))
    return text.content()
