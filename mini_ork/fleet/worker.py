"""Serve a task queue: each run gets a process of its own, for which the worker heartbeats."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from mini_ork.context import RunContext, environ
from mini_ork.fleet.claim import Exit, Turn, command
from mini_ork.fleet.run_ref import Line, Standing
from mini_ork.fleet.settings import Settings
from mini_ork.fleet.temporal import ACTIVITY, Handover, connect
from mini_ork.operations.background import is_run_id

BEAT = timedelta(seconds=2)  # A cancellation comes back with a heartbeat.
_ENDINGS: dict[int, str] = {Exit.RESTED: "handed back", Exit.NOT_OURS: "not this worker's to drive"}


class Host:
    def __init__(self, context: RunContext, settings: Settings, sandbox: str, say: Callable[[str], object]) -> None:
        self._context, self._settings, self._sandbox, self._say = context, settings, sandbox, say
        self._name = f"{os.getpid()}@{socket.gethostname()}"

    async def serve(self, jobs: int) -> None:
        """Until a signal. The runs that it has then go to other workers at once."""
        settings, leaving = self._settings, asyncio.Event()
        logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # It prints a traceback for each lost run.
        Line(Path.cwd(), settings.remote, "none").there("HEAD")
        client = await connect(settings, self._context.home)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, leaving.set)
        async with Worker(
            client,
            task_queue=settings.task_queue,
            identity=self._name,
            workflows=[Handover],
            activities=[self.drive],
            max_concurrent_activities=jobs,
            max_cached_workflows=0,  # A cached workflow would wait for its worker, which may be dead.
            max_heartbeat_throttle_interval=BEAT,
        ):
            self._say(f"worker {self._name} serves {settings.task_queue} at {settings.address}, {jobs} runs at a time")
            await leaving.wait()

    @activity.defn(name=ACTIVITY)
    async def drive(self, run_id: str, handover: str) -> None:
        """Its errors go into Temporal's history, so they are fixed words."""
        if not is_run_id(run_id):
            raise ApplicationError("that is not the id of a run", non_retryable=True)
        standing = Standing(handover, activity.info().attempt, self._name)
        self._say(f"run {run_id}: taken, attempt {standing.attempt}")
        process = await self._start(Turn(run_id, self._settings.remote, self._sandbox, standing))
        try:
            code = await _watch(process)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            self._say(f"run {run_id}: {_ENDINGS.get(await process.wait(), 'left for another worker')}")
        if code:
            raise ApplicationError(f"the run's process exited {code}", non_retryable=code == Exit.NOT_OURS)

    async def _start(self, turn: Turn) -> asyncio.subprocess.Process:
        env = {**environ(), "MINI_ORK_HOME": str(self._context.home), "MINI_ORK_DB": str(self._context.db)}
        return await asyncio.create_subprocess_exec(
            *command(turn), env=env, stdin=asyncio.subprocess.PIPE, start_new_session=True
        )


async def _watch(process: asyncio.subprocess.Process) -> int:
    """A person's cancellation interrupts the run. After any other, it is for another worker to go on with."""
    assert process.stdin
    while process.returncode is None:
        activity.heartbeat()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), BEAT.total_seconds() / 2)
        except asyncio.CancelledError:
            if not ((why := activity.cancellation_details()) and why.cancel_requested):
                raise
            process.stdin.write(b"\n")
    return process.returncode
