"""The documents that a run made, and the work that an inbox item asks about, as it was then."""

import json
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.inbox import InboxItem, judged_path
from mini_ork.state.runs import RunRow
from mini_ork.workflow.work import PATCH


class Document(NamedTuple):
    path: str
    digest: str
    foremost: bool  # It is the result, or what the question is about. The others led to it.


def run_documents(evidence: Evidence, home: Path, row: RunRow) -> list[Document]:
    from mini_ork.operations.inspecting.graph import pinned_plan
    from mini_ork.runtime.artifact import Artifact

    artifact, records = Artifact(pinned_plan(home, row.pin), evidence), evidence.records()
    paths = artifact.documents()
    return [Document(path, records[path].digest, path == artifact.main or len(paths) == 1) for path in paths]


def judged_files(evidence: Evidence, item: InboxItem) -> list[Document] | None:
    """With the patch, if there is one. None if the run kept no record of them.

    A delivery asks about an accepted artifact, whose digest is that of its manifest.
    """
    record = evidence.read(judged_path(item)) or evidence.copy_of(item.digest or "none")
    if not record:
        return None
    work = json.loads(record)
    return [Document(path, digest, path in work.get("foremost", ())) for path, digest in work["files"].items()]


def judged_patch(store: Store, home: Path, item: InboxItem) -> bytes:
    evidence = Evidence(store, home, item.run_id)
    digest = next((each.digest for each in judged_files(evidence, item) or () if each.path == PATCH), None)
    patch = evidence.copy_of(digest) if digest else b""
    if patch is None:
        raise MiniOrkError(f"the patch of inbox item {item.id} is damaged")
    return patch
