"""The requests that change something, and their previews. A recipe's code always runs in a process of its own."""

import sys
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from mini_ork.errors import MiniOrkError
from mini_ork.github_text import fenced
from mini_ork.operations import background
from mini_ork.operations.discard import WouldLoseWork, discard, preview_losses
from mini_ork.operations.inbox import InboxQuestion, answer_question, is_picked_up, what_followed
from mini_ork.operations.inspecting.runs import follow_up_for
from mini_ork.operations.previews import ReachedCap, edited_by_hand, merge_target, reached_cap
from mini_ork.operations.steer import Steered, steer
from mini_ork.process.command import Process, start_detached
from mini_ork.state.db import Store
from mini_ork.state.inbox import open_under
from mini_ork.state.runs import RunRow
from mini_ork.web.new_run import check_start
from mini_ork.web.site import ProjectSite, Refused, RequestBody, T, answer, parse_error, read_body
from mini_ork.workflow.outcome import FINAL

WAITS = 4  # The exit code of a command that waits for a person.


async def start(site: ProjectSite, request: Request) -> Response:
    body = await read_body(request)
    recipe, kickoff = site.recipe(body.text("recipe")), body.text("kickoff")
    parameters = await run_in_threadpool(check_start, site.home, recipe, kickoff, body.texts("parameters"))
    run_id = background.new_run_id()
    process = await run_in_threadpool(
        background.spawn_run, site.home, site.project, str(recipe), kickoff, run_id, parameters=parameters or None
    )
    await _wait(site, process, lambda: site.row(run_id))
    if not site.row(run_id):
        raise _refused(site, run_id, "the run ended before it began")
    return answer({"run_id": run_id})


async def steer_run(site: ProjectSite, request: Request) -> Response:
    run, note = site.run(request.path_params["run"]), (await read_body(request)).text("note")

    def record() -> Steered:
        with site.store() as store:
            return steer(store, site.home, run.id, note)

    return answer((await run_in_threadpool(record))._asdict())


async def stop(site: ProjectSite, request: Request) -> Response:
    run = site.run(request.path_params["run"])
    return answer({"run_id": await site.wait_for(lambda: background.stop_run(site.home, run.id))})


async def _as_seen(site: ProjectSite, request: Request) -> tuple[RunRow, RequestBody]:
    """The run and the request's body. Refuses if the run has changed since the `updated_at` that the body gives."""
    body = await read_body(request)
    run = site.run(request.path_params["run"])
    if body.value("updated_at") not in (None, run.updated_at):
        raise Refused(409, "the run has changed since you looked, so nothing was done", "look at it again first")
    return run, body


async def _at_rest(site: ProjectSite, request: Request) -> RunRow:
    """The run, once the process that has just stopped driving it has had time to end."""
    run = site.run(request.path_params["run"])
    await _lease_is_freed(site, run.root_id)
    return site.run(run.id)


async def preview_resume(site: ProjectSite, request: Request) -> Response:
    run = await _at_rest(site, request)
    cap = await run_in_threadpool(_reached_cap, site, run)
    edits = await site.wait_for(lambda: edited_by_hand(site.home, run))
    return answer({"cap": cap._asdict() if cap else None, "edits": edits})


async def resume(site: ProjectSite, request: Request) -> Response:
    run, body = await _as_seen(site, request)
    caps = {name: body.cap(name) for name in ("budget", "daily_budget")}
    reached = await run_in_threadpool(_reached_cap, site, run)
    if reached and reached.option and (cap := caps[reached.option]) and cap != "none":
        reached.require_room(float(cap.removeprefix("$")))
    if (edits := body.text("edits")) not in ("", "keep", "discard"):
        raise MiniOrkError('"edits" must be keep or discard')
    note = body.text("note").strip() or None
    await _resume(site, run, note, keep_edits=edits == "keep", discard_edits=edits == "discard", **caps)
    return answer({"run_id": run.id})


def _reached_cap(site: ProjectSite, run: RunRow) -> ReachedCap | None:
    with site.store() as store:
        return reached_cap(store, run)


async def comment(site: ProjectSite, request: Request) -> Response:
    """Ask for more work at a line of the change. `follow_up` is what the person was told would happen."""
    run, body = site.run(request.path_params["run"]), await read_body(request)
    if not (text := body.text("comment").strip()):
        raise MiniOrkError("the comment is empty", "say what should change")
    if place := body.text("place"):
        text += f"\n\nThis is about {place}:\n\n{fenced(body.text('code'))}"
    if not (way := follow_up_for(run)):
        raise MiniOrkError(f"run {run.id} takes no comments", "choose a stopped run that made its own change")
    if body.text("follow_up") not in ("", way):
        raise Refused(409, f"run {run.id} has changed since it was shown", "close this, and choose the line again")
    same = body.flag("same_behaviour")
    if way == "send_back" and not same:  # One more round would have to turn a test green, which a rename cannot.
        await _resume(site, run, text)
        return answer({"run_id": run.id})
    run_id = background.new_run_id()
    process = await run_in_threadpool(
        background.spawn_revise, site.home, site.project, run.id, text, run_id, same_behaviour=same
    )
    await _wait(site, process, lambda: site.row(run_id))
    if not site.row(run_id):
        raise _refused(site, run_id, "the follow-up ended before it began")
    return answer({"run_id": run_id})


def preview_merge(site: ProjectSite, request: Request) -> Response:
    return answer({"into": merge_target(site.run(request.path_params["run"]))})


async def merge(site: ProjectSite, request: Request) -> Response:
    run, body = await _as_seen(site, request)
    with _MergeProcess(site, run.id, body.text("into")) as merging:
        await site.wait_for(merging.process.wait)
        if merging.process.returncode == WAITS and (items := await run_in_threadpool(_questions, site, run)):
            error, fix = "the merge waits for you", f"answer inbox item {items[0]}, then merge again"
            return answer({"error": error, "fix": fix, "inbox": items}, 409)
        return answer({"run_id": run.id, "message": merging.outcome()})


class _MergeProcess:
    """`mini-ork publish --merge` as a process of its own, so that it is not cut short when the server ends."""

    def __init__(self, site: ProjectSite, run_id: str, into: str) -> None:
        self._output = TemporaryFile()  # noqa: SIM115 - Not a pipe, which would break when the server ends.
        command = [sys.executable, "-P", "-m", "mini_ork", "publish", "--merge", f"--into={into}", "--", run_id]
        self.process = start_detached(command, cwd=site.project, output=self._output)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._output.close()

    def outcome(self) -> str:
        """The line that says what was delivered. Raises the command's error if it failed."""
        self._output.seek(0)
        said = self._output.read().decode(errors="replace").strip()
        if self.process.returncode:
            raise parse_error(said or f"the merge ended with code {self.process.returncode}")
        return said.rpartition("\n")[2]


def _questions(site: ProjectSite, run: RunRow) -> list[int]:
    with site.store() as store:
        return [item.id for item in open_under(store, run.id)]


async def preview_discard(site: ProjectSite, request: Request) -> Response:
    run = await _at_rest(site, request)

    def losses() -> list[str]:
        with site.store() as store:
            return preview_losses(store, site.home, run.id)

    return answer({"losses": await site.wait_for(losses)})


async def discard_run(site: ProjectSite, request: Request) -> Response:
    run, body = await _as_seen(site, request)
    force, accepted = body.flag("force"), body.value("losses")
    try:
        gone = await site.wait_for(lambda: discard(run.id, confirm=lambda found: force or found.losses == accepted))
    except WouldLoseWork as warning:
        fix = "merge or copy what you want to keep, or start the discard again to accept these losses"
        return answer({"error": warning.message, "fix": fix, "losses": warning.losses}, 409)
    return answer(gone._asdict())


async def answer_item(approve: bool, site: ProjectSite, request: Request) -> Response:
    note = (await read_body(request)).text("note")
    item = await run_in_threadpool(_record, site, request.path_params["number"], approve, note)
    resumes = not item.delivers  # The answer to a merge's question takes effect at the next merge.
    if resumes:
        await _go_on(site, item)
    if resumes and not approve:
        await _lease_is_freed(site, item.root_id)  # Many a rejection ends its run at once.
    message = await site.wait_for(lambda: _about(site, item, what_followed))
    return answer({"run_id": item.root_id, "status": item.status, "resumed": resumes, "message": message})


async def _go_on(site: ProjectSite, item: InboxQuestion) -> None:
    """Leave the answer to the process that drives its run, and start one if there is none."""
    if await site.wait_for(lambda: _about(site, item, is_picked_up)):
        return
    try:
        await _resume(site, site.run(item.root_id), None)
    except MiniOrkError as error:
        # Another answer may have started a process at the same moment.
        if site.run(item.root_id).status in FINAL or await site.wait_for(lambda: _about(site, item, is_picked_up)):
            return
        message = f"item {item.id} is {item.status}, but the run did not go on: {error.message}"
        raise MiniOrkError(message, error.fix) from error


def _about(site: ProjectSite, item: InboxQuestion, look: Callable[[Store, Path, InboxQuestion], T]) -> T:
    with site.store() as store:
        return look(store, site.home, item)


def _record(site: ProjectSite, number: int, approve: bool, note: str) -> InboxQuestion:
    with site.store() as store:
        return answer_question(store, number, approve=approve, note=note)


async def _resume(site: ProjectSite, run: RunRow, note: str | None, **choices: object) -> None:
    if not await _lease_is_freed(site, run.root_id):
        raise MiniOrkError(f"another process is driving run {run.root_id}", "wait for it to end, or stop it first")
    run = site.run(run.id)

    def moved() -> bool:
        return site.run(run.id).updated_at != run.updated_at

    process = await run_in_threadpool(background.spawn_resume, site.home, site.project, run.id, note, **choices)
    await _wait(site, process, moved)
    if process.returncode not in (None, 0) and not moved():
        raise _refused(site, run.id, f"run {run.id} has nothing more to do")


async def _lease_is_freed(site: ProjectSite, run_id: str) -> bool:
    """Wait briefly: a page shows a run as stopped a moment before its process ends."""
    for _ in range(40):
        if not background.is_live(site.home, run_id):
            return True
        await site.pause()
    return False


async def _wait(site: ProjectSite, process: Process, done: Callable[[], object]) -> None:
    """Wait until the process ends or `done` holds."""
    threading.Thread(target=process.wait, daemon=True).start()  # So that it leaves no zombie.
    while process.returncode is None and not await run_in_threadpool(done):
        await site.pause()


def _refused(site: ProjectSite, run_id: str, otherwise: str) -> MiniOrkError:
    return parse_error(background.refusal(site.home, run_id) or otherwise)
