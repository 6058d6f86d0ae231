"""What a run tells its listener as it works: its steps and verifiers, each tool call, and what each model used."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from mini_ork.workflow.outcome import Outcome

TOOL_START = "tool_start"
TOOL_END = "tool_end"
USAGE = "usage"  # What a model call that is still in flight has used so far.
MODEL_END = "model_end"
ACTIVITY = (TOOL_START, TOOL_END, USAGE, MODEL_END)  # Kept in the traces for onlookers. A resume ignores them.
RUN_END = "run_end"
ITEM_START = "item_start"
ITEM_END = "item_end"
VERIFIER_START = "verifier_start"
VERIFIER_END = "verifier_end"
DETAIL = (RUN_END, ITEM_START, ITEM_END, VERIFIER_START, VERIFIER_END)  # Neither stored nor shown as progress.


class RunSummary(NamedTuple):
    recipe: str
    status: str
    verdict: str | None = None
    cost_usd: float | None = None


class ToolUse(NamedTuple):
    """One tool call. Each text is one short line, without keys or control characters."""

    id: str  # The same at its start and its end, and for no other call.
    name: str
    subject: str  # The command, path or pattern.
    result: str = ""
    failed: bool = False
    seconds: float = 0.0


class ModelUse(NamedTuple):
    """What one attempt at a model call has used. A cost of None is unknown, which is not free."""

    id: str
    lane: str
    model: str
    input_tokens: int  # With those that the cache read or wrote.
    output_tokens: int
    cost_usd: float | None
    run_cost_usd: float | None  # Of the whole run and its children, with what calls in flight have reported.
    seconds: float
    failure: str = ""
    lane_kind: str = ""
    requested_model: str = ""  # `model` is the one that answered.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Event(NamedTuple):
    kind: str  # run, start, finish, note, or one of ACTIVITY or DETAIL
    step: str = ""
    round: int = 0
    outcome: Outcome | None = None
    text: str = ""  # The run's id for `run`, and the words of a `note`.
    run_id: str = ""  # Empty for a note from outside a run's steps.
    item: str = ""  # The part of a step that fans out.
    within: tuple[str, ...] = ()  # For a child run's event, the steps that lead to it, outermost first.
    tool: ToolUse | None = None
    model: ModelUse | None = None
    verifier: str = ""
    run: RunSummary | None = None  # For `run_end`, and for `run` in the process that executes it.

    def activity(self) -> dict[str, Any]:
        """What the traces keep of an ACTIVITY event, beside its kind, step and round."""
        tool, model = self.tool and self.tool._asdict(), self.model and self.model._asdict()
        return {"item": self.item, "tool": tool, "model": model}

    def with_activity(self, data: dict[str, Any]) -> Self:
        tool, model = data["tool"] and ToolUse(**data["tool"]), data["model"] and ModelUse(**data["model"])
        return self._replace(item=data["item"], tool=tool, model=model)


# Called in the thread that does the work, so from several at once where steps run side by side.
Listener = Callable[[Event], None]


def part_name(step: str, item: str) -> str:
    return f"{step}[{item}]" if item else step


def child_name(run_id: str) -> str:
    """A short name for a child run, where the step that started it is not known. Commands take an id's end."""
    return f"child {run_id[-4:]}"
