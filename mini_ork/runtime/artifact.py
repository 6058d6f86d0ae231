"""The artifact: the tree and the outputs that verifiers judge, people approve and the publisher delivers."""

import json
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from pathlib import Path

from mini_ork.folders import Folder
from mini_ork.runtime.workspace import RunWorkspace
from mini_ork.state.evidence import ENGINE, Evidence, FileRecord, digest_of
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import ACCEPT, Deliverable, Plan
from mini_ork.workflow.work import PATCH, ArtifactRules

SALVAGE = "salvage.patch"


class Artifact:
    """A run's artifact, as its contract defines it and its evidence records it."""

    def __init__(self, plan: Plan, evidence: Evidence) -> None:
        self.contract = contract = plan.contract
        self.evidence = evidence
        self.main = PATCH if contract.expected_artifact == "patch" else contract.artifact or PATCH
        self._rules = ArtifactRules(plan)
        self._edits = plan.edits
        self._declared = {output.path for node in plan.nodes for output in node.outputs if output.declared}

    @property
    def path(self) -> Path:
        return self.evidence.folder.path / self.main

    def documents(self) -> list[str]:
        """The recorded files that are the run's product, apart from its patch and what that patch holds."""
        if not self._edits:
            return [path for path, _ in self._work() if path != PATCH]
        contract, placed = self.contract, {self._source_for(each) for each in self.contract.outputs}
        named = [contract.source_artifact, *(each.path for each in contract.outputs if not each.in_repository)]
        if self.main in self._declared:
            named.append(self.main)
        return [path for path in self._files([name for name in named if name]) if path not in placed]

    def adopt_loose(self, author: str) -> None:
        """Files that the contract names and no node declares belong to the node that last wrote them."""
        for path in (file for name in self._rules.loose for file in self.evidence.folder.files(name)):
            if not self.evidence.intact(path):
                self.evidence.adopt(path, author)

    def manifest(self, workspace: RunWorkspace) -> str:
        """JSON that names the tree and the digest of each file."""
        files = {path: record.digest for path, record in self._work()}
        return json.dumps({"tree": workspace.tree, "files": files}, indent=2, sort_keys=True)

    def digest(self, workspace: RunWorkspace) -> str:
        return digest_of(self.manifest(workspace).encode())

    def require_intact(self, writing: Collection[str]) -> None:
        """Raise if a recorded file has changed, apart from those that the steps in `writing` may be rewriting."""
        theirs = set(self._files(self._rules.loose)) if set(writing) - {ACCEPT} else set()
        settled = [path for path, record in self._work() if record.author not in writing and path not in theirs]
        self.evidence.require_intact(settled)

    def _work(self) -> Iterator[tuple[str, FileRecord]]:
        for path, record in self.evidence.records().items():
            if self._rules.includes(path, None if record.author == ENGINE else record.author):
                yield path, record

    def place_in_repository(self, workspace: RunWorkspace) -> None:
        """Copy each output that the contract puts in the repository from the run directory into the workspace."""
        placed = {each.path: source for each in self.contract.outputs if (source := self._source_for(each))}
        if placed:
            workspace.reset()
            for path, source in placed.items():
                Folder(workspace.path, 0o666).write(path, self.evidence.read(source) or b"")
            workspace.checkpoint()

    def shortfall(self, workspace: RunWorkspace) -> Outcome | None:
        """A failure if a required output is missing or any output is too large."""
        return self._rules.shortfall(bool(workspace.tree), lambda each: self._size(each, workspace))

    def accepted_files(self, workspace: RunWorkspace, manifest: str) -> Iterator[tuple[str, bytes]]:
        """The bytes that `accept` judged, whatever a later node has written."""
        digests: dict[str, str] = json.loads(manifest)["files"]
        for path in self._files([PATCH, *self._rules.promised]):
            if path in digests and ((content := self.evidence.copy_of(digests[path])) or path != PATCH):
                yield path, content or b""
        with workspace.lease() if any(each.in_repository for each in self.contract.outputs) else nullcontext() as tree:
            for each in self.contract.outputs:
                if tree and each.in_repository and (content := Folder(tree).read(each.path)) is not None:
                    yield each.path, content

    def _source_for(self, deliverable: Deliverable) -> str | None:
        return self._rules.source_for(deliverable, self.evidence.record_of)

    def _files(self, names: list[str]) -> list[str]:
        """Recorded files that have one of these names, or lie in a folder that has."""
        folders = tuple(f"{name.rstrip('/')}/" for name in names)
        return [path for path in self.evidence.records() if path in names or path.startswith(folders)]

    def _size(self, each: Deliverable, workspace: RunWorkspace) -> int | None:
        if each.in_repository:
            found = Folder(workspace.path).stat(each.path)
            return found.st_size if found else None
        sizes = [record.size for path in self._files([each.path]) if (record := self.evidence.record_of(path))]
        return sum(sizes) if sizes else None
