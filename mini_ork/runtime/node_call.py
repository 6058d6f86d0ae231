"""Call a node's handler: check its inputs, prepare its prompt, keep it to its time limit, and record its outputs."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.checkpoints.journal import Entry
from mini_ork.context import scoped_environ
from mini_ork.errors import Cancelled, CapReached, MiniOrkError
from mini_ork.runtime.handlers import HANDLERS, Handler, NodeDispatch, Phase, Submode, as_outcome
from mini_ork.runtime.notes import NodeNotes, notes_text
from mini_ork.runtime.outputs import NodeOutputs
from mini_ork.runtime.step_context import TRACEBACK, StepContext
from mini_ork.runtime.threads import in_background
from mini_ork.workflow.outcome import Outcome, Result, unverified
from mini_ork.workflow.plan import ACCEPT, Node, Plan
from mini_ork.workflow.work import as_advice, missing_input

if TYPE_CHECKING:
    from mini_ork.config.kickoff import Kickoff
    from mini_ork.config.project import McpServer
    from mini_ork.dispatch.ledger import Caps, Ledger
    from mini_ork.dispatch.providers import ProviderSpec
    from mini_ork.process.command import Launcher
    from mini_ork.state.checks import Check

DEFAULT_MINUTES = 30.0
GRACE_SECONDS = 2.0  # For a handler that was told to stop to end its processes.
_POLL_SECONDS = 0.1


class LeftBehind(BaseException):
    """Ends the thread of a handler that returned after its step had gone on without it."""


class ChildRecipe(NamedTuple):
    """The recipe that a subgraph node runs, as it was pinned with its parent."""

    plan: Plan
    folder: Path
    pin: str


def add_built_in_handler(type: str, function: Callable[[NodeCall], Outcome], phase: Phase = "main") -> None:
    HANDLERS.register(type, Handler(function, phase, built_in=True))


class NodeCall:
    """One call of one node, and what a built-in handler is given. An extension's gets a NodeDispatch made from it."""

    def __init__(self, step: StepContext, node: Node, entry: Entry) -> None:
        self.step = step
        self._session = session = step.session
        self.workspace = step.workspace
        self.evidence = step.evidence
        self.store = session.store
        self.run = session.row
        self.plan = session.plan
        self.options = session.options
        self.placement = session.placement
        self.artifact = session.artifact
        self.home = session.context.home
        self.recipe = session.recipe  # The folder of the run's own copy.
        self.run_dir = session.run_dir
        self.project_dir = session.project_dir
        self.project = session.bindings.project
        self.hidden = session.bindings.hidden
        self.redactor = session.bindings.redactor
        self.redact = self.redactor.clean
        self.say = session.say
        self.node = node
        self.entry = entry
        self.outputs = NodeOutputs(step.evidence, node.name, node.outputs)
        self.seconds = 60 * (node.timeout_minutes or DEFAULT_MINUTES)
        self.lane = ""
        self.prompt = ""
        self.notes = NodeNotes(step)
        self.label = ""  # Starts the names of its prompts and replies, where it shares a step with other calls.
        self.began = time.time()
        self._deadline = time.monotonic() + self.seconds
        self._stopped_at: float | None = None  # When the watchdog told the handler to stop.
        self._timed_out = False

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def kickoff(self) -> Kickoff:
        return self._session.bindings.kickoff

    @property
    def launch(self) -> Launcher:
        """Runs a command in the run's sandbox, which is chosen when this is first read."""
        return self._session.bindings.launch

    @property
    def ledger(self) -> Ledger:
        return self._session.ledger

    @property
    def caps(self) -> Caps:
        return self._session.bindings.caps

    def take_notes(self, turn: Entry) -> str:
        """A message with the person's notes that the model has not been told yet, or "" if there are none.

        `turn` is the entry of the model call that will carry it. A resume gets the same message for the same call.
        """
        return notes_text(self.notes.take(turn))

    def submode(self) -> Submode | None:
        """The registered script that does this node's work in place of a model, if there is one."""
        return self._session.bindings.submode_of(self.node)

    def providers(self) -> list[ProviderSpec]:
        """The node's lane and its fallbacks."""
        return self._session.bindings.chain(self.node, self.lane)

    def challengers(self) -> list[ProviderSpec]:
        """The providers that may write tests against the work. There may be none."""
        return self._session.bindings.challengers(self.node.lane)

    def mcp_servers(self) -> list[McpServer]:
        return self._session.bindings.mcp_servers(self.node)

    def child_recipe(self) -> ChildRecipe:
        child, bindings = self._session.bindings.child(self.node)
        return ChildRecipe(bindings.plan, bindings.recipe, child.pin)

    def is_system_only(self, path: str) -> bool:
        """Whether no model may read that file of the run directory."""
        return self._session.bindings.hides(path)

    def acceptance_checks(self) -> list[Check]:
        """The verifier results that `accept` has recorded, oldest first."""
        return [check for check in self._session.checks if check.step == ACCEPT]

    def require_intact_artifact(self) -> None:
        """Raise if the artifact was changed, other than by a step that is still running."""
        self.artifact.require_intact(self._session.in_flight)

    def perform(self, *, in_this_thread: bool = False) -> Outcome:
        """`in_this_thread` saves two thread switches. It is for a step that the loop can start again; see loop.py."""
        handler = HANDLERS[self.node.type]
        if stop := self._check_inputs():
            return stop
        if not self.entry.begun:
            self.outputs.prepare()
        if self.node.edits:
            self.workspace.reset()
            if self.node.name == self.plan.producer and any(check.counter_examples for check in self._session.checks):
                from mini_ork.runtime.counter_examples import join_patch

                join_patch(self.step, self.entry.named("counter-examples"))
        with scoped_environ({"MINI_ORK_NODE": self.node.name, **self.node.env}, private=True):
            self._prepare(handler)
            if handler.phase != "main":
                outcome = self._call(handler)
            else:
                outcome = self._watched_by_loop(handler) if in_this_thread else self._watched(handler)
        return self._concluded(outcome)

    def is_overdue(self) -> bool:
        """The watchdog. It stops a handler whose time is up, and says when one that was stopped has had its grace."""
        now = time.monotonic()
        if self._stopped_at is None:
            spare = GRACE_SECONDS if HANDLERS[self.node.type].built_in else 0  # Built-in ones keep time themselves.
            if not self.step.cancel.is_set() and now < self._deadline + spare:
                return False
            self._timed_out = not self.step.cancel.is_set()
            self._stopped_at = now
            self.step.cancel.set()
        return now >= self._stopped_at + GRACE_SECONDS

    def give_up(self) -> Outcome:
        """End an overdue call without its handler. A thread cannot be killed, so that one is left behind."""
        return self._concluded(self._outcome_of(None))

    def invoke(self, handler: Handler) -> object:
        return handler.function(self if handler.built_in else self._for_extension())

    def _check_inputs(self) -> Outcome | None:
        evidence = self.evidence
        evidence.require_intact([each.path for each in self.node.inputs if evidence.record_of(each.path)])
        return missing_input(self.node, evidence.folder.files)

    def _prepare(self, handler: Handler) -> None:
        node, session = self.node, self._session
        self.lane = session.bindings.lane_of(node, self.step.round, (session.store, session.row.id))
        if handler.phase == "main" and (node.prompt or node.calls_model):
            from mini_ork.runtime.prompts import assemble_prompt

            self.prompt = assemble_prompt(self.step, node, self.notes.in_prompt)

    def _for_extension(self) -> NodeDispatch:
        node, session = self.node, self._session
        return NodeDispatch(
            run_dir=session.run_dir,
            node_id=node.name,
            node_type=node.type,
            lane=self.lane,
            prompt_ref=node.prompt,
            prompt=self.prompt and "\n".join(filter(None, (self.prompt, notes_text(self.notes.pending())))),
            recipe=session.row.recipe,
            task_class=session.row.task_class,
            run_id=session.row.id,
            round=self.step.round,
            plan_path=session.plan_path,
            workspace=self.workspace.path,
            inputs=self._inputs(),
            outputs={output.name: session.run_dir / output.path for output in node.outputs},
            findings=tuple(f"{each.source}: {each.detail or each.reason}" for each in self.step.start.findings),
            item=self.step.value,
            extra=node.extra,
            parameters=session.options.parameters,
        )

    def _inputs(self) -> dict[str, Path | list[Path]]:
        ports: dict[str, list[Path]] = {}
        for each in self.node.inputs:
            if self.evidence.folder.files(each.path):
                ports.setdefault(each.port, []).append(self.run_dir / each.path)
        many = {each.port for each in self.node.inputs if each.many}
        return {port: paths if port in many else paths[-1] for port, paths in ports.items()}

    def _call(self, handler: Handler) -> Outcome:
        try:
            return as_outcome(self.invoke(handler))
        except CapReached as cap:
            return self.step.blocked_by_cap(cap.subject, cap.detail)
        except MiniOrkError:
            raise
        except (Exception, SystemExit) as error:
            if handler.built_in and not isinstance(error, SystemExit):
                raise
            import traceback

            evidence = self.step.evidence_path(TRACEBACK)
            self.evidence.write(evidence, traceback.format_exc())
            return unverified("handler_error", f"{type(error).__name__}: {error}")._replace(evidence=evidence)

    def _answer(self, handler: Handler) -> Outcome | BaseException:
        try:
            return self._call(handler)
        except BaseException as error:
            return error

    def _watched(self, handler: Handler) -> Outcome:
        """Call the handler in another thread, and be its watchdog."""
        answers: SimpleQueue[Outcome | BaseException] = SimpleQueue()
        in_background(lambda: answers.put(self._answer(handler)))
        while not self.is_overdue():
            with suppress(Empty):
                return self._outcome_of(answers.get(timeout=_POLL_SECONDS))
        return self._outcome_of(None)

    def _watched_by_loop(self, handler: Handler) -> Outcome:
        self._session.watched[self] = self.step.start
        answer = copy_context().run(self._answer, handler)
        if not self._session.watched.pop(self, None):
            raise LeftBehind
        return self._outcome_of(answer)

    def _outcome_of(self, answer: Outcome | BaseException | None) -> Outcome:
        """An answer that came after the handler was told to stop does not count."""
        if self._timed_out:
            return unverified("timeout", f"{self.node.name} did not end within {self.seconds / 60:g} minutes")
        if answer is None or self._stopped_at is not None:
            raise Cancelled
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def _concluded(self, outcome: Outcome) -> Outcome:
        return as_advice(self.node, self._recorded(outcome))

    def _recorded(self, outcome: Outcome) -> Outcome:
        """Record the node's outputs and edits, pass or fail. UNVERIFIED or BLOCKED work is done again on a resume."""
        self.outputs.adopt()
        self.artifact.adopt_loose(self.node.name)
        if outcome.result in (Result.UNVERIFIED, Result.BLOCKED):
            return outcome
        if self.node.edits:
            self.step.checkpoint()
        if outcome.stops:
            return outcome
        return self.outputs.missing() or self.outputs.malformed() or self.outputs.incomplete(self.began) or outcome
