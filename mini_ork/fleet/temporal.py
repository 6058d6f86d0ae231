"""The Temporal client and worker. Each handover is a workflow, whose one activity is retried until the run returns.

Temporal's history holds only the ids of the run and the handover, and none of the run's content.
"""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from temporalio import activity, workflow
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode, TLSConfig
from temporalio.worker import Worker

from mini_ork.context import RunContext, environ
from mini_ork.errors import MiniOrkError
from mini_ork.fleet.claim import Claim, ClaimExit, command
from mini_ork.fleet.dispatcher import FleetSettings, Handover, HandoverPhase, ServerUnreachable
from mini_ork.fleet.run_ref import Ownership, RunRef
from mini_ork.operations.background import is_run_id
from mini_ork.secrets.vault import resolve

ACTIVITY = "mini-ork-drive"
MAX_ATTEMPTS = 20
ANSWER_SECONDS = 20.0
T = TypeVar("T")
HEARTBEAT = timedelta(seconds=2)  # A cancellation comes back with a heartbeat.
_ENDINGS: dict[int, str] = {ClaimExit.HANDED_BACK: "handed back", ClaimExit.NOT_OURS: "not this worker's to drive"}


@workflow.defn(name="mini-ork-run", sandboxed=False)
class HandoverWorkflow:
    @workflow.run
    async def run(self, run_id: str, handover: str, heartbeat_seconds: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            args=[run_id, handover],
            start_to_close_timeout=timedelta(days=30),  # Its nodes have time limits of their own.
            heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=MAX_ATTEMPTS),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


class TemporalDispatcher:
    """A `Dispatcher` with blocking methods, since a submitter has no event loop."""

    def __init__(self, settings: FleetSettings, home: Path) -> None:
        self._settings, self._home = settings, home
        self._client: Client | None = None

    def has_workers(self) -> bool:
        return self._ask(_has_workers(self._connected(), self._settings))

    def start(self, ticket: Handover) -> None:
        with suppress(WorkflowAlreadyStartedError):
            self._ask(
                self._connected().start_workflow(
                    HandoverWorkflow.run,
                    args=[ticket.run_id, ticket.handover, self._settings.heartbeat_seconds],
                    id=_workflow_id(ticket),
                    task_queue=self._settings.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            )

    def phase(self, ticket: Handover) -> HandoverPhase:
        return self._ask(_phase(self._connected(), ticket))

    def cancel(self, ticket: Handover) -> None:
        self._ask(self._connected().get_workflow_handle(_workflow_id(ticket)).cancel())

    def _connected(self) -> Client:
        self._client = self._client or asyncio.run(connect(self._settings, self._home))
        return self._client

    def _ask(self, call: Awaitable[T]) -> T:
        return asyncio.run(_with_timeout(call, self._settings))


class FleetWorker:
    """Serves a task queue. Each run gets a process of its own, for which the worker sends heartbeats."""

    def __init__(
        self, context: RunContext, settings: FleetSettings, sandbox: str, say: Callable[[str], object]
    ) -> None:
        self._context, self._settings, self._sandbox, self._say = context, settings, sandbox, say
        self._name = f"{os.getpid()}@{socket.gethostname()}"

    async def serve(self, jobs: int) -> None:
        """Serve until SIGINT or SIGTERM. Unfinished runs then go to other workers at once."""
        settings, leaving = self._settings, asyncio.Event()
        logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # It prints a traceback for each lost run.
        RunRef(Path.cwd(), settings.remote, "none").remote_tip("HEAD")
        client = await connect(settings, self._context.home)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, leaving.set)
        async with Worker(
            client,
            task_queue=settings.task_queue,
            identity=self._name,
            workflows=[HandoverWorkflow],
            activities=[self.drive],
            max_concurrent_activities=jobs,
            max_cached_workflows=0,  # A cached workflow would wait for its worker, which may be dead.
            max_heartbeat_throttle_interval=HEARTBEAT,
        ):
            self._say(f"worker {self._name} serves {settings.task_queue} at {settings.address}, {jobs} runs at a time")
            await leaving.wait()

    @activity.defn(name=ACTIVITY)
    async def drive(self, run_id: str, handover: str) -> None:
        """Drive one run. Errors go into Temporal's history, so they hold none of the run's content."""
        if not is_run_id(run_id):
            raise ApplicationError("that is not the id of a run", non_retryable=True)
        ownership = Ownership(handover, activity.info().attempt, self._name)
        self._say(f"run {run_id}: taken, attempt {ownership.attempt}")
        process = await self._start(Claim(run_id, self._settings.remote, self._sandbox, ownership))
        try:
            code = await _watch(process)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            self._say(f"run {run_id}: {_ENDINGS.get(await process.wait(), 'left for another worker')}")
        if code:
            raise ApplicationError(f"the run's process exited {code}", non_retryable=code == ClaimExit.NOT_OURS)

    async def _start(self, turn: Claim) -> asyncio.subprocess.Process:
        env = {**environ(), "MINI_ORK_HOME": str(self._context.home), "MINI_ORK_DB": str(self._context.db)}
        return await asyncio.create_subprocess_exec(
            *command(turn), env=env, stdin=asyncio.subprocess.PIPE, start_new_session=True
        )


async def connect(settings: FleetSettings, home: Path) -> Client:
    key, tls = _secret(settings.api_key_env, home), _tls(settings, home)
    connecting = Client.connect(settings.address, namespace=settings.namespace, api_key=key, tls=tls)
    client = await _with_timeout(connecting, settings)
    await _with_timeout(_has_workers(client, settings), settings)  # The namespace and the key are first checked here.
    return client


def _secret(name: str | None, home: Path) -> str | None:
    if name and not resolve(name, home):
        raise MiniOrkError(f"fleet.yaml names the secret {name}, which is not set", f"`mini-ork vault set {name}`")
    return name and resolve(name, home)


def _tls(settings: FleetSettings, home: Path) -> TLSConfig | None:
    """The TLS settings. An API key always turns TLS on."""
    if not (settings.tls or settings.tls_ca or settings.tls_cert or settings.api_key_env):
        return None
    authority, certificate = (
        (home / "config" / name).read_bytes() if name else None for name in (settings.tls_ca, settings.tls_cert)
    )
    key = _secret(settings.tls_key_env, home)
    return TLSConfig(authority, client_cert=certificate, client_private_key=key.encode() if key else None)


async def _with_timeout(call: Awaitable[T], settings: FleetSettings) -> T:
    try:
        return await asyncio.wait_for(call, ANSWER_SECONDS)
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        fix = "start the server, or mend config/fleet.yaml"
        raise ServerUnreachable(
            f"cannot use Temporal at {settings.address}: {str(error) or 'no answer'}", fix
        ) from error


async def _has_workers(client: Client, settings: FleetSettings) -> bool:
    queue, kind = TaskQueue(name=settings.task_queue), TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW
    request = DescribeTaskQueueRequest(namespace=settings.namespace, task_queue=queue, task_queue_type=kind)
    return bool((await client.workflow_service.describe_task_queue(request)).pollers)


def _workflow_id(ticket: Handover) -> str:
    return f"mini-ork-{ticket.run_id}-{ticket.handover}"


async def _phase(client: Client, ticket: Handover) -> HandoverPhase:
    try:
        found = await client.get_workflow_handle(_workflow_id(ticket)).describe()
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            return HandoverPhase.UNKNOWN
        raise
    if found.status is not WorkflowExecutionStatus.RUNNING:
        return HandoverPhase.CLOSED
    queued = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
    activities = found.raw_description.pending_activities
    return HandoverPhase.QUEUED if all(each.state == queued for each in activities) else HandoverPhase.TAKEN


async def _watch(process: asyncio.subprocess.Process) -> int:
    """Send heartbeats until the process exits. A user's cancellation interrupts the run; any other gives it up."""
    assert process.stdin
    while process.returncode is None:
        activity.heartbeat()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), HEARTBEAT.total_seconds() / 2)
        except asyncio.CancelledError:
            if not ((why := activity.cancellation_details()) and why.cancel_requested):
                raise
            process.stdin.write(b"\n")
    return process.returncode
