"""The workspace's files as a model may see and change them: no ignored file listed, no link followed, no .git."""

import os
import re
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


def list_files(workspace: Path) -> list[str]:
    names = set(unignored_files(workspace))
    return sorted(name for name in names if not is_private(name) and _is_file(workspace, name))


def unignored_files(workspace: Path) -> list[str]:
    try:
        return status.unignored_files(workspace)
    except GitError:
        return [path.relative_to(workspace).as_posix() for path in _walk(workspace, [])]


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
