"""A model that answers with tests: it explores the project, hands in test files, and hears what they showed.

It works in checkouts of its own, with no git history and no run directory, so it knows only what it is shown.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.certify.trial import MOST_FILES, TASK, Claim, Finding, TestFile, TestResult, refusal, try_tests
from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.backends.http import encodable
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, Message, ProviderSpec, Tool, ToolCall
from mini_ork.dispatch.tools.display import USUAL_CHARACTERS, clipped
from mini_ork.dispatch.tools.toolset import Actions, FileEditor, FileReader, ToolError, perform, toolset_for
from mini_ork.errors import Cancelled
from mini_ork.json_text import json_objects
from mini_ork.runtime.llm.activity import watched_tool
from mini_ork.runtime.llm.billing import paid_call
from mini_ork.runtime.llm.conversation import Conversation
from mini_ork.runtime.llm.history import History
from mini_ork.runtime.llm.model_calls import lanes_to_try
from mini_ork.runtime.llm.opening import SYSTEM
from mini_ork.runtime.node_call import NodeCall
from mini_ork.verify.subject import Subject
from mini_ork.wording import counted
from mini_ork.workflow.outcome import Blame, Outcome, unverified

MOST_TURNS = 20
_HAND_INS = 2
_COMMAND_SECONDS = 120
_TEXT = {"type": "string"}
_FILE = {
    "path": _TEXT,
    "content": _TEXT,
    "kind": {"type": "string", "enum": list(Claim)},
    "rests_on": {**_TEXT, "description": "An exact quotation that calls for this behaviour. A line of code will do."},
    "source": {
        **_TEXT,
        "description": f"`{TASK}`, or for a neighbour the base's file that is quoted: docs, code or a test.",
    },
}
_FILES = {"type": "object", "properties": _FILE, "required": list(_FILE)[:4], "additionalProperties": False}
_HAND_IN = Tool(
    "hand_in",
    "Hand in test files, which are then run. If all is well, that ends your step. You may correct them once: a file "
    "replaces the one with its path. Empty content withdraws a file.",
    {"type": "object", "properties": {"files": {"type": "array", "items": _FILES}}, "required": ["files"]},
)
_RUN = "Run bash in the project's root. File changes are discarded after each call."
_SIDES = {"on": {"type": "string", "enum": ["head", "base", "both"]}}
_WORDS = {
    Finding.RELATION: "red on the base, green on the head",
    Finding.DIFFERENTIAL: "green on both",
    Finding.UNRELATED: "green on both, and not seen to reach the changed code",
    Finding.REGRESSION: "COUNTER-EXAMPLE: green on the base, red on the head",
    Finding.INCOMPLETE: "COUNTER-EXAMPLE: red on both",
    Finding.UNGROUNDED: "red on the head, without a true quotation",
    Finding.DROPPED: "dropped",
}
_OBJECTIONS = (Finding.REGRESSION, Finding.INCOMPLETE, Finding.UNGROUNDED)
_WEIGH = (
    'For those that stand, give as your final answer {"clear": true or false, "why": "..."}. It is true, and refutes '
    "the change, if the change fails at something that the task plainly asks for, or gives a wrong result in ordinary "
    "use. It is false, and a person decides, if a careful maintainer who saw the failures might merge the change all "
    "the same: the input is rare or contrived, the difference is cosmetic, or the task can be read either way."
)
_DETAILED = 6  # Results of one file whose output is shown.


class Attempt(NamedTuple):
    """The files that stand, and what their tests showed."""

    files: tuple[TestFile, ...] = ()
    results: tuple[TestResult, ...] = ()
    hand_ins: int = 0
    lane: str = ""
    doubt: str = ""  # Why the model thinks that a maintainer might accept the change despite its counter-examples.

    def found(self, *findings: Finding) -> list[TestResult]:
        return [each for each in self.results if each.finding in findings]

    def to_json(self) -> dict[str, Any]:
        files, results = ([each._asdict() for each in part] for part in (self.files, self.results))
        return {**self._asdict(), "files": files, "results": results}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Attempt:
        files, results = map(TestFile.from_json, data["files"]), map(TestResult.from_json, data["results"])
        return cls(tuple(files), tuple(results), data["hand_ins"], data["lane"], data.get("doubt", ""))


def ask_for_tests(
    call: NodeCall, lanes: Sequence[ProviderSpec], subject: Subject, task: str, prompt: str
) -> Attempt | Outcome:
    """What the first lane to answer handed in, or an UNVERIFIED outcome. Each lane must be able to call tools.

    For a change whose head is its base, the model is asked only for tests that fail there.
    """
    entry = call.entry.next()
    if (recorded := entry.recorded) is not None:
        return Attempt.from_json(recorded)
    call.evidence.write(call.step.evidence_path(f"{call.label}prompt.md"), prompt)
    subject.sites.shows_history = False
    errors = []
    for spec in lanes_to_try(call, entry, lanes):
        call.notes.start_over()
        with _Bench(call, entry.named(spec.name), spec, subject, task) as bench:
            result = bench.converse(prompt)
        if not result.failure:
            attempt = bench.attempt._replace(doubt=_doubt(result.text))
            entry.record(attempt.to_json())
            return attempt
        errors.append(f"lane {spec.name}: {result.error}")
    return unverified(f"provider_{result.failure}", "\n".join(errors), Blame.PROVIDER)


def _doubt(answer: str) -> str:
    weighed = [each for each in json_objects(answer) if "clear" in each]
    return str(weighed[-1].get("why") or "It gave no reason.") if weighed and weighed[-1]["clear"] is False else ""


class _Bench(ExitStack):
    """One lane's tools. Whatever it has handed in is journalled at once, so a resume runs no test again."""

    def __init__(self, call: NodeCall, entry: Entry, spec: ProviderSpec, subject: Subject, task: str) -> None:
        super().__init__()
        self._call, self._entry, self._spec, self._subject, self._task = call, entry, spec, subject, task
        self._kept = entry.named("tests")
        self.attempt = Attempt.from_json(self._kept.recorded) if self._kept.recorded else Attempt(lane=spec.name)
        self._reproduces = subject.change.base == subject.change.head
        empty = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mini-ork-challenger-"))).resolve()
        node, step = call.node, call.step
        self._request = DispatchRequest(
            "",
            node.name,
            node.type,
            empty,
            empty,
            step.round,
            step.item,
            tools=(),
            cancel=step.cancel,
            launch=call.launch,
        )
        reader = FileReader(self.enter_context(subject.sites.at(subject.change.head)).path, call.home)
        self._actions: Actions = {
            "read": FileEditor(reader, self._request).read,
            "search": reader.search,
            "run": self._run,
            "hand_in": self._hand_in,
        }
        arguments = {"command": _TEXT, **({} if self._reproduces else _SIDES)}
        run = Tool("run", _RUN, {"type": "object", "properties": arguments, "required": ["command"]})
        self.toolset = (*toolset_for(self._request._replace(tools=("read", "search"))), run, _HAND_IN)

    def converse(self, prompt: str) -> DispatchResult:
        call, spec = self._call, self._spec._replace(max_turns=min(self._spec.max_turns, MOST_TURNS))
        if not spec.tool_calls:  # An agent CLI, which gets these tools and none of its own.
            served = {"mcp_tools": self.toolset, "call_mcp": lambda asked, _: self._perform(asked)}
            return paid_call(call, self._entry.next(), spec, self._request._replace(prompt=prompt, **served))  # type: ignore[arg-type]
        history = History("", prompt, spec.context_tokens)
        conversation = Conversation(call, self._entry, spec, self._request._replace(system=SYSTEM), self, history)
        try:
            return conversation.converse(until=self._is_settled)
        finally:
            conversation.save_transcript()

    def answer(self, entry: Entry, calls: Sequence[ToolCall]) -> list[Message]:
        if (texts := entry.recorded) is None:
            texts = [watched_tool(self._call, each, self._perform) for each in calls]
            entry.record(texts)
        return [Message("tool", text, call_id=each.id) for each, text in zip(calls, texts, strict=True)]

    def _is_settled(self) -> bool:
        """Whether the model has nothing left to decide, so that another turn would only cost tokens."""
        attempt = self.attempt
        if self._reproduces:
            return bool(attempt.found(Finding.INCOMPLETE)) or attempt.hand_ins >= _HAND_INS
        if attempt.found(*_OBJECTIONS):
            return False
        complete = attempt.found(Finding.RELATION) and attempt.found(Finding.DIFFERENTIAL)
        return bool(complete and not attempt.found(Finding.DROPPED)) or attempt.hand_ins >= _HAND_INS

    def _perform(self, asked: ToolCall) -> str:
        if self._call.step.cancel.is_set():
            raise Cancelled
        return clipped(encodable(self._call.redact(perform(asked, self.toolset, self._actions))))

    def _run(self, command: str, on: str = "head") -> str:
        change, said = self._subject.change, {}
        for side in ("base", "head") if on == "both" else (on,):
            with self._subject.sites.at(change.base if side == "base" else change.head) as site:
                caches = self._call.workspace.caches(site.path)
                env = {name: str(path) for name, path in caches.items()}
                ran = site.run(command, env=env, limit=_COMMAND_SECONDS, writable=caches.values())
            ending = "Stopped: its time ran out." if ran.timed_out else f"Exit code {ran.code}."
            said[side] = f"{clipped(self._call.redact(ran.output), USUAL_CHARACTERS)}\n{ending}".lstrip("\n")
        if len(set(said.values())) > 1:
            return "\n\n".join(f"On the {side}:\n{text}" for side, text in said.items())
        return ("The same on both:\n" if on == "both" else "") + next(iter(said.values()))

    def _hand_in(self, files: list[dict[str, str]]) -> str:
        attempt, clean = self.attempt, self._call.redact
        given = {each["path"]: TestFile.from_json({**each, "content": clean(each["content"])}) for each in files}
        new = [file for file in given.values() if file.content.strip() and file not in attempt.files]
        kept = [file for file in attempt.files if given.get(file.path, file) == file]
        if new and attempt.hand_ins >= _HAND_INS:
            raise ToolError("you have corrected your files once already. You can only withdraw one now.")
        if len(new) + len(kept) > MOST_FILES:
            raise ToolError(f"hand in at most {MOST_FILES} files.")
        if refused := [f"{file.path}: {why}" for file in new if (why := refusal(self._subject.change, file))]:
            raise ToolError("\n".join(["nothing was handed in.", *refused]))
        tried = [each._replace(detail=clean(each.detail)) for each in try_tests(self._subject, new, self._task)]
        results = [each for each in attempt.results if any(each.file == file.path for file in kept)]
        self.attempt = Attempt((*kept, *new), (*results, *tried), attempt.hand_ins + bool(new), attempt.lane)
        self._kept.record(self.attempt.to_json())
        return "\n\n".join([*(self._told(file) for file in self.attempt.files), self._advice()])

    def _told(self, file: TestFile) -> str:
        results = [each for each in self.attempt.results if each.file == file.path]
        lines = [f"{file.path}:"]
        for finding, words in _WORDS.items():
            if found := [each for each in results if each.finding is finding]:
                reproduced = self._reproduces and finding is Finding.INCOMPLETE
                lines.append(f"{counted(len(found), 'test')} {'red' if reproduced else words}")
                lines += [f"- {each.test}\n{each.detail}" for each in found[:_DETAILED] if each.detail]
                lines += [f"- {each.test}" for each in found[_DETAILED:] if each.detail]
        return "\n".join(lines)

    def _advice(self) -> str:
        attempt = self.attempt
        if self._is_settled():
            return "That is all that is needed."
        last = attempt.hand_ins >= _HAND_INS
        if attempt.found(*_OBJECTIONS):
            way = "withdraw its file" if last else "hand in its file again without it"
            return f"If a counter-example is not fair, {way}. {_WEIGH}"
        needed = (
            "A red test is"
            if self._reproduces
            else "A bug test that turns green and a neighbour that reaches the changed code are"
        )
        return f"{needed} needed. You may correct your files once, or give your final answer."
