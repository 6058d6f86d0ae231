"""The tools that look: read, list and search. They know only the files that `list_files` shows."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mini_ork.config.text import normalise
from mini_ork.dispatch.edit_text import Decoded
from mini_ork.dispatch.files import EditError, list_files, locate
from mini_ork.dispatch.tools.catalog import OUTPUT_CHARACTERS, ToolError

LARGEST_FILE = 16 * 1024 * 1024
_LINE_CHARACTERS = 2000
_MATCH_CHARACTERS = 240
_SEARCH_SECONDS = 30.0
_ROOM = OUTPUT_CHARACTERS - 200  # Leaves space for a closing note.


class View:
    def __init__(self, workspace: Path, home: Path) -> None:
        self.root = workspace.resolve()
        self._home = home.resolve()
        self._names: dict[str, None] | None = None

    def refresh(self) -> None:
        """Files may have come or gone."""
        self._names = None

    def names(self) -> dict[str, None]:
        if self._names is None:
            self._names = dict.fromkeys(name for name in list_files(self.root) if not self.in_home(name))
        return self._names

    def in_home(self, name: str) -> bool:
        """A run's worktree lies inside the home, which hides nothing there."""
        return self._home.is_relative_to(self.root) and (self.root / name).is_relative_to(self._home)

    def name_of(self, path: str) -> str:
        return locate(self.root, path).relative_to(self.root).as_posix()

    def content(self, path: str) -> bytes:
        if (name := self.name_of(path)) not in self.names():
            raise ToolError(f"{path} does not exist, or is ignored by git or holds secrets.")
        return self._bytes(name)

    def list(self, glob: str = "") -> str:
        return _bounded(iter(self._matching(glob)), "Give a narrower glob.") or "No file matches."

    def search(self, pattern: str, glob: str = "") -> str:
        """`regex`, because `re` cannot be stopped once a pattern backtracks without end."""
        import regex

        try:
            compiled = regex.compile(pattern)
        except regex.error as error:
            raise ToolError(f"that is not a regular expression: {error}") from error
        end = time.monotonic() + _SEARCH_SECONDS
        matches = (
            f"{name}:{number}: {line[:_MATCH_CHARACTERS]}"
            for name, number, line in self._lines(glob)
            if compiled.search(line, timeout=max(0.0, end - time.monotonic()))
        )
        return _bounded(matches, "Give a narrower pattern or glob.") or "No line matches."

    def _bytes(self, name: str) -> bytes:
        if (file := self.root / name).stat().st_size > LARGEST_FILE:
            raise ToolError(f"{name} is larger than {LARGEST_FILE >> 20} MiB.")
        return file.read_bytes()

    def _lines(self, glob: str) -> Iterator[tuple[str, int, str]]:
        for name in self._matching(glob):
            with suppress(ToolError, EditError, OSError):
                yield from ((name, *each) for each in enumerate(_text_lines(self._bytes(name), name), 1))

    def _matching(self, glob: str) -> tuple[str, ...]:
        from pathspec import GitIgnoreSpec

        glob = os.path.normpath(glob).removeprefix(str(self.root)).lstrip("/")
        wanted = GitIgnoreSpec.from_lines(["*" if glob in ("", ".") else glob])
        return tuple(name for name in self.names() if wanted.match_file(name) or f"{name}/".startswith(f"{glob}/"))


def numbered(content: bytes, name: str, start: int, count: int | None) -> str:
    lines, first = _text_lines(content, name), max(1, int(start))
    chosen = enumerate(lines[first - 1 :][: max(1, int(count or len(lines)))], first)
    shown = (f"{at}\t{line[:_LINE_CHARACTERS]}{' [...]' * (len(line) > _LINE_CHARACTERS)}" for at, line in chosen)
    return _bounded(shown, f"The file has {len(lines)} lines: read on with `start`.") or f"It has {len(lines)} lines."


def _text_lines(content: bytes, name: str) -> list[str]:
    text = normalise(Decoded(content, name).text)
    return text.removesuffix("\n").split("\n") if text else []


def _bounded(lines: Iterator[str], advice: str) -> str:
    kept: list[str] = []
    room = _ROOM
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*kept, f"[There is more. {advice}]"])
        kept.append(line)
    return "\n".join(kept)
