"""`doctor`'s trial of a lane: have its model read a file with a tool, then ask for a structured reply.

The requests have the form of a run's, so a server that would refuse a run refuses the trial.
"""

import secrets
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, Message, ProviderSpec, Tool, dispatch
from mini_ork.json_text import json_objects
from mini_ork.process.command import Launcher, base_environment
from mini_ork.runtime.llm.billing import Caller, charge_for, tokens_sent
from mini_ork.state.costs import record_charge
from mini_ork.state.db import Store

_DOCTOR = Caller("doctor", "doctor", "doctor", round=1, iteration=1, node_type="researcher")
_SECONDS = 90.0
_FILE = "word.txt"
_SYSTEM = "This is a short test of your connection. Be brief."
_READ_IT = f"Use a tool to read the file {_FILE}, and say the word that it holds."
_AS_JSON = 'Reply with one JSON object: {"word": "the word"}.'
_SCHEMA = {
    "type": "object",
    "properties": {"word": {"type": "string"}},
    "required": ["word"],
    "additionalProperties": False,
}
_READ = Tool(
    "read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
)


class Trial(NamedTuple):
    """How a lane did."""

    last: DispatchResult  # A failure ends the trial.
    asked_for: str  # What the last call asked for.
    used_tool: bool | None  # Whether the file's word came back. None for a lane that has no tools.
    structured: bool
    cost_usd: float
    seconds: float


def try_lane(spec: ProviderSpec, launch: Launcher, store: Store) -> Trial:
    """Make up to three small calls, and charge each to the ledger."""
    with tempfile.TemporaryDirectory(prefix="mini-ork-doctor-") as name:
        folder, word, began = Path(name).resolve(), f"word{secrets.token_hex(3)}", time.monotonic()
        (folder / _FILE).write_text(f"{word}\n", encoding="utf-8")
        request = DispatchRequest(
            _READ_IT,
            _DOCTOR.step,
            _DOCTOR.node_type,
            folder,
            folder,
            timeout=_SECONDS,
            env=base_environment(),
            launch=launch,
            system=_SYSTEM,
        )
        calls = _Calls(spec, store)
        if spec.tool_calls:
            last = _through_tool_loop(calls, request._replace(toolset=(_READ,)), word)
        else:
            # An agent has tools of its own. A lane with none is told the word.
            task = f"The word is {word}." if spec.edits_in_reply else _READ_IT
            last = calls.ask("a structured reply", request._replace(prompt=f"{task} {_AS_JSON}", schema=_SCHEMA))
    used_tool = any(word in reply.text for reply in calls.replies)
    return Trial(
        last,
        calls.asked_for,
        None if spec.edits_in_reply and not spec.tool_calls else used_tool,
        any("word" in found for found in json_objects(last.text)),
        calls.cost_usd,
        time.monotonic() - began,
    )


class _Calls:
    def __init__(self, spec: ProviderSpec, store: Store) -> None:
        self._spec = spec
        self._store = store
        self.replies: list[DispatchResult] = []
        self.asked_for = ""
        self.cost_usd = 0.0

    def ask(self, what: str, request: DispatchRequest) -> DispatchResult:
        self.asked_for = what
        spec, sent, began = self._spec, tokens_sent(request), time.monotonic()
        charge = charge_for(_DOCTOR, spec, DispatchResult(model=spec.model), sent, 0.0)._replace(failure="interrupted")
        try:
            result = dispatch(request, spec)
            charge = charge_for(_DOCTOR, spec, result, sent, time.monotonic() - began)
        finally:  # The provider has the prompt of an interrupted call too.
            record_charge(self._store, charge)
        self.cost_usd += charge.cost_usd or 0.0
        self.replies.append(result)
        return result


def _through_tool_loop(calls: _Calls, request: DispatchRequest, word: str) -> DispatchResult:
    """A turn to call the tool, one to take its result, and a last one under the schema."""
    messages: list[Message] = []
    for what in ("a tool call", "the turn after a tool call"):
        result = calls.ask(what, request._replace(messages=tuple(messages)))
        if result.failure:
            return result
        messages.append(Message("assistant", result.text, result.tool_calls, native=result.native))
        messages += [Message("tool", word, call_id=call.id) for call in result.tool_calls]
        if not result.tool_calls:
            break
    final = request._replace(messages=(*messages, Message("user", _AS_JSON)), must_answer=True, schema=_SCHEMA)
    return calls.ask("a structured reply", final)
