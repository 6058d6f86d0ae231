"""The tool loop of HTTP lanes: ask, run the tools that the model calls, and ask again until it answers.

Every step is journalled, so a resume goes through the same conversation without paying for a turn or redoing an edit.
"""

from __future__ import annotations

from enum import StrEnum
from urllib.parse import quote

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, Failure, Message, ProviderSpec
from mini_ork.dispatch.tools.edit_formats import read_edits
from mini_ork.dispatch.tools.edits import EditError, apply_reply
from mini_ork.json_text import json_objects
from mini_ork.runtime.llm.billing import paid_call
from mini_ork.runtime.llm.history import History
from mini_ork.runtime.llm.node_tools import NodeTools
from mini_ork.runtime.llm.opening import help_without_tools, open_conversation
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.prompts import section

_ANSWER_NOW = "You can call no more tools. Give your final answer now, in the form that the task asks for."


def run_agent(call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> DispatchResult:
    """Run the loop to the model's final answer. Raises EditError if the edits in its reply cannot be applied."""
    agent = _Agent(call, entry, spec, request)
    try:
        return agent.work()
    finally:
        agent.save_transcript()


class _RecoverableFailure(StrEnum):
    """A failed turn that the conversation can get past."""

    OVERFLOW = "overflow"
    SILENCE = "silence"  # Some models say nothing once their tools have done the work.


class _Agent:
    def __init__(self, call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> None:
        self._call = call
        self._entry = entry
        self._spec = spec
        self._tools = NodeTools(call, request)
        self._request = request._replace(toolset=self._tools.toolset)
        self._opening = open_conversation(call, entry.next(), spec, self._request)
        self._history = History(self._opening.excerpt, self._opening.task, spec.context_tokens)
        self._transcript = [section("Prompt", self._history.prompt)]
        self._entry_of_turn = entry  # The latest. Recording None there makes a resume ask again.
        self._used_tools = False
        self._turns_left = spec.max_turns if self._tools.toolset else 0

    def work(self) -> DispatchResult:
        result = self._converse()
        try:
            self._apply_edits_in(result)
        except EditError as error:
            complaint = f"Nothing was changed. {error.message}"
            unseen = self._opening.system and not self._used_tools
            self._tell(help_without_tools(self._call, self._spec, complaint) if unseen else complaint)
            result = self._converse()
            self._apply_edits_in(result)
        return result

    def save_transcript(self) -> None:
        """Numbered like the prompt's file, when the node asks more than once."""
        number = self._entry.position.rpartition(".[")[0].rpartition(".")[2]
        name = (
            f"{self._call.label}transcript-{quote(self._spec.name, safe='')}{'' if number == '1' else f'-{number}'}.md"
        )
        self._call.evidence.write(self._call.step.evidence_path(name), "\n\n".join(self._transcript) + "\n")

    def _converse(self) -> DispatchResult:
        while self._turns_left > 0:
            self._turns_left -= 1
            result = self._ask(final=False)
            if result is None or not (result.failure or result.tool_calls or self._has_form(result)):
                return self._final_answer()
            if result.failure or not result.tool_calls:
                return result
            self._use_tools(result)
        result = self._final_answer()
        return self._out_of_turns() if result.failure is Failure.EMPTY and self._used_tools else result

    def _out_of_turns(self) -> DispatchResult:
        error = f"the model used all of its turns (max_turns: {self._spec.max_turns}) and gave no final answer"
        advice = f'raise `max_turns` on "{self._spec.name}" in providers.yaml, then resume'
        return DispatchResult(failure=Failure.MAX_TURNS, error=f"{error}\nFix: {advice}")

    def _final_answer(self) -> DispatchResult:
        if self._history.messages and self._tools.toolset:
            self._tell(_ANSWER_NOW)
        result = self._ask(final=True)
        if result is None or not (result.failure or result.text.strip()):
            self._entry_of_turn.record(None)
            return DispatchResult(failure=Failure.EMPTY, error="the model gave no final answer")
        return result

    def _has_form(self, result: DispatchResult) -> bool:
        schema = self._request.schema
        return not schema or any(found.keys() & schema.get("properties", found) for found in json_objects(result.text))

    def _use_tools(self, result: DispatchResult) -> None:
        self._used_tools = True
        answers = self._tools.answer(self._entry.next(), result.tool_calls)
        self._history.messages += answers
        for call, answer in zip(result.tool_calls, answers, strict=True):
            self._transcript += [section(f"Call: {call.name}", call.arguments), section("Result", answer.text)]

    def _tell(self, text: str) -> None:
        self._history.messages.append(Message("user", text))
        self._transcript.append(section("Engine", text))

    def _ask(self, final: bool) -> DispatchResult | None:
        """None when the model has nothing to add to what its tools did."""
        self._history.fit()
        while (result := self._turn(final)) is _RecoverableFailure.OVERFLOW:
            if not self._history.overflowed():
                self._entry_of_turn.record(None)
                advice = "shorten the node's prompt and inputs, or use a model with a larger one"
                return DispatchResult(
                    failure=Failure.BAD_REQUEST, error=f"the task overflows the context window; {advice}"
                )
        if isinstance(result, _RecoverableFailure):
            return None
        if not result.failure:
            self._history.add_reply(result._replace(tool_calls=()) if final else result)
            self._transcript += [section("Model", result.text)] if result.text else []
        return result

    def _turn(self, final: bool) -> DispatchResult | _RecoverableFailure:
        """The schema waits for the final turn: under one, many servers cannot call a tool."""
        entry = self._entry_of_turn = self._entry.next()
        if isinstance(recorded := entry.recorded, str):
            return _RecoverableFailure(recorded)
        request = self._request._replace(
            system=self._opening.system,
            prompt=self._history.prompt,
            messages=tuple(self._history.messages),
            must_answer=final,
            schema=self._request.schema if final else None,
        )
        result = paid_call(self._call, entry, self._spec, request)
        if failure := self._recoverable_failure(result, final):
            self._call.step.record(entry, failure)
            return failure
        return result

    def _recoverable_failure(self, result: DispatchResult, final: bool) -> _RecoverableFailure | None:
        if result.failure is Failure.OVERFLOW:
            return _RecoverableFailure.OVERFLOW
        return (
            _RecoverableFailure.SILENCE if result.failure is Failure.EMPTY and self._used_tools and not final else None
        )

    def _apply_edits_in(self, result: DispatchResult) -> None:
        call, entry = self._call, self._entry.next()
        if result.failure or not call.node.edits:
            return
        if (complaint := entry.recorded) is None:
            complaint = self._try_edits(result.text)
            call.step.record(entry, complaint)
        if complaint:
            raise EditError(complaint)

    def _try_edits(self, reply: str) -> str:
        """A model that looked around and offers no edit means that none is needed."""
        call = self._call
        idle = not self._used_tools and call.workspace.tree == call.workspace.base_tree
        try:
            if call.workspace.tree == self._opening.tree and (idle or read_edits(reply)):
                apply_reply(reply, self._request.workspace, self._opening.shown)
                call.step.checkpoint()
        except EditError as error:
            return error.message
        return ""
