"""`max_parallel_runs`: a run holds a slot of its class while it is driven. A slot is a lease: it dies with the run."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.runtime.options import Event, Options
from mini_ork.state.locks import STOP, is_leased, is_shared, lease, locked
from mini_ork.workflow.plan import Plan

_POLL_SECONDS = 0.1
_held: ContextVar[tuple[str, ...]] = ContextVar("mini_ork_class_slots", default=())


@contextmanager
def class_slot(home: Path, plan: Plan, options: Options, run_id: str | None = None) -> Iterator[None]:
    """Waits its turn. A child run shares the slot of an ancestor of its class, which would otherwise never end."""
    with ExitStack() as stack:
        if plan.max_parallel_runs and plan.task_class not in _held.get():
            _wait_for_slot(stack, home, plan.task_class, plan.max_parallel_runs, options._replace(run_id=run_id))
            stack.callback(_held.reset, _held.set((*_held.get(), plan.task_class)))
        yield


def _wait_for_slot(stack: ExitStack, home: Path, task_class: str, limit: int, options: Options) -> None:
    name = f"class-{hashlib.sha256(task_class.encode()).hexdigest()[:16]}"
    if _take(stack, home, name, limit):
        return
    options.tell(Event("note", text=f"waiting for another {task_class} run to end: max_parallel_runs is {limit}"))
    while not _take(stack, home, name, limit):
        asked = options.run_id and is_shared(home, options.run_id, STOP)
        if asked or (options.stop or threading.Event()).wait(_POLL_SECONDS):
            raise MiniOrkError(f"stopped while waiting for another {task_class} run to end", "start it again")


def _take(stack: ExitStack, home: Path, name: str, limit: int) -> bool:
    """Counting and taking happen under one lock, so two runs never take the last slot."""
    home.mkdir(parents=True, exist_ok=True)
    with locked(home / "locks" / f"{name}.lock"):
        taken = {file.stem for file in (home / "locks").glob(f"{name}-*.lock") if is_leased(home, file.stem)}
        if len(taken) >= limit:
            return False
        stack.enter_context(lease(home, next(slot for n in count(1) if (slot := f"{name}-{n}") not in taken)))
        return True
