"""A conversation on an HTTP lane: ask, run the tools that the model calls, and ask again until it answers.

Every step is journalled, so a resume goes through the same conversation without paying for a turn or redoing an edit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Protocol
from urllib.parse import quote

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, Failure, Message, ProviderSpec, Tool, ToolCall
from mini_ork.json_text import json_objects
from mini_ork.runtime.llm.billing import paid_call
from mini_ork.runtime.llm.history import History
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.prompts import section

_ANSWER_NOW = "You can call no more tools. Give your final answer now, in the form that the task asks for."
_ANSWER_AGAIN = (
    "This note came before your reply was taken. Act on it, with your tools if you need them, "
    "then give your whole final answer again."
)


class Tools(Protocol):
    """The tools of a conversation."""

    @property
    def toolset(self) -> tuple[Tool, ...]: ...

    def answer(self, entry: Entry, calls: Sequence[ToolCall]) -> list[Message]:
        """A message for each call. It records them at `entry`, and repeats no call that is recorded there."""


class _RecoverableFailure(StrEnum):
    """A failed turn that the conversation can get past."""

    OVERFLOW = "overflow"
    SILENCE = "silence"  # Some models say nothing once their tools have done the work.


class Conversation:
    """`history` holds the opening, and `request` the system message and the schema of the answer.

    Call `converse` for an answer. To send the model back to work, `tell` it why and call `converse` again.
    Turns and tool results take their places in the journal from `entry.next()`.
    """

    def __init__(
        self, call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest, tools: Tools, history: History
    ) -> None:
        self.history = history
        self.used_tools = False
        self._call = call
        self._entry = entry
        self._spec = spec
        self._tools = tools
        self._request = request._replace(toolset=tools.toolset)
        self._transcript = [] if history.messages else [section("Prompt", history.prompt)]
        self._entry_of_turn = entry  # The latest. Recording None there makes a resume ask again.
        self._last_error = ""  # In the server's own words.
        self._turns_left = self._turns_allowed = spec.max_turns if tools.toolset else 0
        self._turn_with_notes = ""  # The position of the last turn that was given any.

    def converse(self, until: Callable[[], bool] = bool) -> DispatchResult:
        """The model's answer, or its lane's failure. No answer stands while a person's note is unread.

        Once `until` holds after a turn's tool calls, they were the answer.
        """
        result = self._work_to_answer(until)
        while not result.failure and self._hear_notes(_ANSWER_AGAIN):
            self._turns_left = self._turns_allowed
            result = self._work_to_answer(until)
        return result

    def tell(self, text: str, speaker: str = "Engine") -> None:
        self.history.messages.append(Message("user", text))
        self._transcript.append(section(speaker, text))

    def save_transcript(self) -> None:
        """Numbered like the prompt's file, when the node asks more than once."""
        number = self._entry.position.rpartition(".[")[0].rpartition(".")[2]
        name = (
            f"{self._call.label}transcript-{quote(self._spec.name, safe='')}{'' if number == '1' else f'-{number}'}.md"
        )
        self._call.evidence.write(self._call.step.evidence_path(name), "\n\n".join(self._transcript) + "\n")

    def _work_to_answer(self, until: Callable[[], bool]) -> DispatchResult:
        while self._turns_left > 0:
            self._turns_left -= 1
            result = self._ask(final=False)
            if result is None or not (result.failure or result.tool_calls or self._has_form(result)):
                return self._final_answer()
            if result.failure or not result.tool_calls:
                return result
            self._use_tools(result)
            if until():
                return DispatchResult()
        result = self._final_answer()
        return self._out_of_turns() if result.failure is Failure.EMPTY and self.used_tools else result

    def _hear_notes(self, advice: str = "") -> bool:
        """Tell the model the notes that go with its next turn. False if there are none."""
        if (turn := self._entry.peek()).position == self._turn_with_notes:
            return False
        notes = self._call.take_notes(turn)
        if notes:
            self._turn_with_notes = turn.position
            self.tell(f"{notes}\n\n{advice}".rstrip(), "User")
        return bool(notes)

    def _out_of_turns(self) -> DispatchResult:
        error = f"the model used all of its turns (max_turns: {self._spec.max_turns}) and gave no final answer"
        advice = f'raise `max_turns` on "{self._spec.name}" in providers.yaml, then resume'
        return DispatchResult(failure=Failure.MAX_TURNS, error=f"{error}\nFix: {advice}")

    def _final_answer(self) -> DispatchResult:
        if self.history.messages and self._tools.toolset:
            self.tell(_ANSWER_NOW)
        result = self._ask(final=True)
        if result is None or not (result.failure or result.text.strip()):
            self._entry_of_turn.record(None)
            return DispatchResult(failure=Failure.EMPTY, error="the model gave no final answer")
        return result

    def _has_form(self, result: DispatchResult) -> bool:
        schema = self._request.schema
        return not schema or any(found.keys() & schema.get("properties", found) for found in json_objects(result.text))

    def _use_tools(self, result: DispatchResult) -> None:
        self.used_tools = True
        answers = self._tools.answer(self._entry.next(), result.tool_calls)
        self.history.messages += answers
        for call, answer in zip(result.tool_calls, answers, strict=True):
            self._transcript += [section(f"Call: {call.name}", call.arguments), section("Result", answer.text)]

    def _ask(self, final: bool) -> DispatchResult | None:
        """None when the model has nothing to add to what its tools did."""
        if not (final and self._tools.toolset):  # Else a note waits for the answer, and gets turns to act on it.
            self._hear_notes()
        self.history.fit()
        while (result := self._turn(final)) is _RecoverableFailure.OVERFLOW:
            if not self.history.overflowed():
                self._entry_of_turn.record(None)
                advice = "shorten the node's prompt and inputs, or use a model with a larger one"
                error = f"the task overflows the context window; {advice}\n{self._last_error}"
                return DispatchResult(failure=Failure.OVERFLOW, error=error.rstrip())
        if isinstance(result, _RecoverableFailure):
            return None
        if not result.failure:
            self.history.add_reply(result._replace(tool_calls=()) if final else result)
            self._transcript += [section("Model", result.text)] if result.text else []
        return result

    def _turn(self, final: bool) -> DispatchResult | _RecoverableFailure:
        """The schema waits for the final turn: under one, many servers cannot call a tool."""
        entry = self._entry_of_turn = self._entry.next()
        if isinstance(recorded := entry.recorded, str):
            return _RecoverableFailure(recorded)
        request = self._request._replace(
            prompt=self.history.prompt,
            messages=tuple(self.history.messages),
            must_answer=final,
            schema=self._request.schema if final else None,
        )
        result = paid_call(self._call, entry, self._spec, request)
        self._last_error = result.error
        if failure := self._recoverable_failure(result, final):
            self._call.step.record(entry, failure)
            return failure
        return result

    def _recoverable_failure(self, result: DispatchResult, final: bool) -> _RecoverableFailure | None:
        if result.failure is Failure.OVERFLOW:
            return _RecoverableFailure.OVERFLOW
        silent = result.failure is Failure.EMPTY and self.used_tools and not final
        return _RecoverableFailure.SILENCE if silent else None
