"""The `automations` table, and the slots that each has taken."""

from enum import StrEnum
from typing import NamedTuple

from mini_ork.errors import MiniOrkError
from mini_ork.state.db import Store


class SlotState(StrEnum):
    STARTING = "starting"
    STARTED = "started"  # A trigger sets it when the run gets its row.
    REFUSED = "refused"


class AutomationRow(NamedTuple):
    name: str
    cron: str
    zone: str
    recipe: str
    kickoff: str
    project_dir: str
    choices: str
    search_path: str
    due_at: float
    created_at: float
    id: int | None = None


class TakenSlot(NamedTuple):
    slot: float
    run_id: str
    state: str
    refusal: str | None


class Automation(NamedTuple):
    """As it is listed. The `last_` fields are those of the slot that it took last."""

    name: str
    cron: str
    zone: str
    recipe: str
    kickoff: str
    next_slot: float
    last_slot: float | None
    last_run_id: str | None
    last_status: str | None  # The run's; without a run, starting, refused or removed.
    last_verdict: str | None
    refusal: str | None


_ROWS = f"SELECT {', '.join(AutomationRow._fields)} FROM automations"
_SLOTS = f"SELECT {', '.join(TakenSlot._fields)} FROM automation_slots"
# From the few runs of a status to their slots, rather than through every slot that was ever taken.
_THEIR_RUNS = "SELECT s.automation_id, r.id FROM task_runs r CROSS JOIN automation_slots s ON s.run_id = r.id WHERE"


def list_automations(store: Store) -> list[Automation]:
    rows = store.execute(
        """SELECT a.name, a.cron, a.zone, a.recipe, a.kickoff, a.due_at, s.slot, s.run_id,
                  coalesce(r.status, replace(s.state, 'started', 'removed')), r.verdict, s.refusal
           FROM automations a
           LEFT JOIN automation_slots s ON s.id = (SELECT max(id) FROM automation_slots WHERE automation_id = a.id)
           LEFT JOIN task_runs r ON r.id = s.run_id ORDER BY a.name"""
    )
    return [Automation(*row) for row in rows]


def automation_rows(store: Store) -> list[AutomationRow]:
    return [AutomationRow(*row) for row in store.execute(f"{_ROWS} ORDER BY name")]


def add_automation_row(store: Store, row: AutomationRow) -> None:
    with store.transaction():
        if store.one("SELECT 1 FROM automations WHERE name = ?", [row.name]):
            raise MiniOrkError(f'an automation is already named "{row.name}"', "remove it, or choose another name")
        store.insert("automations", row._asdict())


def delete_automation(store: Store, row: AutomationRow) -> None:
    with store.transaction():
        store.execute("DELETE FROM automation_slots WHERE automation_id = ?", [row.id])
        store.execute("DELETE FROM automations WHERE id = ?", [row.id])


def set_due(store: Store, row: AutomationRow, due_at: float) -> None:
    if due_at != row.due_at:
        store.execute("UPDATE automations SET due_at = ? WHERE id = ?", [due_at, row.id])


def last_slot(store: Store, row: AutomationRow) -> TakenSlot | None:
    """The slot that was taken last, by id, which a wrong clock cannot disturb."""
    found = store.one(f"{_SLOTS} WHERE automation_id = ? ORDER BY id DESC LIMIT 1", [row.id])
    return TakenSlot(*found) if found else None


def slot_of(store: Store, run_id: str) -> TakenSlot | None:
    found = store.one(f"{_SLOTS} WHERE run_id = ?", [run_id])
    return TakenSlot(*found) if found else None


def is_taken(store: Store, row: AutomationRow, slot: float) -> bool:
    return bool(store.one("SELECT 1 FROM automation_slots WHERE automation_id = ? AND slot = ?", [row.id, slot]))


def take_slot(store: Store, row: AutomationRow, slot: float, run_id: str) -> TakenSlot:
    taken = TakenSlot(slot, run_id, SlotState.STARTING, None)
    store.insert("automation_slots", {"automation_id": row.id, **taken._asdict()})
    return taken


def refuse_slot(store: Store, run_id: str, refusal: str) -> None:
    store.execute(
        "UPDATE automation_slots SET state = ?, refusal = ? WHERE run_id = ? AND state = ?",
        [SlotState.REFUSED, refusal, run_id, SlotState.STARTING],
    )


def unended_runs(store: Store) -> list[tuple[int, str]]:
    """The runs that a process may be driving, each after the id of its automation."""
    return [(each[0], each[1]) for each in store.execute(f"{_THEIR_RUNS} r.status IN ('running', 'interrupted')")]


def waiting_runs(store: Store) -> list[tuple[int, str]]:
    """Those that wait for an answer, or to be resumed with it. A run that was denied more money waits for nothing."""
    found = store.execute(
        f"""{_THEIR_RUNS} r.status IN ('blocked', 'escalated') AND NOT coalesce((
                SELECT kind = 'budget' AND status = 'rejected' FROM inbox WHERE run_id = s.run_id ORDER BY id DESC
            ), 0)"""
    )
    return [(each[0], each[1]) for each in found]
