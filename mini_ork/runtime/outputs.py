"""A node's own files in the run directory: cleared before it runs, recorded after."""

import json
from collections.abc import Callable
from pathlib import Path

from mini_ork.registry import Registry
from mini_ork.state.evidence import Evidence
from mini_ork.workflow.outcome import Outcome, failed
from mini_ork.workflow.plan import Output

CompletionContract = Callable[[Path, float], str | None]
COMPLETION: Registry[CompletionContract] = Registry("completion contract")
_TICK = 0.05  # A file's time comes from a coarser clock than ours, and can lie a little before it.


def register_completion_contract(pattern: str, fn: CompletionContract) -> None:
    """`fn(path, since_mtime)` judges each output whose name matches: None if it is complete, else the reason."""
    COMPLETION.register(pattern, fn)


def is_json(output: Output) -> bool:
    return output.kind == "json" or output.path.endswith(".json")


def schema_complaint(outputs: tuple[Output, ...], read: Callable[[str], str | None]) -> str | None:
    """How the outputs break their schemas, if they do. `read` gives the text at a path."""
    typed = [output for output in outputs if output.schema is not None]
    if not typed:
        return None
    from mini_ork.config.output_schemas import text_violations

    lines = []
    for output in typed:
        if found := text_violations(output.schema, read(output.path) or ""):
            lines += [f"{output.path} does not satisfy its schema:", *(f"- {violation}" for violation in found)]
    return "\n".join(lines) or None


class NodeOutputs:
    """The files that one node declares."""

    def __init__(self, evidence: Evidence, author: str, outputs: tuple[Output, ...]) -> None:
        self.evidence = evidence
        self.author = author
        self.all = outputs

    def prepare(self) -> None:
        """Remove unrecorded files at the outputs' paths. The last round's stay, backdated so that a new write shows."""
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

    def malformed(self) -> Outcome | None:
        complaint = schema_complaint(self.all, self.evidence.text)
        return failed("malformed_output", complaint) if complaint else None

    def incomplete(self, since: float) -> Outcome | None:
        """The first objection of a completion contract."""
        folder = self.evidence.folder
        for path in (path for output in self.all for path in folder.files(output.path)) if any(COMPLETION) else ():
            for pattern in COMPLETION:
                if Path(path).match(pattern) and (reason := COMPLETION[pattern](folder.path / path, since - _TICK)):
                    return failed("incomplete_output", f"{path}: {reason}")
        return None

    def complete(self, since: float) -> bool:
        """Whether the agent has just written all of its outputs, whole, whatever became of its reply."""
        if not self.all or len(self.adopt()) < len(self.all):
            return False
        files = [path for output in self.all for path in self.evidence.folder.files(output.path)]
        return all(_whole(path, self.evidence.text(path) or "") for path in files) and not self.incomplete(since)


def _whole(path: str, text: str) -> bool:
    try:
        return bool(text.strip()) and (not path.endswith(".json") or json.loads(text) is not None)
    except (ValueError, RecursionError):
        return False
