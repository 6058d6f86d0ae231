"""The requests that change something. A recipe's code always runs in a process of its own."""

import sys
import threading
from collections.abc import Callable
from tempfile import TemporaryFile
from typing import Self

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from mini_ork.errors import MiniOrkError
from mini_ork.github_text import fenced
from mini_ork.operations import background
from mini_ork.operations.discard import WouldLoseWork, discard
from mini_ork.operations.inbox import InboxQuestion, answer_question
from mini_ork.operations.inspecting.runs import follow_up_for
from mini_ork.operations.steer import Steered, steer
from mini_ork.process.command import Process, start_detached
from mini_ork.state.inbox import open_under
from mini_ork.state.runs import RunRow
from mini_ork.web.new_run import check_start
from mini_ork.web.site import ProjectSite, Refused, answer, parse_error, read_body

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


async def resume(site: ProjectSite, request: Request) -> Response:
    run, body = site.run(request.path_params["run"]), await read_body(request)
    caps = {name: body.cap(name) for name in ("budget", "daily_budget")}
    await _resume(site, run, body.text("note").strip() or None, **caps)
    return answer({"run_id": run.id})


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


async def merge(site: ProjectSite, request: Request) -> Response:
    run = site.run(request.path_params["run"])
    with _MergeProcess(site, run.id) as merging:
        await site.wait_for(merging.process.wait)
        if merging.process.returncode == WAITS and (items := await run_in_threadpool(_questions, site, run)):
            error, fix = "the merge waits for you", f"answer inbox item {items[0]}, then merge again"
            return answer({"error": error, "fix": fix, "inbox": items}, 409)
        return answer({"run_id": run.id, "message": merging.outcome()})


class _MergeProcess:
    """`mini-ork publish --merge` as a process of its own, so that it is not cut short when the server ends."""

    def __init__(self, site: ProjectSite, run_id: str) -> None:
        self._output = TemporaryFile()  # noqa: SIM115 - Not a pipe, which would break when the server ends.
        command = [sys.executable, "-P", "-m", "mini_ork", "publish", "--merge", "--", run_id]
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


async def discard_run(site: ProjectSite, request: Request) -> Response:
    run, force = site.run(request.path_params["run"]), (await read_body(request)).flag("force")
    try:
        gone = await site.wait_for(lambda: discard(run.id, confirm=lambda _: force))
    except WouldLoseWork as warning:
        fix = "merge or copy what you want to keep, or discard it anyway"
        return answer({"error": warning.message, "fix": fix, "losses": warning.losses}, 409)
    return answer(gone._asdict())


async def answer_item(approve: bool, site: ProjectSite, request: Request) -> Response:
    note = (await read_body(request)).text("note")
    item = await run_in_threadpool(_record, site, request.path_params["number"], approve, note)
    resumes = not item.delivers  # The answer to a merge's question takes effect at the next merge.
    try:
        if resumes:
            await _resume(site, site.run(item.root_id), None)
    except MiniOrkError as error:
        message = f"item {item.id} is {item.status}, but the run did not go on: {error.message}"
        raise MiniOrkError(message, error.fix) from error
    return answer({"run_id": item.root_id, "status": item.status, "resumed": resumes})


def _record(site: ProjectSite, number: int, approve: bool, note: str) -> InboxQuestion:
    with site.store() as store:
        return answer_question(store, number, approve=approve, note=note)


async def _resume(site: ProjectSite, run: RunRow, note: str | None, **caps: str | None) -> None:
    if not await _lease_is_freed(site, run.root_id):
        raise MiniOrkError(f"another process is driving run {run.root_id}", "wait for it to end, or stop it first")
    run = site.run(run.id)

    def moved() -> bool:
        return site.run(run.id).updated_at != run.updated_at

    process = await run_in_threadpool(background.spawn_resume, site.home, site.project, run.id, note, **caps)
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
