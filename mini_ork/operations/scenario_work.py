"""The files and edits that a scenario's nodes would have left, for the rules that a live run applies to real ones."""

from collections.abc import Iterable
from typing import NamedTuple

from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import Deliverable, Node, Plan
from mini_ork.workflow.work import PATCH, ArtifactRules


class _File(NamedTuple):
    author: str
    version: int


class ScriptedWork:
    """A node that runs writes its outputs, and one that may edit does. A version number stands for each content."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._rules = ArtifactRules(plan)
        self._files: dict[str, _File] = {}
        self._tree = 0  # 0 is the base.
        self._clock = 0

    def write(self, node: Node, changes: bool) -> None:
        """Without `changes`, the node edits nothing and writes what it wrote before."""
        self._clock += 1
        for output in node.outputs:
            if changes or output.path not in self._files:
                self._files[output.path] = _File(node.name, self._clock)
        if node.edits and changes:
            self._tree = self._clock

    def changed(self) -> list[str]:
        return ["the workspace"] if self._tree else []

    def undo_edits(self) -> None:
        self._tree = 0

    def exists(self, path: str) -> bool:
        """A file that no node declares may be written by any, so it counts as there."""
        declared = [output.path for node in self._plan.nodes for output in node.outputs]
        return _overlaps(path, self._files) or (path in self._rules.loose and not _overlaps(path, declared))

    def digest(self) -> str:
        files = {path: file.version for path, file in self._files.items() if self._rules.includes(path, file.author)}
        return repr((self._tree, sorted(files.items())))

    def versions_by(self, authors: set[str]) -> tuple[int, ...]:
        """Changes whenever the tree or a file of those nodes does."""
        return self._tree, *(file.version for file in self._files.values() if file.author in authors)

    def shortfall(self) -> Outcome | None:
        return self._rules.shortfall(self._plan.edits, self._size)

    def _size(self, each: Deliverable) -> int | None:
        if each.path == PATCH:
            placed = (self._rules.source_for(output, self.exists) for output in self._plan.contract.outputs)
            there = bool(self._tree) or any(placed)
        elif each.in_repository:
            there = bool(self._tree or self._rules.source_for(each, self.exists))
        else:
            there = self.exists(each.path)
        return 1 if there else None


def _overlaps(path: str, others: Iterable[str]) -> bool:
    """Whether one of the others is that path, lies in it or holds it."""
    path = f"{path.rstrip('/')}/"
    return any(path.startswith(other) or other.startswith(path) for other in (f"{x.rstrip('/')}/" for x in others))
