"""Learn from a run that has its verdict. Nothing here can change its verdict or its exit code."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from mini_ork.runtime.desk import WorktreeDesk
from mini_ork.runtime.live import evidence_folder
from mini_ork.state.runs import RunRow

if TYPE_CHECKING:
    from mini_ork.runtime.session import Session


def learn_from(session: Session, ended: RunRow) -> None:
    _guarded(session, partial(_reflect, session, ended), "its lessons")
    _guarded(session, partial(_write_back, session, ended), "what it says of its lanes")


def _guarded(session: Session, work: Callable[[], None], what: str) -> None:
    try:
        work()
    except BaseException as error:  # Ctrl-C too: the run is over, and its result is about to be printed.
        with suppress(Exception):
            why = session.bindings.redactor.clean(f"{type(error).__name__}: {error}")
            session.say(f"the run's result stands, but {what} could not be kept ({why})")


def _write_back(session: Session, row: RunRow) -> None:
    from mini_ork.learning.advantage import write_back

    write_back(session.store, row)


def _reflect(session: Session, row: RunRow) -> None:
    from mini_ork.learning.reflection import RunRecord, reflect
    from mini_ork.learning.reflection_privacy import Censor

    bindings, evidence, task = session.bindings, session.evidence, session.bindings.kickoff.body
    hidden = (evidence.text(path) or "" for path in evidence.records() if bindings.hides(path))
    censor = Censor(bindings.redactor.clean, hidden, task)
    diff, reply = partial(_diff, session), partial(_reply, session)
    reflect(session.store, RunRecord(row, session.plan, task, evidence, censor, diff, reply))


def _diff(session: Session, old: str, new: str) -> str:
    assert isinstance(session.desk, WorktreeDesk)
    return session.desk.workspace.diff(new, old).decode(errors="replace")


def _reply(session: Session, node: str, round: int) -> str:
    """The second, where the first was not in the form that was asked for."""
    folder = f"{evidence_folder(node)}/{round}"
    return session.evidence.text(f"{folder}/reply-2.md") or session.evidence.text(f"{folder}/reply.md") or ""
