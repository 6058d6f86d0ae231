"""Start, watch and stop runs in detached processes, which outlive the process that starts them."""

import json
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

from mini_ork.context import RunContext, environ
from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.locks import SPAWNED, STOP, is_away, is_leased, is_shared, shared
from mini_ork.process.command import Process, start_detached
from mini_ork.runtime import start
from mini_ork.state.db import open_to_read
from mini_ork.state.epics import note_stop
from mini_ork.state.runs import find_run, run_by_id
from mini_ork.workflow.outcome import RunStatus

STOP_SECONDS = 30.0
_POLL_SECONDS = 0.05
_RUN_ID = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


def new_run_id() -> str:
    return start.new_run_id(time.time())


def spawn_run(
    home: Path, project: Path, recipe: str | Path | None, kickoff_text: str, run_id: str, **choices: object
) -> Process:
    """Start a run. `choices` are options of `mini-ork run`, as in `daily_budget=5`. A repeated id exits 2."""
    words = [f"--id={run_id}", *_flags(choices), "--", *([str(recipe)] if recipe else []), "-"]
    return _spawn(home, project, run_id, words, kickoff_text)


def spawn_resume(home: Path, project: Path, run_id: str, note: str | None = None, **choices: object) -> Process:
    return _spawn(home, project, run_id, [f"--resume={run_id}", *_flags({"note": note or None, **choices})], "")


def spawn_revise(home: Path, project: Path, earlier: str, request: str, run_id: str, **choices: object) -> Process:
    words = [f"--id={run_id}", *_flags({"message": request, **choices}), "--", earlier]
    return _spawn(home, project, run_id, words, "", verb="revise")


def is_live(home: Path, run_id: str) -> bool:
    """Whether a process has the run. True from the spawn on, even before the run has a row or a lease."""
    return is_shared(home, run_id, SPAWNED) or is_leased(home, run_id)


def refusal(home: Path, run_id: str) -> str | None:
    """Why the last spawn did not start or resume the run, or None if the run has been updated since."""
    try:
        file = _file(home, run_id, "refusal")
        message, at = file.read_text(encoding="utf-8"), file.stat().st_mtime
    except FileNotFoundError:
        return None
    with open_to_read(_context(home).db) as store:
        row = run_by_id(store, run_id)
    return None if row and row.updated_at > at else message or None


def log_file(home: Path, run_id: str) -> Path:
    return _file(home, run_id, "log")


def ticket_file(home: Path, run_id: str) -> Path:
    """The record of a fleet handover. It exists only if the run was last driven on a worker."""
    return _file(home, run_id, "ticket")


def is_run_id(text: str) -> bool:
    return bool(_RUN_ID.fullmatch(text))


def stop_run(home: Path, run_id: str) -> str:
    """Interrupt the run, or its root if it is a child, and wait for it to stop. Returns the stopped run's id."""
    if not (is_run_id(run_id) and is_shared(home, run_id, SPAWNED)):
        run_id = _running_run_id(home, run_id)
    with shared(home, run_id, STOP), open_to_read(_context(home).db) as store:
        note_stop(store, run_id)
        if is_away(home, run_id) and not is_live(home, run_id):  # Its follower has died. A new one hears the request.
            threading.Thread(target=spawn_resume(home, home, run_id).wait, daemon=True).start()
        give_up = time.monotonic() + STOP_SECONDS
        while is_live(home, run_id):
            if time.monotonic() > give_up:
                raise MiniOrkError(f"run {run_id} has not stopped after {STOP_SECONDS:g} s", "try again")
            time.sleep(_POLL_SECONDS)
    if is_away(home, run_id):
        raise MiniOrkError(f"run {run_id} is still with a worker: {refusal(home, run_id) or 'no answer'}", "try again")
    return run_id


def _running_run_id(home: Path, name: str) -> str:
    with open_to_read(_context(home).db) as store:
        row = find_run(store, name)
        root = find_run(store, row.root_id)
    if is_away(home, root.id):
        return root.id
    for each in (root, row):  # A second acceptance runs after its root has ended.
        if is_shared(home, each.id, SPAWNED) or (each.status == RunStatus.RUNNING and is_live(home, each.id)):
            return each.id
    raise MiniOrkError(f"run {row.id} is not running", f"`mini-ork show {row.id}` says how it ended")


def _spawn(home: Path, project: Path, run_id: str, words: list[str], stdin: str, verb: str = "run") -> Process:
    """Start `mini-ork VERB`. The process inherits a lock, so `is_live` sees it from its first moment."""
    context, refused = _context(home), _file(home.resolve(), run_id, "refusal")
    for name in ("locks", "spawned"):
        private_folder(home, name)
    refused.unlink(missing_ok=True)
    # -P: no file of the project may stand in for a module of the engine.
    command = [sys.executable, "-P", "-m", "mini_ork", verb, f"--refusal-file={refused}", *words]
    env = {**environ(), "MINI_ORK_HOME": str(context.home), "MINI_ORK_DB": str(context.db)}
    with (
        shared(home, run_id, SPAWNED) as lock,
        tempfile.TemporaryFile() as text,
        log_file(home, run_id).open("ab") as log,
    ):
        text.write(stdin.encode(errors="replace"))
        text.seek(0)
        try:
            return start_detached(command, cwd=project, env=env, stdin=text, output=log, pass_fds=[lock])
        except (OSError, ValueError) as error:
            fix = "check that the project is there, and that no option is huge or holds a null character"
            raise MiniOrkError(f"cannot start run {run_id} in {project}: {error}", fix) from error


def _flags(choices: dict[str, object]) -> list[str]:
    given = {f"--{name.replace('_', '-')}": value for name, value in choices.items() if value is not None}
    if "--parameters" in given:
        given["--parameters"] = json.dumps(given["--parameters"], ensure_ascii=False)
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items() if value is not False]


def _file(home: Path, run_id: str, suffix: str) -> Path:
    if not is_run_id(run_id):
        raise MiniOrkError(f'"{run_id}" cannot be the id of a run', "use letters, digits, dots and hyphens")
    return home / "spawned" / f"{run_id}.{suffix}"


def _context(home: Path) -> RunContext:
    return RunContext.from_env({**environ(), "MINI_ORK_HOME": str(home)})
