"""One trial, in a process of its own: what a register.py registers or patches lasts as long as its process."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from mini_ork.config.kickoff import Kickoff
from mini_ork.errors import MiniOrkError
from mini_ork.operations.discard import remove_branch, remove_worktree
from mini_ork.operations.run import plan_for
from mini_ork.runtime import Options, execute
from mini_ork.runtime.options import context_for
from mini_ork.state.db import Store
from mini_ork.state.inbox import supersede_all_but
from mini_ork.state.runs import RunRow, find_run
from mini_ork.vcs.refs import Refs
from mini_ork.vcs.repository import find_repository


class Order(NamedTuple):
    recipe: Path
    kickoff: Kickoff
    options: Options


class Exit(NamedTuple):
    interrupted: bool
    refusal: str  # Why the run could not be made, if it could not.


def run_apart(order: Order, scratch: Path) -> Exit:
    """The trial stops when its lifeline closes, so it never outlives a benchmark that is killed."""
    file, (lifeline, held) = scratch / f"{order.options.run_id}.order", os.pipe()
    file.write_bytes(pickle.dumps(tuple(order)))
    command = [sys.executable, "-P", "-m", __name__, str(file), str(lifeline)]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=2, pass_fds=[lifeline], start_new_session=True
    ) as process:
        interrupted = _wait(process)
        os.close(held)
        os.close(lifeline)
        if interrupted and _wait(process):  # Asked twice.
            process.kill()
    refusal = file.with_suffix(".refusal")
    return Exit(interrupted, refusal.read_text(encoding="utf-8") if refusal.exists() else "")


def _wait(process: subprocess.Popen[bytes]) -> bool:
    """Whether the wait was interrupted."""
    try:
        process.wait()
    except KeyboardInterrupt:
        return True
    return False


def tidy(store: Store, home: Path, run_id: str) -> None:
    """The run's record, evidence and charges stay. Its branch, refs, worktree and questions go."""
    for (member,) in store.execute("SELECT id FROM task_runs WHERE root_id = ?", [run_id]):
        row = find_run(store, member)
        supersede_all_but(store, row.id, [])
        if row.base_commit:
            remove_worktree(home, row.id)
            if not remove_branch(row):
                _forget_refs(store, row, row.base_commit)


def _forget_refs(store: Store, row: RunRow, base: str) -> None:
    Refs(find_repository(Path(row.project_dir)), row.id, base).forget()
    result = row.result and json.dumps({**json.loads(row.result), "branch": None, "commit": None, "worktree": None})
    store.execute("UPDATE task_runs SET branch = NULL, commit_id = NULL, result = ? WHERE id = ?", [result, row.id])


def _run(order: Order, stop: threading.Event) -> None:
    context = context_for(order.options)
    plan = plan_for(order.recipe, context.home)
    contract = plan.contract._replace(path_template="${MINI_ORK_RUN_DIR}/accepted")  # Never among the user's files.
    options = order.options._replace(recipe_dir=order.recipe, stop=stop, owns_process=True, learns=False)
    try:
        execute(plan._replace(contract=contract), order.kickoff, options, plan_for)
    finally:
        with Store(context.db) as store:
            tidy(store, context.home, str(options.run_id))


def _main(file: Path, lifeline: int) -> None:
    stop = threading.Event()

    def watch() -> None:
        os.read(lifeline, 1)
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    try:
        _run(Order(*pickle.loads(file.read_bytes())), stop)
    except MiniOrkError as error:
        file.with_suffix(".refusal").write_text(error.render().removeprefix("error: "), encoding="utf-8")


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
