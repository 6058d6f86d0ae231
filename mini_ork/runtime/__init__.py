"""Executes compiled plans. These are the names that a run module imports. The runtime never imports the compiler."""

from typing import TYPE_CHECKING

from mini_ork.runtime.options import Options
from mini_ork.runtime.recipe_modules import require_format
from mini_ork.runtime.result import RunResult
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import (
    Condition,
    Contract,
    Deliverable,
    Edge,
    Gate,
    Grants,
    Input,
    Loop,
    Node,
    Output,
    Plan,
    Recursion,
    Retry,
    Role,
    Route,
    Run,
    Step,
    Verifier,
)

if TYPE_CHECKING:
    from mini_ork.runtime.start import execute

__all__ = [
    "Condition", "Contract", "Deliverable", "Edge", "Gate", "Grants", "Input", "Loop", "Node", "Options", "Outcome",
    "Output", "Plan", "Recursion", "Retry", "Role", "Route", "Run", "RunResult", "Step", "Verifier", "execute",
    "require_format",
]  # fmt: skip


if not TYPE_CHECKING:

    def __getattr__(name):
        """Load the engine when `execute` is first asked for. The board imports run modules only to read their plans."""
        if name != "execute":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mini_ork.runtime.start import execute

        return execute
