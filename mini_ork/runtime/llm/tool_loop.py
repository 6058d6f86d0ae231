"""A node's agent on an HTTP lane: its conversation, new or continued, and the edits that its answer may hold."""

from __future__ import annotations

from mini_ork.checkpoints.journal import Entry
from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, ProviderSpec
from mini_ork.dispatch.tools.edit_formats import read_edits
from mini_ork.dispatch.tools.edits import EditError, apply_reply
from mini_ork.runtime.llm.conversation import Conversation
from mini_ork.runtime.llm.history import History
from mini_ork.runtime.llm.node_tools import NodeTools
from mini_ork.runtime.llm.opening import help_without_tools, open_conversation
from mini_ork.runtime.llm.rounds import Rounds
from mini_ork.runtime.node_call import NodeCall


def run_agent(call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> DispatchResult:
    """Run the loop to the model's final answer. Raises EditError if the edits in its reply cannot be applied."""
    agent = _Agent(call, entry, spec, request)
    try:
        return agent.work()
    finally:
        agent.conversation.save_transcript()


class _Agent:
    def __init__(self, call: NodeCall, entry: Entry, spec: ProviderSpec, request: DispatchRequest) -> None:
        self._call = call
        self._entry = entry
        self._spec = spec
        tools = NodeTools(call, request)
        self._request = request = request._replace(toolset=tools.toolset)
        self._rounds = Rounds(call, entry, spec, request)
        if resumed := self._rounds.resume():
            self._opening, history = resumed.opening, resumed.history
        else:
            self._opening = open_conversation(call, entry.next(), spec, request)
            history = History(self._opening.excerpt, self._opening.task, spec.context_tokens)
        request = request._replace(system=self._opening.system)
        self.conversation = Conversation(call, entry, spec, request, tools, history)
        if resumed:
            self.conversation.tell(resumed.message, "Added to the conversation of an earlier round")

    def work(self) -> DispatchResult:
        result = self.conversation.converse()
        try:
            self._apply_edits_in(result)
        except EditError as error:
            complaint = f"Nothing was changed. {error.message}"
            unseen = self._opening.system and not self.conversation.used_tools
            self.conversation.tell(
                help_without_tools(self._call, self._entry.named("help"), self._spec, complaint)
                if unseen
                else complaint
            )
            result = self.conversation.converse()
            self._apply_edits_in(result)
        if not result.failure:
            self._rounds.keep(self._opening, self.conversation.history)
        return result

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
        idle = not self.conversation.used_tools and call.workspace.tree == call.workspace.base_tree
        try:
            if call.workspace.tree == self._opening.tree and (idle or read_edits(reply)):
                apply_reply(reply, self._request.workspace, self._opening.shown)
                call.step.checkpoint()
        except EditError as error:
            return error.message
        return ""
