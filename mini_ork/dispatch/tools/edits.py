"""Applying the edits in a model's reply to the workspace, all of them or none."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from mini_ork.dispatch.tools.display import nearest
from mini_ork.dispatch.tools.edit_formats import Edit, Rename, Replace, WholeFile, read_edits
from mini_ork.dispatch.tools.workspace_files import (
    EditError,
    Text,
    is_private,
    is_text,
    list_files,
    locate,
    unignored_files,
    write_files,
)

__all__ = ["EDIT_FORMS", "EDIT_INSTRUCTIONS", "EditError", "apply_reply"]

EDIT_FORMS = """\
To create a file or rewrite a short one, give its path on a line of its own, then all of its content in a code fence.

To change part of a longer file, give its path, then a block like this for each change:

path/to/file
<<<<<<< SEARCH
whole lines copied exactly from the file, enough to occur only once
=======
the lines to put in their place
>>>>>>> REPLACE

A unified diff works too, and is the way to delete or rename a file. Paths are relative to the repository's root.
"""
EDIT_INSTRUCTIONS = f"""\
You cannot run commands or open files. Put your edits in your reply, and they will be applied.

{EDIT_FORMS}
Now do the task. Reply with the corrected code only, in one of these forms.
"""

_ELISION = re.compile(
    r"\s*(?:#|//|/\*|<!--|--)[\s(\[]*(?:(?:\.\.\.|…).*\b(?:existing|rest|unchanged|same|remaining|other)\b"
    r"|(?:the )?(?:rest of (?:the )?(?:file|code|class)|existing code|other code)\b)",
    re.IGNORECASE,
)
_DEFINITION = re.compile(r"^(?:export |pub |async )*(?:def|class|function|func|fn) +(\w+)", re.MULTILINE)
_SHORT_FILE_LINES = 20
_QUOTED_LINES = 12
_MOST_CANDIDATES = 200


def apply_reply(reply: str, workspace: Path, shown: Sequence[str] | None = None) -> list[str]:
    """Returns the paths that changed. An edit that names no file must fit exactly one of those `shown`."""
    draft = _Draft(workspace.resolve(), shown)
    try:
        for edit in _meant(read_edits(reply.encode(errors="replace").decode()), draft):
            draft.apply(edit)
        return draft.save()
    except OSError as error:
        raise EditError(f"A file cannot be edited: {error.strerror}.") from error


def _meant(edits: list[Edit], draft: "_Draft") -> list[Edit]:
    """Beside named edits, a fence without a name, or one that quotes an edited file, is only an illustration."""
    edited = {"", *(edit.path for edit in edits if not isinstance(edit, WholeFile) or edit.sure)}
    named = [edit for edit in edits if not isinstance(edit, WholeFile) or edit.sure or edit.path not in edited]
    if not named and len(edits) != 1:
        raise EditError(f"The reply holds no edit that names a file.\n\n{EDIT_FORMS}")
    return [edit if edit.path else edit._replace(path=draft.only_fit(edit)) for edit in named or edits]


class _Draft:
    """The workspace as it would be after the edits so far. None is a file that does not exist."""

    def __init__(self, workspace: Path, shown: Sequence[str] | None) -> None:
        self._workspace = workspace
        self._shown = shown
        self._before: dict[str, bytes | None] = {}
        self._after: dict[str, bytes | None] = {}
        self._modes: dict[str, int] = {}

    def apply(self, edit: Edit) -> None:
        name = self._open(edit.path)
        if self._before[name] is not None and (is_private(name) or name not in self._unignored):
            # The refusal of a near miss would quote its lines, and a rename would put them in the patch.
            raise EditError(f"{name} is ignored by git or holds secrets, so it cannot be part of the work.")
        if isinstance(edit, WholeFile):
            self._rewrite(name, edit.lines, edit.sure)
        elif isinstance(edit, Replace):
            self._replace(name, edit)
        elif isinstance(edit, Rename):
            self._rename(name, self._open(edit.to))
        else:
            self._take(name)

    def save(self) -> list[str]:
        changed = {name: content for name, content in self._after.items() if content != self._before[name]}
        write_files(self._workspace, changed)
        for name, mode in self._modes.items():
            if changed.get(name) is not None:
                (self._workspace / name).chmod(mode)
        return sorted(changed)

    def only_fit(self, edit: Edit) -> str:
        names = list_files(self._workspace) if self._shown is None else self._shown
        fits = [name for name in names if self._fits(name, edit)] if len(names) <= _MOST_CANDIDATES else []
        if len(fits) != 1:
            raise EditError(f"It is unclear which file the edit is for. Name it.\n\n{EDIT_FORMS}")
        return fits[0]

    @cached_property
    def _unignored(self) -> set[str]:
        return set(unignored_files(self._workspace))

    def _fits(self, name: str, edit: Edit) -> bool:
        content = self._after[self._open(name)] or b""
        if not is_text(content):
            return False
        lines = Text(content, name).lines
        if not isinstance(edit, WholeFile):
            return isinstance(edit, Replace) and bool(edit.old) and _words(edit.old) <= _words(lines)
        return _covers(edit.lines, lines)

    def _open(self, given: str) -> str:
        path = locate(self._workspace, given)
        name = path.relative_to(self._workspace).as_posix()
        if name not in self._before:
            self._before[name] = self._after[name] = path.read_bytes() if path.exists() else None
        return name

    def _existing(self, name: str) -> bytes:
        if (content := self._after[name]) is None:
            raise EditError(f"{name} does not exist. Check the path, or create it by giving its whole content.")
        return content

    def _take(self, name: str) -> bytes:
        content, self._after[name] = self._existing(name), None
        return content

    def _rename(self, name: str, to: str) -> None:
        if self._after[to] is not None:
            raise EditError(f"{name} cannot be renamed to {to}, which exists.")
        self._after[to] = self._take(name)
        if self._before[name] is not None:
            self._modes[to] = (self._workspace / name).stat().st_mode

    def _replace(self, name: str, edit: Replace) -> None:
        text = Text(self._existing(name) if edit.old else self._after[name] or b"", name)
        if edit.old:
            _replace_lines(text, edit)
        elif text.lines and text.lines != edit.new:
            raise EditError(f"{name} already has content. Quote the lines next to which the new ones go.")
        else:
            text.rewrite(edit.new)
        self._after[name] = text.content()

    def _rewrite(self, name: str, lines: list[str], sure: bool) -> None:
        text = Text(self._after[name] or b"", name)
        if text.lines and lines == text.lines:
            return
        if self._after[name] not in (None, self._before[name]):
            raise EditError(f"The reply gives more than one version of {name}. Give one.")
        if _is_fragment(lines, text.lines) or not (sure or not text.lines or _covers(lines, text.lines)):
            raise EditError(f"That is only part of {name}. Give the whole file, or use SEARCH/REPLACE blocks.")
        text.rewrite(lines)
        self._after[name] = text.content()


def _words(lines: list[str]) -> set[str]:
    return {line.strip() for line in lines} - {""}


def _covers(new: list[str], old: list[str]) -> bool:
    """Whether `new` defines all that `old` does or, where that defines nothing, keeps most of its lines."""
    if defined := set(_DEFINITION.findall("\n".join(old))):
        return defined <= set(_DEFINITION.findall("\n".join(new)))
    return len(_words(old) & _words(new)) * 2 > len(_words(old))


def _is_fragment(new: list[str], old: list[str]) -> bool:
    """Whether writing `new` would drop code that the model only left out."""
    elides = bool(old) and any(_ELISION.match(line) for line in set(new) - set(old))
    return elides or (len(old) > _SHORT_FILE_LINES and len(new) * 2 < len(old))


def _replace_lines(text: Text, edit: Replace) -> None:
    """A line that the edit only quotes stays exactly as the file has it."""
    lines, count = text.lines, len(edit.old)
    start = _find(lines, edit)
    shift = _shift(edit, lines[start : start + count])
    kept = {line: index for index, line in enumerate(edit.old, start)}
    text.replace(start, count, [kept[line] if line in kept else shift(line) for line in edit.new])


def _find(lines: list[str], edit: Replace) -> int:
    """Where the old lines are: exactly, else apart from space at their ends."""
    for tidy in (str, str.rstrip, str.strip):
        starts = _occurrences([tidy(line) for line in lines], [tidy(line) for line in edit.old])
        if edit.line is not None and edit.line in starts:
            return edit.line
        if len(starts) == 1:
            return starts[0]
        if starts:
            places = ", ".join(str(start + 1) for start in starts[:_QUOTED_LINES])
            problem = f"These lines occur {len(starts)} times in {edit.path} (at lines {places})"
            raise EditError(f"{problem}. Include more of the lines around them:\n{_quote(edit.old)}")
    problem = f"These lines are not in {edit.path}. Copy whole lines exactly as they are in the file"
    raise EditError(f"{problem}:\n{_quote(edit.old)}{_nearest(lines, edit.old)}")


def _occurrences(lines: list[str], wanted: list[str]) -> list[int]:
    text, needle = ("\n".join(["", *part, ""]) for part in (lines, wanted))
    starts, line, counted = [], 0, 0
    at = text.find(needle)
    while at >= 0:
        line, counted = line + text.count("\n", counted, at), at
        starts.append(line)
        at = text.find(needle, at + 1)
    return starts


def _shift(edit: Replace, found: list[str]) -> Callable[[str], str]:
    """Re-indents new lines by as much as the old ones were off, which must be the same for all of them."""
    pairs = [(_indent(given), _indent(real)) for given, real in zip(edit.old, found, strict=True) if given.strip()]
    given, real = min(pairs, key=lambda pair: len(pair[0]), default=("", ""))
    if given == real and all(one == other for one, other in pairs):
        return str
    extra, missing = given.removesuffix(real), real.removesuffix(given)
    extra, missing = ("", missing) if real.endswith(given) else (extra, "")
    if any(missing + one.removeprefix(extra) != other for one, other in pairs):
        raise EditError(f"The indentation differs from that in {edit.path}, which has:\n{_quote(found)}")
    return lambda line: missing + line.removeprefix(extra) if line.strip() else line


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _nearest(lines: list[str], wanted: list[str]) -> str:
    if (start := nearest(lines, wanted)) is None:
        return ""
    return f"\nThe most similar lines, from line {start + 1}:\n{_quote(lines[start : start + len(wanted)])}"


def _quote(lines: list[str]) -> str:
    return "\n".join(line[:200] for line in lines[:_QUOTED_LINES])
