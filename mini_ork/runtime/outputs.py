"""A node's own files in the run directory: cleared before it runs, recorded after."""

from mini_ork.state.evidence import Evidence
from mini_ork.workflow.outcome import Outcome, failed
from mini_ork.workflow.plan import Output


class Outputs:
    def __init__(self, evidence: Evidence, author: str, outputs: tuple[Output, ...]) -> None:
        self.evidence = evidence
        self.author = author
        self.all = outputs

    def prepare(self) -> None:
        """Remove what someone else put in their place. The node's own last round stays, backdated so a write shows."""
        folder = self.evidence.folder
        for output in self.all:
            if "/" in output.path:
                folder.make_parents(output.path)
            for path in folder.files(output.path):
                if self.evidence.intact(path):
                    folder.backdate(path)
                else:
                    self.evidence.drop(path)

    def adopt(self) -> list[str]:
        """Record the outputs that the node wrote itself, and name them."""
        written = []
        for output in self.all:
            files = self.evidence.folder.files(output.path)
            if any((found := self.evidence.folder.stat(path)) and found.st_mtime for path in files):
                written.append(output.path)
            for path in files:
                self.evidence.adopt(path, self.author)
            if not files and self.evidence.record_of(output.path):
                self.evidence.drop(output.path)
        return written

    def write(self, output: Output, text: str) -> None:
        self.evidence.write(output.path, text, self.author)

    def missing(self) -> Outcome | None:
        absent = [each.path for each in self.all if each.declared and not self.evidence.folder.files(each.path)]
        return failed("missing_output", f"{self.author} did not write {', '.join(absent)}") if absent else None
