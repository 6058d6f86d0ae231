"""The artifact: the tree and the outputs that verifiers judge, people approve and the publisher delivers."""

import json
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from pathlib import Path, PurePosixPath

from mini_ork.folders import Folder
from mini_ork.runtime.workspace import RunWorkspace
from mini_ork.state.evidence import ENGINE, Evidence, FileRecord, digest_of
from mini_ork.workflow.outcome import Outcome, failed
from mini_ork.workflow.plan import ACCEPT, Deliverable, Plan

PATCH = "artifact.patch"
SALVAGE = "salvage.patch"


class Artifact:
    """A run's artifact, as its contract defines it and its evidence records it."""

    def __init__(self, plan: Plan, evidence: Evidence) -> None:
        self.contract = contract = plan.contract
        self.evidence = evidence
        self.main = PATCH if contract.expected_artifact == "patch" else contract.artifact or PATCH
        nodes = plan.nodes
        self._commentary = {ENGINE} | {node.name for node in nodes if node.commentary}
        self._promised = [path for path in (contract.artifact, *map(self._in_run, contract.outputs)) if path]
        owned = {output.path for node in nodes for output in node.outputs}
        self._edits = plan.edits
        self._declared = {output.path for node in nodes for output in node.outputs if output.declared}
        self._loose = [path for path in self._promised if path not in owned]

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
        for path in (file for name in self._loose for file in self.evidence.folder.files(name)):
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
        theirs = set(self._files(self._loose)) if set(writing) - {ACCEPT} else set()
        settled = [path for path, record in self._work() if record.author not in writing and path not in theirs]
        self.evidence.require_intact(settled)

    def _work(self) -> Iterator[tuple[str, FileRecord]]:
        for path, record in self.evidence.records().items():
            if record.author not in self._commentary or path in self._promised or path == PATCH:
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
        limit = self.contract.max_size_bytes
        for path, required, size in self._sizes(workspace):
            if size is None and required:
                what = "the run changed no file" if path == PATCH else f"the required output {path} was not produced"
                return failed("missing_output", what)
            if size and limit and size > limit:
                return failed("oversized_output", f"{path} is {size:,} bytes; the contract allows {limit:,}")
        return None

    def accepted_files(self, workspace: RunWorkspace, manifest: str) -> Iterator[tuple[str, bytes]]:
        """The bytes that `accept` judged, whatever a later node has written."""
        digests: dict[str, str] = json.loads(manifest)["files"]
        for path in self._files([PATCH, *self._promised]):
            if path in digests and ((content := self.evidence.copy_of(digests[path])) or path != PATCH):
                yield path, content or b""
        with workspace.lease() if any(each.in_repository for each in self.contract.outputs) else nullcontext() as tree:
            for each in self.contract.outputs:
                if tree and each.in_repository and (content := Folder(tree).read(each.path)) is not None:
                    yield each.path, content

    @staticmethod
    def _in_run(deliverable: Deliverable) -> str:
        return PurePosixPath(deliverable.path).name if deliverable.in_repository else deliverable.path

    def _source_for(self, deliverable: Deliverable) -> str | None:
        if not deliverable.in_repository:
            return None
        sources = [self._in_run(deliverable)]
        if (main := self.contract.artifact) and PurePosixPath(main).suffix == PurePosixPath(deliverable.path).suffix:
            sources.append(main)
        return next(filter(self.evidence.record_of, sources), None)

    def _files(self, names: list[str]) -> list[str]:
        """Recorded files that have one of these names, or lie in a folder that has."""
        folders = tuple(f"{name.rstrip('/')}/" for name in names)
        return [path for path in self.evidence.records() if path in names or path.startswith(folders)]

    def _sizes(self, workspace: RunWorkspace) -> Iterator[tuple[str, bool, int | None]]:
        contract = self.contract
        yield PATCH, contract.expected_artifact == "patch" and bool(workspace.tree), self._size(PATCH) or None
        if contract.artifact:
            yield contract.artifact, contract.source_artifact is not None, self._size(contract.artifact)
        for each in contract.outputs:
            if each.in_repository:
                found = Folder(workspace.path).stat(each.path)
                yield each.path, each.required, found and found.st_size
            else:
                yield each.path, each.required, self._size(each.path)

    def _size(self, name: str) -> int | None:
        sizes = [record.size for path in self._files([name]) if (record := self.evidence.record_of(path))]
        return sum(sizes) if sizes else None
