"""Each call that a step made, by step, round, item and position, with the workspace checkpoint that it left."""

from __future__ import annotations

import json
from typing import Any

from mini_ork.state.db import Store
from mini_ork.state.traces import forget_calls_inside, journal_of, record_call

Place = tuple[str, int, str]  # Step, round, item.


class Journal:
    """The calls that earlier processes recorded for one run."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.store = store
        self.run_id = run_id
        self.earlier = journal_of(store, run_id)
        self.unwritten: dict[str, tuple[Entry, Any]] = {}  # By step: a call that has ended, and its value.

    def flush(self, step: str) -> None:
        """Write what `record_later` holds for the step. Call it before the step's next call, and when it ends."""
        if held := self.unwritten.pop(step, None):
            entry, value = held
            entry.record(value)

    def enter(self, step: str, round: int, item: str = "") -> Entry:
        """The entry that a step's own calls count from."""
        return Entry(self, (step, round, item), "")


class Entry:
    """One call. The calls made inside it take their positions from `next`, in order."""

    def __init__(self, journal: Journal, place: Place, position: str) -> None:
        self._journal = journal
        self._place = place
        self.position = position
        self._calls = 0

    def next(self) -> Entry:
        entry = self.peek()
        self._calls += 1
        return entry

    def peek(self) -> Entry:
        """What `next` will give."""
        return Entry(self._journal, self._place, f"{self.position}.{self._calls + 1}".lstrip("."))

    def named(self, name: str) -> Entry:
        """A call inside this one that goes by a name, where the order may differ from one process to the next."""
        return Entry(self._journal, self._place, f"{self.position}.[{name}]")

    @property
    def opens_step(self) -> bool:
        """This is the first call of a whole step, not of one of its items."""
        return self.position == "1" and not self._place[2]

    @property
    def recorded(self) -> Any:
        """What an earlier process recorded here, or None."""
        value = self._journal.earlier.get(self._place, {}).get(self.position)
        return None if value is None else json.loads(value)

    @property
    def begun(self) -> bool:
        """An earlier process recorded a call inside this one."""
        return any(each.startswith(f"{self.position}.") for each in self._journal.earlier.get(self._place, ()))

    def record(self, value: Any, tree: str | None = None) -> None:
        """`tree` becomes the run's checkpoint in the same transaction, so the two can never disagree."""
        record_call(self._journal.store, self._journal.run_id, self._place, self.position, value, tree)

    def record_later(self, value: Any) -> None:
        self._journal.unwritten[self._place[0]] = (self, value)

    def forget(self) -> None:
        """Drop the calls inside this one, whose answers proved useless, so that a resume asks again."""
        forget_calls_inside(self._journal.store, self._journal.run_id, self._place, self.position)
