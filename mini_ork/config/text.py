"""Reads the files that people write as UTF-8 text, and finds places in them."""

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from os.path import isfile
from pathlib import Path

from mini_ork.config import buffers
from mini_ork.config.findings import MAX_BYTES, Finding, FindingsError, Span

_USUAL_BYTES = 2**16


class SourceText:
    """A file's text, with `\\n` line ends. It turns offsets into lines and columns when asked."""

    def __init__(self, text: str, file: Path, first_line: int = 1) -> None:
        self.text = text
        self.file = file
        self.first_line = first_line

    def span(self, start: int, end: int) -> Span:
        return Span(self.file, *self._position(start), *self._position(end))

    def line(self, offset: int) -> int:
        return self._position(offset)[0]

    def error(self, start: int, end: int, rule: str, message: str, fix: str) -> FindingsError:
        return FindingsError([Finding(self.span(start, end), rule, message, fix)])

    def _position(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._line_starts, offset) - 1
        return index + self.first_line, offset - self._line_starts[index] + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate([len(line) + 1 for line in self.text.split("\n")[:-1]], initial=0))


def normalise(text: str) -> str:
    """Without the marks of the editor that saved it: the byte order mark and carriage returns."""
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(file: Path) -> str:
    """The file's UTF-8 text, with `\\n` line ends."""
    content = _read_bytes(file)
    try:
        text = normalise(content.decode())
    except UnicodeDecodeError as error:
        raise _not_utf8(file, content, error.start) from None
    if "\0" in text:
        raise _not_utf8(file, content, content.index(0))
    return text


def misspelt_extension(absent: Path) -> Finding | None:
    """A finding if the absent .yaml file was saved as .yml, which is never read."""
    short = absent.with_suffix(".yml")
    if isfile(short):  # noqa: PTH113  (Path raises on a long name.)
        return Finding(Span(short), "yml-extension", f"{short.name} is never read", f"rename it to {absent.name}")
    return None


def refuse_misspelt(absent: Path) -> None:
    """Raise if an optional file was saved as .yml, so that its settings are not silently ignored."""
    if finding := misspelt_extension(absent):
        raise FindingsError([finding])


def _read_limited(file: Path) -> bytes:
    """Up to one byte past the limit. A read allocates all that it asks for, so the first asks for little."""
    with buffers.open_bytes(file) as stream:
        content = stream.read(_USUAL_BYTES)
        return content + stream.read(MAX_BYTES + 1 - _USUAL_BYTES) if len(content) == _USUAL_BYTES else content


def _read_bytes(file: Path) -> bytes:
    try:
        content = _read_limited(file)
    except FileNotFoundError:
        raise _refusal(file, "missing-file", f"{file.name} does not exist", "create it, or correct the path") from None
    except (OSError, ValueError) as error:
        message = f"cannot read {file.name}: {getattr(error, 'strerror', error)}"
        raise _refusal(file, "unreadable-file", message, "check that it is a file that you may read") from None
    if len(content) > MAX_BYTES:
        message = f"{file.name} is larger than the limit of {MAX_BYTES >> 20} MiB"
        raise _refusal(file, "too-large", message, "move bulky text into files of its own, and name them here")
    return content


def _refusal(file: Path, rule: str, message: str, fix: str) -> FindingsError:
    return FindingsError([Finding(Span(file), rule, message, fix)])


def _not_utf8(file: Path, content: bytes, offset: int) -> FindingsError:
    before = normalise(content[:offset].decode())
    likely = "UTF-16 or binary data" if 0 in content else "Latin-1 or Windows-1252"
    message = f"the file is not UTF-8: byte 0x{content[offset]:02x} suggests {likely}"
    return SourceText(before, file).error(
        len(before), len(before) + 1, "bad-encoding", message, "save the file as UTF-8"
    )
