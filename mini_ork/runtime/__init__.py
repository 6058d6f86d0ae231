"""Executes compiled plans. These are the names that a run module imports. The runtime never imports the compiler."""

from mini_ork.runtime.options import Options
from mini_ork.runtime.recipe_modules import require_format
from mini_ork.runtime.result import RunResult
from mini_ork.runtime.start import execute
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import (
    Condition,
    Contract,
    Deliverable,
    Edge,
    Gate,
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

__all__ = [
    "Condition", "Contract", "Deliverable", "Edge", "Gate", "Input", "Loop", "Node", "Options", "Outcome", "Output",
    "Plan", "Recursion", "Retry", "Role", "Route", "Run", "RunResult", "Step", "Verifier", "execute", "require_format",
]  # fmt: skip
