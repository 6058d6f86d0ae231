"""What the items of a partitioned node and the copies of a speculative one share: a context, threads and outputs."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from mini_ork.errors import Cancelled
from mini_ork.events import ITEM_END, ITEM_START, Event
from mini_ork.runtime.step_context import StepContext
from mini_ork.state.evidence import Evidence
from mini_ork.vcs.branches import Refs
from mini_ork.vcs.repository import find_repository
from mini_ork.workflow.outcome import Outcome, unverified
from mini_ork.workflow.plan import Node

Body = Callable[[StepContext], Outcome]  # What each part runs.
_POLL_SECONDS = 0.05


class LinkedEvent(threading.Event):
    """An event that is also set when its parent is. Setting it leaves the parent alone."""

    def __init__(self, parent: threading.Event) -> None:
        super().__init__()
        self._parent = parent

    def is_set(self) -> bool:
        return super().is_set() or self._parent.is_set()

    def wait(self, timeout: float | None = None) -> bool:
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.is_set() and (left := end - time.monotonic()) > 0:
            super().wait(min(left, _POLL_SECONDS))
        return self.is_set()


class FanOutPart(StepContext):
    """One item or copy. It has its own journal, outputs and cancel event."""

    def __init__(self, whole: StepContext, number: int, title: str, variables: Mapping[str, str]) -> None:
        super().__init__(whole.session, whole.start, str(number))
        self.whole = whole
        self.title = title
        self.cancel = LinkedEvent(whole.cancel)
        self.folder = f"{parts_folder(whole)}/{number}"
        self.variables = {**variables, "MINI_ORK_OUTPUT_DIR": str(self.session.run_dir / self.folder)}

    def prepare(self, node: Node) -> Node:
        outputs = tuple(output._replace(path=self.place(output.path)) for output in node.outputs)
        return node._replace(outputs=outputs, env={**node.env, **self.variables})

    def place(self, path: str) -> str:
        """Where this part keeps the node's output of that path."""
        return f"{self.folder}/{path}"

    def run(self, work: Callable[[], Outcome]) -> Outcome:
        with self.session.bindings.part_slots:
            return self.unless_stopped(work)

    def unless_stopped(self, work: Callable[[], Outcome]) -> Outcome:
        """Do the work. Cancelled is raised only if the whole step was cancelled, and not this part alone."""
        self.tell(Event(ITEM_START))
        outcome = None
        try:
            if self.cancel.is_set():
                raise Cancelled
            outcome = self.guarded(work)
        except Cancelled:
            if self.whole.cancel.is_set():
                raise
            outcome = unverified("cancelled", "it was stopped")
        finally:
            self.tell(Event(ITEM_END, outcome=outcome))
        return outcome


P = TypeVar("P", bound=FanOutPart)


def parts_folder(step: StepContext) -> str:
    return f"{step.evidence_folder}/parts"


@contextmanager
def in_parallel(parts: Sequence[P], body: Callable[[P], Outcome]) -> Iterator[dict[Future[Outcome], P]]:
    """Start the parts. Leaving the block stops those still at work, and waits until their calls are charged."""
    with ThreadPoolExecutor(parts[0].session.bindings.jobs) as pool:
        try:
            yield {pool.submit(copy_context().run, part.run, partial(body, part)): part for part in parts}
        finally:
            for part in parts:
                part.cancel.set()


def pinner(step: StepContext) -> Callable[[str], bool]:
    """Keeps the parts' trees from git's garbage collection while the run waits for a resume."""
    row, turn = step.session.row, threading.Lock()
    refs = Refs(find_repository(step.session.project_dir), row.id, row.base_commit or "")

    def pin(tree: str) -> bool:
        with turn:
            refs.pin(tree)
        return True

    return pin


def recorded_under(evidence: Evidence, name: str) -> list[str]:
    """The recorded file of that name, or those in the folder of that name."""
    if evidence.record_of(name):
        return [name]
    return sorted(path for path in evidence.records() if path.startswith(f"{name.rstrip('/')}/"))


def drop_under(evidence: Evidence, name: str) -> None:
    for path in recorded_under(evidence, name):
        evidence.drop(path)


def copy_output(evidence: Evidence, source: str, target: str, author: str) -> None:
    drop_under(evidence, target)
    for path in recorded_under(evidence, source):
        evidence.write(target.rstrip("/") + path.removeprefix(source.rstrip("/")), evidence.read(path) or b"", author)
