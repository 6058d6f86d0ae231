"""The workspace's files as a model may see and change them: no ignored file listed, no link followed, no .git."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mini_ork.context import HOME_NAME
from mini_ork.errors import GitError, MiniOrkError
from mini_ork.vcs import status

_NEVER_LISTED = frozenset({".git", HOME_NAME})
_NOT_SOURCE = frozenset({"node_modules", ".venv", "__pycache__"})  # Outside git, nothing else may say so.
_SECRET = re.compile(
    r"(.*/)?(\.env(\.(?!(example|sample|template)$)[^/]*)?|\.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.(ssh|aws|gnupg)/.*|[^/]*\.(env|pem|key|p12|pfx|tfstate))",
    re.IGNORECASE,
)
_BY_COMMAND = "Use a command that keeps its encoding, or leave it as it is."
_HIGH_BYTES = re.compile(r"[\x80-\xff]+")
_SPELT_OUT = re.compile(r"«0x((?:[89A-Fa-f][0-9A-Fa-f])+)»")


class EditError(MiniOrkError):
    """Nothing was changed. The message is written for the model, to help it try again."""


def locate(workspace: Path, name: str) -> Path:
    """The file that `name` means, if it may be touched."""
    path = Path(os.path.normpath(workspace / name))
    if not name.isprintable() or not path.is_relative_to(workspace):
        raise EditError(f"{name!r} is outside the repository. Give a path relative to its root.")
    parts = path.relative_to(workspace).parts
    if ".git" in map(str.casefold, parts):
        raise EditError(f"{name} is inside .git, which may not be changed.")
    if any(workspace.joinpath(*parts[: depth + 1]).is_symlink() for depth in range(len(parts))):
        raise EditError(f"{name} is reached through a symbolic link. Edit the real file.")
    if path.exists() and not path.is_file():
        raise EditError(f"{name} is not a file.")
    return path


def is_private(name: str) -> bool:
    """Whether the file's content is kept from models, whatever git says of it."""
    return bool(_SECRET.fullmatch(name)) or not _NEVER_LISTED.isdisjoint(name.casefold().split("/"))


def write_files(workspace: Path, contents: Mapping[str, bytes | None]) -> None:
    """Write them all or none. None deletes."""
    paths = {locate(workspace, name): content for name, content in contents.items()}
    with ExitStack() as undo:
        # Deletions come last: putting a file back would lose its mode.
        for path, content in sorted(paths.items(), key=lambda item: item[1] is None):
            try:
                _make_folders(path.parent, undo)
                undo.callback(_put_back, path, path.read_bytes() if path.exists() else None)
                _put(path, content)
            except OSError as error:
                raise EditError(f"{path.relative_to(workspace)} cannot be written: {error.strerror}.") from error
        undo.pop_all()


def list_files(workspace: Path) -> list[str]:
    """The plain files that a model may see."""
    names = set(unignored_files(workspace))
    return sorted(name for name in names if not is_private(name) and _is_file(workspace, name))


def unignored_files(workspace: Path) -> list[str]:
    """As git lists them, or outside a repository as its .gitignore files say."""
    try:
        return status.unignored_files(workspace)
    except GitError:
        return [path.relative_to(workspace).as_posix() for path in _walk(workspace, [])]


def is_text(content: bytes) -> bool:
    return b"\0" not in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


class Decoded:
    """One file's text, and the way from a model's text back to bytes that fit that file.

    No encoding is guessed. A file that is not UTF-8 is shown as ASCII, with its other bytes spelt out as in
    `Geb«0xFC»hr`, and is written back by the same rule.
    """

    def __init__(self, content: bytes, name: str) -> None:
        if not is_text(content):
            raise EditError(f"{name} is not a text file that can be edited here: it is binary or UTF-16. {_BY_COMMAND}")
        self._name = name
        self.mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        body = content.removeprefix(self.mark)
        try:
            self.text, self.is_utf8 = body.decode(), True
        except UnicodeDecodeError:
            self.text, self.is_utf8 = _HIGH_BYTES.sub(_spell_out, body.decode("latin-1")), False

    def encode(self, text: str) -> bytes:
        if self.is_utf8:
            if (found := _SPELT_OUT.search(text)) and not _SPELT_OUT.search(self.text):
                raise EditError(f"{self._name} is UTF-8, so write the characters themselves in place of {found[0]}.")
            return text.encode()
        parts = _SPELT_OUT.split(text)
        if foreign := re.search(r"[^\x00-\x7f]", "".join(parts[::2])):
            raise EditError(
                f"{self._name} is not UTF-8, so {foreign[0]!r} cannot be written to it. Use ASCII, and give any other "
                "byte of the file's own encoding as it is shown to you, such as «0xE9»."
            )
        return b"".join(bytes.fromhex(part) if index % 2 else part.encode() for index, part in enumerate(parts))


class Text:
    """A file's lines, which can be changed while its byte order mark, line ends and encoding stay."""

    def __init__(self, content: bytes, name: str) -> None:
        self._decoded = Decoded(content, name)
        text = self._decoded.text
        self._return = "\r" if text.count("\r\n") * 2 > text.count("\n") else ""
        self._unended = bool(text) and not text.endswith("\n")
        # Each line keeps its own "\r", so that a file of mixed line ends changes only where it is edited.
        self._lines = (text + self._return + "\n" if self._unended else text).split("\n")[:-1]

    @property
    def lines(self) -> list[str]:
        return [line.removesuffix("\r") for line in self._lines]

    def content(self) -> bytes:
        text = "".join(f"{line}\n" for line in self._lines)
        text = text.removesuffix("\n").removesuffix("\r") if self._unended else text
        return self._decoded.mark + self._decoded.encode(text)

    def rewrite(self, lines: list[str]) -> None:
        """A line that stays keeps its own line end."""
        kept = defaultdict(list)
        for line in reversed(self._lines):
            kept[line.removesuffix("\r")].append(line)
        self._lines = [kept[line].pop() if kept[line] else line + self._return for line in lines]

    def replace(self, start: int, count: int, lines: list[str | int]) -> None:
        """Put `lines` in the place of `count` lines. A number stands for the line at that index, with its line end."""
        new = [self._lines[line] if isinstance(line, int) else line + self._return for line in lines]
        self._lines[start : start + count] = new


def _make_folders(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folders(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)


def _put(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        path.write_bytes(content)


def _put_back(path: Path, content: bytes | None) -> None:
    with suppress(OSError):  # The file that could not be written has not changed.
        _put(path, content)


def _is_file(workspace: Path, name: str) -> bool:
    try:
        return locate(workspace, name).is_file()
    except (EditError, OSError):
        return False


def _walk(folder: Path, rules: list[tuple[Path, Any]]) -> Iterator[Path]:
    """`rules` are the .gitignore files above, innermost first."""
    from pathspec import GitIgnoreSpec

    with suppress(OSError):
        if (file := folder / ".gitignore").is_file():
            lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            rules = [(folder, GitIgnoreSpec.from_lines(lines)), *rules]
        for path in folder.iterdir():
            if path.name not in _NEVER_LISTED | _NOT_SOURCE and not path.is_symlink() and not _ignored(path, rules):
                yield from _walk(path, rules) if path.is_dir() else [path]


def _ignored(path: Path, rules: list[tuple[Path, Any]]) -> bool:
    slash = "/" if path.is_dir() else ""
    answers = (spec.check_file(path.relative_to(base).as_posix() + slash).include for base, spec in rules)
    return next((answer for answer in answers if answer is not None), False)


def _spell_out(found: re.Match[str]) -> str:
    return f"«0x{found[0].encode('latin-1').hex().upper()}»"
