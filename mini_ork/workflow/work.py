"""What the files that a run has written mean for its outcome.

Live runs and scenarios both decide with these rules. They differ only in how they learn which files exist.
"""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from mini_ork.wording import first_few
from mini_ork.workflow.outcome import INTERNAL_ERROR, Outcome, Result, RunStatus, failed, unverified
from mini_ork.workflow.plan import Deliverable, Node, Plan

PATCH = "artifact.patch"


class ArtifactRules:
    """Which of a run's files make up its artifact, and which of them the contract requires."""

    def __init__(self, plan: Plan) -> None:
        self.contract = contract = plan.contract
        self._commentators = {node.name for node in plan.nodes if node.commentary}
        self.promised = [path for path in (contract.artifact, *map(_in_run, contract.outputs)) if path]
        owned = {output.path for node in plan.nodes for output in node.outputs}
        self.loose = [path for path in self.promised if path not in owned]  # No node declares them.

    def includes(self, path: str, author: str | None) -> bool:
        """Whether that file is part of the artifact. The engine's own files have no author."""
        return (author is not None and author not in self._commentators) or path in self.promised or path == PATCH

    def source_for(self, deliverable: Deliverable, exists: Callable[[str], object]) -> str | None:
        """The file of the run directory that is copied to an output in the repository."""
        if not deliverable.in_repository:
            return None
        sources = [_in_run(deliverable)]
        if (main := self.contract.artifact) and PurePosixPath(main).suffix == PurePosixPath(deliverable.path).suffix:
            sources.append(main)
        return next(filter(exists, sources), None)

    def shortfall(self, has_tree: bool, size_of: Callable[[Deliverable], int | None]) -> Outcome | None:
        """A failure if a required output is missing or any output is too large."""
        contract, limit = self.contract, self.contract.max_size_bytes
        wanted = [Deliverable(PATCH, contract.expected_artifact == "patch" and has_tree)]
        if contract.artifact:
            wanted.append(Deliverable(contract.artifact, contract.source_artifact is not None))
        for each in (*wanted, *contract.outputs):
            size = size_of(each)
            if each.required and each.path == PATCH and not size:
                return failed("missing_output", "the run changed no file")
            if each.required and size is None:
                return failed("missing_output", f"the required output {each.path} was not produced")
            if size and limit and size > limit:
                return failed("oversized_output", f"{each.path} is {size:,} bytes; the contract allows {limit:,}")
        return None


def missing_input(node: Node, exists: Callable[[str], object]) -> Outcome | None:
    """A failure if no file has arrived on a required port."""
    required = {each.port for each in node.inputs if each.required}
    absent = sorted(required - {each.port for each in node.inputs if each.port in required and exists(each.path)})
    return failed("missing_input", f"nothing arrived on {', '.join(absent)}") if absent else None


def as_advice(node: Node, outcome: Outcome) -> Outcome:
    """Neither the answer of an advisory node nor its absence stops a run."""
    if node.advisory and outcome.reason != INTERNAL_ERROR and outcome.result in (Result.FAIL, Result.UNVERIFIED):
        return Outcome(Result.PASS, "advisory", outcome.detail)
    return outcome


def at_finish(changed: list[str]) -> Outcome:
    """A run that has changed files had something to do, so it stops with its work kept."""
    if changed:
        detail = (
            f"the run came to a finish node, but it has changed {first_few(changed, 5)}; the edits are in {PATCH}\n"
            "Fix: lead a run that has edits to acceptance, then resume with --refresh"
        )
        return unverified("finish_with_edits", detail)
    return Outcome(Result.PASS, RunStatus.NOTHING_TO_DO.value)


def reusable(earlier: Iterable[Outcome], digest: str) -> Outcome | None:
    """Of the results of a verifier's nodes, oldest first, the one that spares `accept` from running it again."""
    on_this_work = [outcome for outcome in earlier if outcome.digest == digest]
    return on_this_work[-1] if on_this_work and not on_this_work[-1].stops else None


def _in_run(deliverable: Deliverable) -> str:
    return PurePosixPath(deliverable.path).name if deliverable.in_repository else deliverable.path
