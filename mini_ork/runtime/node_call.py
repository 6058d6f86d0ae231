"""One dispatch of one node: the preamble, the handler under its watchdog, and the record of what it left."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from mini_ork.checkpoints.journal import Entry
from mini_ork.context import scoped_environ
from mini_ork.errors import INTERNAL, Cancelled, CapReached, MiniOrkError
from mini_ork.runtime.budget import blocked_by
from mini_ork.runtime.handlers import HANDLERS, Handler, NodeDispatch, as_outcome, is_built_in
from mini_ork.runtime.outputs import Outputs
from mini_ork.runtime.threads import in_background
from mini_ork.state.evidence import Evidence
from mini_ork.workflow.outcome import INTERNAL_ERROR, Outcome, Result, failed, unverified
from mini_ork.workflow.plan import Node

if TYPE_CHECKING:
    from mini_ork.runtime.step import LiveRun


# A bug in the engine stops a run UNVERIFIED, with its traceback in the evidence. It is never a verdict on the work.

TRACEBACK = "traceback.txt"


def internal_error(evidence: Evidence, path: str, trace: str) -> Outcome:
    """Keep the traceback at `path`, or in the outcome itself if that cannot be written."""
    with suppress(MiniOrkError, OSError):
        evidence.write(path, trace)
        detail = f"{INTERNAL}: {trace.strip().splitlines()[-1]}\nFix: report it with {evidence.folder.path / path}"
        return unverified(INTERNAL_ERROR, detail)._replace(evidence=path)
    return unverified(INTERNAL_ERROR, f"{INTERNAL}:\n{trace}")


# One dispatch of one node: the preamble, the handler under its watchdog, and the record of what it left.

DEFAULT_MINUTES = 30.0
GRACE_SECONDS = 2.0  # For a handler that was told to stop to end its processes.


class NodeCall:
    def __init__(self, run: LiveRun, node: Node, entry: Entry) -> None:
        self.run = run
        self.session = run.session
        self.desk = run.desk
        self.node = node
        self.entry = entry
        self.outputs = Outputs(run.session.evidence, node.name, node.outputs)
        self.seconds = 60 * (node.timeout_minutes or DEFAULT_MINUTES)
        self.lane = ""
        self.label = ""  # Starts the names of its prompts and replies, where it shares a step with other calls.
        self.began = time.time()
        self._deadline = time.monotonic() + self.seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def perform(self) -> Outcome:
        handler = HANDLERS[self.node.type]
        if stop := self._check_inputs():
            return stop
        if not self.entry.begun:
            self.outputs.prepare()
        if self.node.edits:
            self.desk.reset()
        with scoped_environ({"MINI_ORK_NODE": self.node.name, **self.node.env}, private=True):
            dispatch = self._prepared(handler)
            outcome = self._watched(handler, dispatch) if handler.phase == "main" else self._call(handler, dispatch)
        outcome = self._recorded(outcome)
        advisory = self.node.advisory and outcome.reason != INTERNAL_ERROR
        if advisory and outcome.result in (Result.FAIL, Result.UNVERIFIED):
            return Outcome(Result.PASS, "advisory", outcome.detail)  # Neither its answer nor its absence stops a run.
        return outcome

    def _check_inputs(self) -> Outcome | None:
        evidence = self.session.evidence
        evidence.require_intact([each.path for each in self.node.inputs if evidence.record_of(each.path)])
        if not any(each.required for each in self.node.inputs):
            return None
        bound = {each.port for each in self.node.inputs if evidence.folder.files(each.path)}
        absent = sorted({each.port for each in self.node.inputs if each.required} - bound)
        return failed("missing_input", f"nothing arrived on {', '.join(absent)}") if absent else None

    def _prepared(self, handler: Handler) -> NodeDispatch:
        node, session = self.node, self.session
        self.lane = session.bindings.lane_of(node, self.run.start.round, (session.store, session.row.id))
        return NodeDispatch(
            run_dir=session.run_dir,
            node_id=node.name,
            node_type=node.type,
            lane=self.lane,
            prompt_ref=node.prompt,
            prompt=self._prompt() if handler.phase == "main" and (node.prompt or node.calls_model) else "",
            recipe=session.row.recipe,
            task_class=session.row.task_class,
            run_id=session.row.id,
            round=self.run.start.round,
            plan_path=session.plan_path,
            workspace=self.desk.path,
            inputs=self.inputs(),
            outputs={output.name: session.run_dir / output.path for output in node.outputs},
            findings=tuple(f"{each.source}: {each.detail or each.reason}" for each in self.run.start.findings),
            item=self.run.value,
            extra=node.extra,
            engine=self,
        )

    def _prompt(self) -> str:
        from mini_ork.runtime.llm.prompts import assemble_prompt

        return assemble_prompt(self)

    def inputs(self) -> dict[str, Path | list[Path]]:
        ports: dict[str, list[Path]] = {}
        for each in self.node.inputs:
            if self.session.evidence.folder.files(each.path):
                ports.setdefault(each.port, []).append(self.session.run_dir / each.path)
        many = {each.port for each in self.node.inputs if each.many}
        return {port: paths if port in many else paths[-1] for port, paths in ports.items()}

    def _call(self, handler: Handler, dispatch: NodeDispatch) -> Outcome:
        try:
            return as_outcome(handler.function(dispatch))
        except CapReached as cap:
            return blocked_by(self.run, cap.subject, cap.detail)
        except MiniOrkError:
            raise
        except (Exception, SystemExit) as error:
            if is_built_in(handler) and not isinstance(error, SystemExit):
                raise
            import traceback

            evidence = self.run.evidence_path(TRACEBACK)
            self.session.evidence.write(evidence, traceback.format_exc())
            return unverified("handler_error", f"{type(error).__name__}: {error}")._replace(evidence=evidence)

    def _watched(self, handler: Handler, dispatch: NodeDispatch) -> Outcome:
        """A thread cannot be killed, so one that outlives its time is told to stop and is left behind."""
        answers: SimpleQueue[Outcome | BaseException] = SimpleQueue()

        def work() -> None:
            try:
                answers.put(self._call(handler, dispatch))
            except BaseException as error:
                answers.put(error)

        in_background(work)
        deadline = self._deadline + GRACE_SECONDS * is_built_in(handler)  # Those keep time themselves.
        while not self.run.cancel.is_set() and (left := deadline - time.monotonic()) > 0:
            with suppress(Empty):
                if isinstance(answer := answers.get(timeout=min(left, 0.1)), BaseException):
                    raise answer
                return answer
        stopped = self.run.cancel.is_set()
        self.run.cancel.set()
        with suppress(Empty):
            answers.get(timeout=GRACE_SECONDS)
        if stopped:
            raise Cancelled
        return unverified("timeout", f"{self.node.name} did not end within {self.seconds / 60:g} minutes")

    def _recorded(self, outcome: Outcome) -> Outcome:
        """Work that was judged counts, pass or fail. Work that trouble cut short is done again on a resume."""
        self.outputs.adopt()
        self.session.artifact.adopt_loose(self.node.name)
        if outcome.result in (Result.UNVERIFIED, Result.BLOCKED):
            return outcome
        if self.node.edits:
            self.run.checkpoint()
        return outcome if outcome.stops else self.outputs.missing() or self.outputs.incomplete(self.began) or outcome
