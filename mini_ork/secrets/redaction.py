"""Keeping keys out of what is stored or sent: redacting text and folders, and finding those that a change adds."""

import json
import os
import stat
from collections import Counter
from contextlib import suppress
from functools import cached_property, wraps
from pathlib import Path
from typing import AnyStr

from mini_ork.folders import Folder
from mini_ork.process.command import Command, Finished, Launcher
from mini_ork.secrets.vault import known_secrets
from mini_ork.vcs.objects import ChangedBlob, changed_blobs, read_blob, unpushed_blobs, with_contents

REDACTED = "[key]"
# Local servers take placeholders such as "dummy" or "EMPTY". Redacting those from a reply would corrupt its code.
SHORTEST_SECRET = 8


class Redactor:
    """Replaces every secret that a home knows with `[key]`. It reads them once, when first used."""

    def __init__(self, home: Path) -> None:
        self._home = home
        # Files found clean, by inode, time of change and size, so that a long run reads each only once.
        self.clean_files: set[tuple[int, int, int]] = set()

    @property
    def knows_a_secret(self) -> bool:
        return bool(self._forms)

    def clean(self, data: AnyStr) -> AnyStr:
        if isinstance(data, str):
            for form in self._forms:
                data = data.replace(form, REDACTED)
        else:
            for encoded, redacted in self._encoded_forms.items():
                data = data.replace(encoded, redacted)
        return data

    def count(self, data: bytes) -> Counter[bytes]:
        """How often each secret occurs."""
        return +Counter({encoded: data.count(encoded) for encoded in self._encoded_forms})

    @cached_property
    def _encoded_forms(self) -> dict[bytes, bytes]:
        """Each with its replacement. Windows tools write text as UTF-16."""
        narrow = {os.fsencode(form): REDACTED.encode() for form in self._forms}
        wide = ((form, codec) for codec in ("utf-16-le", "utf-16-be") for form in self._forms)
        return narrow | {form.encode(codec, "replace"): REDACTED.encode(codec) for form, codec in wide}

    @cached_property
    def _forms(self) -> list[str]:
        """The longest first, since one secret may hold another."""
        secrets = {value for value in known_secrets(self._home) if value and len(value) >= SHORTEST_SECRET}
        return sorted({form for secret in secrets for form in spellings(secret)}, key=len, reverse=True)


def spellings(secret: str) -> set[str]:
    """The secret as it is, and as a server would echo it in JSON or a URL."""
    from urllib.parse import quote

    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(os.fsencode(secret), safe="")}


def with_redaction(launch: Launcher, runs: Path, redactor: Redactor) -> Launcher:
    """A launcher that redacts the run directory after each command that was given a key, however that ends."""

    @wraps(launch)
    def launch_and_sweep(command: Command) -> Finished:
        try:
            return launch(command)
        finally:
            if redactor.clean(given := "\0".join(command.env.values())) != given:
                for folder in command.writable:
                    if folder.resolve().is_relative_to(runs.resolve()):
                        redact_folder(folder, redactor)

    return launch_and_sweep


def redact_folder(root: Path, redactor: Redactor) -> None:
    """Redact files, file names and links. No link is followed, and an entry may vanish while other nodes work."""
    if not redactor.knows_a_secret or not root.is_dir():
        return
    for folder, folders, files, descriptor in os.fwalk(root, topdown=False):
        for name in (*files, *folders):
            with suppress(FileNotFoundError):
                found = os.lstat(name, dir_fd=descriptor)
                if stat.S_ISREG(found.st_mode):
                    _redact_content(root, Path(folder, name), found, redactor)
                _redact_name(name, descriptor, found, redactor)


def files_adding_keys(repo: Path, redactor: Redactor, old: str, new: str) -> list[str]:
    """The files to which a change adds a key, in content, link target or name. One that was there does not count."""
    return _adding_keys(repo, redactor, changed_blobs(repo, old, new)) if redactor.knows_a_secret else []


def unpushed_commits_add_keys(repo: Path, redactor: Redactor, head: str, pushed: str = "") -> bool:
    """Whether a commit that neither a remote nor `pushed` has adds a key, even if a later one takes it out."""
    return bool(_adding_keys(repo, redactor, unpushed_blobs(repo, head, pushed)))


def _redact_content(root: Path, file: Path, found: os.stat_result, redactor: Redactor) -> None:
    version = (found.st_ino, found.st_ctime_ns, found.st_size)
    if version in redactor.clean_files:
        return
    folder, name = Folder(root, found.st_mode & 0o777), file.relative_to(root).as_posix()
    content = folder.read(name) or b""
    if (redacted := redactor.clean(content)) == content:
        redactor.clean_files.add(version)
    else:
        folder.write(name, redacted)


def _redact_name(name: str, folder: int, found: os.stat_result, redactor: Redactor) -> None:
    target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(found.st_mode) else ""
    if redactor.clean(target) != target:
        os.unlink(name, dir_fd=folder)
    elif (redacted := redactor.clean(name)) != name:
        while os.access(redacted, os.F_OK, dir_fd=folder, follow_symlinks=False):  # From an earlier call.
            redacted += "~"
        os.rename(name, redacted, src_dir_fd=folder, dst_dir_fd=folder)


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
