"""One item or copy of a node that fans out: a `Run` with its own journal, outputs and way of being stopped."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

from mini_ork.errors import Cancelled
from mini_ork.runtime.live import LiveRun
from mini_ork.state.evidence import Evidence
from mini_ork.workflow.outcome import Outcome, Result, unverified
from mini_ork.workflow.plan import Node, StepFunction

_POLL_SECONDS = 0.05
_WORST_FIRST = (Result.UNVERIFIED, Result.BLOCKED, Result.FAIL, Result.VACUOUS, Result.PASS)


class LinkedEvent(threading.Event):
    """Set when its parent is. Setting it leaves the parent alone."""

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


class Part(LiveRun):
    def __init__(self, whole: LiveRun, number: int, title: str, variables: Mapping[str, str]) -> None:
        super().__init__(whole.session, whole.start, str(number))
        self.whole = whole
        self.title = title
        self.cancel = LinkedEvent(whole.cancel)
        self.folder = f"{parts_folder(whole)}/{number}"
        self.variables = {**variables, "MINI_ORK_OUTPUT_DIR": str(self.session.run_dir / self.folder)}

    def dispatch(self, node: Node) -> Outcome:
        outputs = tuple(output._replace(path=self.place(output.path)) for output in node.outputs)
        return super().dispatch(node._replace(outputs=outputs, env={**node.env, **self.variables}))

    def place(self, path: str) -> str:
        """Where this part keeps the node's output of that path."""
        return f"{self.folder}/{path}"

    def play(self, body: StepFunction) -> Outcome:
        with self.session.bindings.part_slots:
            return self.unless_stopped(lambda: body(self))

    def unless_stopped(self, work: Callable[[], Outcome]) -> Outcome:
        """Cancelled comes out only when the whole step is."""
        try:
            if self.cancel.is_set():
                raise Cancelled
            return self.guarded(work)
        except Cancelled:
            if self.whole.cancel.is_set():
                raise
            return unverified("cancelled", "it was stopped")


P = TypeVar("P", bound=Part)


def parts_folder(run: LiveRun) -> str:
    return f"{run.evidence_folder}/parts"


@contextmanager
def side_by_side(parts: Sequence[P], body: StepFunction) -> Iterator[dict[Future[Outcome], P]]:
    """Leaving stops the parts that are still at work, and waits until their calls are charged."""
    with ThreadPoolExecutor(parts[0].session.bindings.jobs) as pool:
        try:
            yield {pool.submit(copy_context().run, part.play, body): part for part in parts}
        finally:
            for part in parts:
                part.cancel.set()


def together(outcomes: Mapping[P, Outcome]) -> Outcome:
    """The worst, with the findings of all. Trouble outranks a failure, so that a resume finishes the round."""
    worst = min(outcomes.values(), key=lambda outcome: _WORST_FIRST.index(outcome.result))
    told = {part.title: each for part, each in outcomes.items() if each.result is not Result.PASS}
    return worst._replace(
        detail="\n\n".join(f"{title}: {each.detail or each.reason}" for title, each in told.items()), digest=""
    )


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
