"""Strikes the keys that a program left in a folder: in files, in their names and in links."""

import json
import os
import stat
from collections import Counter
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import AnyStr
from weakref import WeakKeyDictionary

from mini_ork.process.command import Command, Finished, Launcher
from mini_ork.secrets.vault import known_secrets
from mini_ork.state.folder import Folder
from mini_ork.vcs.objects import ChangedBlob, changed_blobs, read_blob, unpushed_blobs, with_contents

# Strikes the keys that a program left in a folder: in files, in their names and in links.

STRUCK = "[key]"
# Local servers take placeholders such as "dummy" or "EMPTY". Striking those from a reply would corrupt its code.
SHORTEST_SECRET = 8


class Redactor:
    """Strikes every secret that a home's lanes and vault know. It reads them once, when first used."""

    def __init__(self, home: Path) -> None:
        self._home = home

    @property
    def knows_a_secret(self) -> bool:
        return bool(self._forms)

    def clean(self, data: AnyStr) -> AnyStr:
        if isinstance(data, str):
            for form in self._forms:
                data = data.replace(form, STRUCK)
        else:
            for encoded, struck in self._encoded_forms.items():
                data = data.replace(encoded, struck)
        return data

    def count(self, data: bytes) -> Counter[bytes]:
        """How often each secret occurs."""
        return +Counter({encoded: data.count(encoded) for encoded in self._encoded_forms})

    @cached_property
    def _encoded_forms(self) -> dict[bytes, bytes]:
        """Each with its replacement. Windows tools write text as UTF-16."""
        narrow = {os.fsencode(form): STRUCK.encode() for form in self._forms}
        wide = ((form, codec) for codec in ("utf-16-le", "utf-16-be") for form in self._forms)
        return narrow | {form.encode(codec, "replace"): STRUCK.encode(codec) for form, codec in wide}

    @cached_property
    def _forms(self) -> list[str]:
        """The longest first, since one secret may hold another."""
        secrets = {value for value in known_secrets(self._home) if value and len(value) >= SHORTEST_SECRET}
        return sorted({form for secret in secrets for form in spellings(secret)}, key=len, reverse=True)


def spellings(secret: str) -> set[str]:
    """As it is, and as a server would echo it in JSON or a URL."""
    from urllib.parse import quote

    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(os.fsencode(secret), safe="")}


# Files found clean, by inode, time of change and size, so that a long run reads each only once.
_CLEAN: WeakKeyDictionary[Redactor, set[tuple[int, int, int]]] = WeakKeyDictionary()


def sweeping(launch: Launcher, runs: Path, redactor: Redactor) -> Launcher:
    """After a command that was given a key, however it ends, that key leaves the run directory."""

    def launch_and_sweep(command: Command) -> Finished:
        try:
            return launch(command)
        finally:
            if redactor.clean(given := "\0".join(command.env.values())) != given:
                for folder in command.writable:
                    if folder.resolve().is_relative_to(runs.resolve()):
                        strike_keys(folder, redactor)

    return launch_and_sweep


def strike_keys(root: Path, redactor: Redactor) -> None:
    """Follows no link. Other nodes may be at work in the folder, so an entry can vanish."""
    if not redactor.knows_a_secret or not root.is_dir():
        return
    for folder, folders, files, descriptor in os.fwalk(root, topdown=False):
        for name in (*files, *folders):
            with suppress(FileNotFoundError):
                found = os.lstat(name, dir_fd=descriptor)
                if stat.S_ISREG(found.st_mode):
                    _strike_content(root, Path(folder, name), found, redactor)
                _strike_name(name, descriptor, found, redactor)


def _strike_content(root: Path, file: Path, found: os.stat_result, redactor: Redactor) -> None:
    known, version = _CLEAN.setdefault(redactor, set()), (found.st_ino, found.st_ctime_ns, found.st_size)
    if version in known:
        return
    folder, name = Folder(root, found.st_mode & 0o777), file.relative_to(root).as_posix()
    content = folder.read(name) or b""
    if (struck := redactor.clean(content)) == content:
        known.add(version)
    else:
        folder.write(name, struck)


def _strike_name(name: str, folder: int, found: os.stat_result, redactor: Redactor) -> None:
    target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(found.st_mode) else ""
    if redactor.clean(target) != target:
        os.unlink(name, dir_fd=folder)
    elif (struck := redactor.clean(name)) != name:
        while os.access(struck, os.F_OK, dir_fd=folder, follow_symlinks=False):  # From an earlier call.
            struck += "~"
        os.rename(name, struck, src_dir_fd=folder, dst_dir_fd=folder)


# Find the keys that a change in git adds: in text, binary files, link targets and file names.


def files_adding_keys(repo: Path, redactor: Redactor, old: str, new: str) -> list[str]:
    """A key that the file held before does not count."""
    return _adding_keys(repo, redactor, changed_blobs(repo, old, new)) if redactor.knows_a_secret else []


def unpushed_commits_add_keys(repo: Path, redactor: Redactor, head: str, pushed: str = "") -> bool:
    """Whether a commit that neither a remote nor `pushed` has adds a key, even if a later one takes it out."""
    return bool(_adding_keys(repo, redactor, unpushed_blobs(repo, head, pushed)))


def _adding_keys(repo: Path, redactor: Redactor, changes: list[ChangedBlob]) -> list[str]:
    found = []
    for change, content in with_contents(repo, changes):
        keys = redactor.count(content)
        if keys:
            for blob in change.earlier:
                keys -= redactor.count(read_blob(repo, blob))
        if keys or (not change.earlier and redactor.clean(change.path) != change.path):
            found.append(change.path)
    return found
