"""The registries of node types, implementer submodes and transforms, and what an extension's handler is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mini_ork.registry import Registry
from mini_ork.workflow.outcome import Outcome, Result, failed, unverified

Phase = Literal["early", "main"]
_BUILT_IN = {  # By module of runtime/nodes, the types that it registers.
    "checks": ("command", "verifier"),
    "delivery": ("publisher", "rollback", "finish"),
    "model_nodes": ("implementer", "reviewer", "researcher", "reflector", "eval"),
    "planner": ("planner",),
    "subgraph": ("subgraph",),
    "transform": ("transform",),
}


@dataclass
class NodeDispatch:
    """One node, ready to run. Only `run_dir` is needed to build one, as a unit test of a handler would."""

    run_dir: Path
    node_id: str = ""
    node_type: str = ""
    lane: str = ""
    prompt_ref: str | None = None
    prompt: str = ""  # Assembled, for a `main` handler of a model node or of a node with a prompt_ref.
    recipe: str = ""
    task_class: str = ""
    run_id: str = ""
    round: int = 1
    plan_path: Path = None  # type: ignore[assignment]
    workspace: Path = None  # type: ignore[assignment]
    inputs: Mapping[str, Path | list[Path]] = field(default_factory=dict)  # A list for a port that takes many.
    outputs: Mapping[str, Path] = field(default_factory=dict)
    findings: tuple[str, ...] = ()  # Why this round was asked for.
    item: Any = None  # For a partitioned node.
    extra: Mapping[str, Any] = field(default_factory=dict)  # The node's x- keys.
    parameters: Mapping[str, Any] = field(default_factory=dict)  # The run's, with defaults filled in.

    def __post_init__(self) -> None:
        if not isinstance(self.run_dir, Path):
            self.run_dir = Path(self.run_dir)
        self.plan_path = self.plan_path or self.run_dir / "plan.json"
        self.workspace = self.workspace or self.run_dir


HandlerFunction = Callable[[NodeDispatch], tuple[int, str] | Outcome]


class Handler(NamedTuple):
    """A registered function. An extension's takes a NodeDispatch, and a built-in one takes the engine's NodeCall."""

    function: Callable[..., object]
    phase: Phase = "main"
    built_in: bool = False


HANDLERS: Registry[Handler] = Registry(
    "node type", {name: f"mini_ork.runtime.nodes.{module}" for module, names in _BUILT_IN.items() for name in names}
)


def register_node_handler(type: str, fn: HandlerFunction, phase: Phase = "main") -> None:
    """An `early` handler gets no prompt, capability gate or watchdog."""
    if phase not in ("early", "main"):
        raise ValueError(f'phase is "early" or "main", not {phase!r}')
    HANDLERS.register(type, Handler(fn, phase))


class Submode(NamedTuple):
    results_artifact: str
    script: str


SUBMODES: Registry[Submode] = Registry("implementer submode")


def register_implementer_submode(recipe: str, node_id: str, results_artifact: str, script: str) -> None:
    """That implementer runs `script`, a file of its recipe, in place of a model. It must write `results_artifact`."""
    SUBMODES.register(f"{recipe}/{node_id}", Submode(results_artifact, script))


def as_outcome(answer: object) -> Outcome:
    """Convert what a handler returned."""
    match answer:
        case Outcome():
            return answer
        case (int(), "unverified"):
            return unverified("unverified", "its handler could not verify the work")
        case (0, str(reason)):
            return Outcome(Result.PASS, reason or "succeeded")
        case (int(code), str(reason)):
            return failed(reason or "failed", f"its handler returned {code}: {reason}")
    return unverified("bad_handler", f"its handler returned {answer!r}, not (rc, finish_reason)")


Transform = Callable[[NodeDispatch], tuple[int, str] | Outcome | None]


TRANSFORMS: Registry[Handler] = Registry("transform", {"panel.anonymize@v1": "mini_ork.runtime.nodes.transform"})


def register_transform(name: str, fn: Transform) -> None:
    """`fn(nd)` reads `nd.inputs` and writes `nd.outputs`. It returns None, or `(rc, finish_reason)`."""
    TRANSFORMS.register(name, Handler(fn))
