"""A recipe as typed values, as its author wrote it. Each `at` leads back to the place in the YAML."""

from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.load import Files
from mini_ork.compiler.part import Part
from mini_ork.workflow.plan import Deliverable, Gate, Node, Output


class Mode(StrEnum):
    SERIAL = "serial"
    PARALLEL = "parallel"
    PARTITIONED = "partitioned"
    SPECULATIVE = "speculative"


class Policy(StrEnum):
    REQUEST_CHANGES = "request_changes"
    ESCALATE = "escalate"
    ROLLBACK = "rollback"


class Flow(Enum):
    """What an edge does to the order of things, whatever else its type says."""

    FORWARD = auto()
    REPEAT = auto()  # A forward type with `recursive: true`.
    RETRY = auto()
    ESCALATE = auto()


class GateSpec(NamedTuple):
    at: Part  # The gate's type.
    gate: Gate
    when: str | None
    condition_at: Part


class Port(NamedTuple):
    at: Part
    required: bool
    many: bool


class OutputSpec(NamedTuple):
    at: Part
    output: Output


class NodeSpec(NamedTuple):
    at: Part
    node: Node  # What passes into the plan as written. Lowering adds the rest.
    mode: Mode
    gates: tuple[GateSpec, ...]
    ports: dict[str, Port]
    outputs: tuple[OutputSpec, ...]

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def type(self) -> str:
        return self.node.type


class EdgeSpec(NamedTuple):
    at: Part
    source: str
    target: str
    type: str
    flow: Flow
    recursive: bool = False
    max_rounds: int = 2
    from_output: str | None = None
    to_input: str | None = None
    implied: bool = False  # The compiler added it, for the `retries` edge at `at`.

    @property
    def tested(self) -> bool:
        """It has a condition on the source's output, not just a word that restates its type."""
        return isinstance(self.at["condition"].data, dict)


class DeliverableSpec(NamedTuple):
    at: Part  # The path.
    deliverable: Deliverable


class Recipe(NamedTuple):
    folder: Path
    files: Files
    default_gates: tuple[GateSpec, ...]
    nodes: tuple[NodeSpec, ...]
    edges: tuple[EdgeSpec, ...]
    policy: Policy | None
    source_artifact: str | None
    deliverables: tuple[DeliverableSpec, ...]
    max_iterations: int | None
    self_corrections: int
    whole: bool  # No node is left out for a fault of its own, so a name that is not here is really unknown.
