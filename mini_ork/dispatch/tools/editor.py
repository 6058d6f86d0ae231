"""The tools that take one file: a file of the workspace, or one of the node's own outputs."""

import os
import re
from pathlib import Path

from mini_ork.dispatch.calls import DispatchRequest
from mini_ork.dispatch.edit_text import Decoded, Text
from mini_ork.dispatch.files import is_private, write_files
from mini_ork.dispatch.tools.catalog import ToolError
from mini_ork.dispatch.tools.view import View, numbered
from mini_ork.state.folder import Folder
from mini_ork.vcs.git import git


class Editor:
    def __init__(self, view: View, request: DispatchRequest) -> None:
        self._view = view
        self._request = request
        self._run_dir = Folder(request.run_dir)

    def read(self, path: str, start: int = 1, lines: int | None = None) -> str:
        return numbered(self._load(path), path, start, lines)

    def write(self, path: str, content: str) -> str:
        before = self._load(path) if not self._output(path) and self._view.name_of(path) in self._view.names() else b""
        self._save(path, _restyled(before, content, path))
        return f"Wrote {path}."

    def edit(self, path: str, old: str, new: str, all: bool = False) -> str:
        content = self._load(path)
        decoded = Decoded(content, path)
        old_bytes, new_bytes = decoded.encode(old), decoded.encode(new)
        # The model is shown no carriage returns, so it quotes none.
        if b"\r\n" in content and (b"\n" not in old_bytes or _crlf(old_bytes) in content):
            old_bytes, new_bytes = _crlf(old_bytes), _crlf(new_bytes)
        if not old or not (count := content.count(old_bytes)):
            raise ToolError(f"`old` is not in {path}. Copy it exactly, without line numbers.")
        if count > 1 and not all:
            raise ToolError(f"`old` occurs {count} times in {path}. Include more of the text around it, or set `all`.")
        if not decoded.is_utf8 and _may_split_a_character(content, old_bytes):
            raise ToolError(f"`old` may start inside a character of {path}. Include the text before it.")
        self._save(path, content.replace(old_bytes, new_bytes))
        return f"Edited {path}."

    def _output(self, path: str) -> str | None:
        """Its name in the run directory. A bare name means the output only where it cannot mean the project's file."""
        request = self._request
        if not Path(path).is_absolute() and (request.edits or os.path.lexists(self._view.root / path)):
            return None
        file = Path(os.path.normpath(request.run_dir / path))
        return file.relative_to(request.run_dir).as_posix() if any(map(file.is_relative_to, request.outputs)) else None

    def _load(self, path: str) -> bytes:
        if not (output := self._output(path)):
            return self._view.content(path)
        if (content := self._run_dir.read(output)) is None:
            raise ToolError(f"{path} has not been written yet.")
        return content

    def _save(self, path: str, content: bytes) -> None:
        if output := self._output(path):
            self._run_dir.write(output, content)
        elif self._request.edits:
            write_files(self._view.root, {self._writable(path): content})
        else:
            outputs = ", ".join(map(str, self._request.outputs))
            raise ToolError(f"you may not change the project. You may write only {outputs}.")

    def _writable(self, path: str) -> str:
        view = self._view
        if (name := view.name_of(path)) not in view.names():
            if is_private(name) or git(view.root, "check-ignore", "--stdin", "-z", stdin=f"./{name}\0", codes=(0, 1)):
                raise ToolError(f"{path} is ignored by git or holds secrets, so it cannot be part of the work.")
            view.names()[name] = None
        return name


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
