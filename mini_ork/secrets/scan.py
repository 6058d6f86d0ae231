"""Find the keys that a change in git adds: in text, binary files, link targets and file names."""

from pathlib import Path

from mini_ork.secrets.vault import Redactor
from mini_ork.vcs.objects import ChangedBlob, changed_blobs, read_blob, unpushed_blobs, with_contents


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
