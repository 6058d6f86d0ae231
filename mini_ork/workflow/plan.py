"""The vocabulary of a run module: everything that the compiler decided, as plain values.

Paths of prompts and scripts are relative to the recipe, and those of outputs to the run directory, with `/`.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from mini_ork.workflow.outcome import Outcome

# The vocabulary of a run module: everything that the compiler decided, as plain values.
#
# Paths of prompts and scripts are relative to the recipe, and those of outputs to the run directory, with `/`.

FORMAT = 1
MODULE = "run.py"
ACCEPT = "accept"
MODEL_TYPES = frozenset({"planner", "researcher", "implementer", "reviewer", "reflector", "eval"})
CORE_TYPES = MODEL_TYPES | {"verifier", "command", "transform", "publisher", "rollback", "subgraph"}
# Names in the run directory that the engine writes, so no node may.
RESERVED_PATHS = frozenset(
    {"verdict.json", "kickoff.md", "artifact.patch", "salvage.patch", "retry-hint.json", "evidence"}
)
EMPTY: Mapping[str, Any] = MappingProxyType({})


class Gate(NamedTuple):
    type: str  # A built-in type, or one that register.py adds.
    condition: str = ""


class Condition(NamedTuple):
    """A test of a step's JSON output. Edges and loops refer to it by name."""

    name: str
    path: str
    pointer: str
    match: Any
    negate: bool = False


class Verifier(NamedTuple):
    """A verifier contract. With neither `script` nor `local`, it is bound by name before the first node."""

    name: str
    script: str | None = None
    local: bool = False  # The recipe holds its YAML, and the fields below are read from that.
    kind: str = "deterministic"
    command: str | None = None
    pass_codes: tuple[int, ...] = (0,)
    timeout_seconds: float | None = None
    allow_vacuous: bool = False
    settings: Mapping[str, Any] = EMPTY  # The contract's other keys.


class Output(NamedTuple):
    name: str
    path: str
    kind: str = "file"
    visibility: str = "consumer"
    declared: bool = True  # A declared output must be written; a default one need not be.


class Input(NamedTuple):
    """Another node's output, bound to a port or supplied as context (then `port` is the source's name)."""

    port: str
    source: str
    path: str
    required: bool = False
    many: bool = False


class Retry(NamedTuple):
    max_attempts: int = 3
    initial_interval: float = 1.0
    backoff_factor: float = 2.0
    max_interval: float = 60.0
    jitter: bool = True


class Node(NamedTuple):
    name: str
    type: str
    lane: str | None = None  # model_lane as written; a model node without one uses its type.
    prompt: str | None = None
    verifier: Verifier | None = None
    run: str | None = None
    pass_codes: tuple[int, ...] = (0,)
    edits: bool = False
    judges: bool = False  # A reviewer that gives a verdict rather than a text.
    transform: str | None = None
    recipe: str | None = None
    kickoff: str | None = None
    partition_key: str | None = None
    copies: int = 1
    tools: tuple[str, ...] | None = None
    capabilities: tuple[str, ...] = ()
    env: Mapping[str, str] = EMPTY
    timeout_minutes: float | None = None
    retry: Retry = Retry()
    strict_handshake: bool = False
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Output, ...] = ()
    extra: Mapping[str, Any] = EMPTY  # The node's x- keys.


class Deliverable(NamedTuple):
    """An entry of the contract's `outputs` or `required_artifacts`."""

    path: str
    required: bool = True
    in_repository: bool = False


class Contract(NamedTuple):
    expected_artifact: str
    failure_policy: str
    verifiers: tuple[Verifier, ...] = ()
    source_artifact: str | None = None  # As declared, and then required.
    artifact: str | None = None  # source_artifact, else the producer's output.
    outputs: tuple[Deliverable, ...] = ()
    path_template: str = ".mini-ork/artifacts/{run_id}/{task_class}"
    max_size_bytes: int = 0
    retention_days: int = 30


class Run(Protocol):
    """What a step's function may ask for. A live run journals every call; a dry run and a recipe test script them."""

    def gate(self, gate: Gate) -> Outcome | None:
        """None when the gate passes."""

    def dispatch(self, node: Node) -> Outcome:
        """Hand the node to the handler of its type."""

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        """The outcome, with the conditions that hold."""

    def each(self, node: Node, body: "StepFunction") -> Outcome:
        """Run `body` once for each item of a partitioned node."""

    def race(self, node: Node, body: "StepFunction", *verifiers: Verifier) -> Outcome:
        """Run copies of `body` apart, and keep the first whose work passes the verifiers."""

    def collect(self, contract: Contract) -> Outcome | None:
        """Fix the artifact that `accept` judges. None when every required output is there and within its size."""

    def verify(self, verifier: Verifier) -> Outcome:
        """Run one verifier of the contract, or reuse its node's result on the same artifact."""

    def conclude(self, *results: Outcome) -> Outcome:
        """The chain's answer, from each verifier's result in the contract's order."""


StepFunction = Callable[[Run], Outcome]


class Edge(NamedTuple):
    """A forward edge with more to say than its target's name."""

    to: str
    when: tuple[str, ...] = ()  # Taken if any of these conditions held; always, if there are none.
    order_only: bool = False  # The target waits for it, but it never counts as taken.


class Loop(NamedTuple):
    """Run `target` and what follows it again. Rounds are counted for the target, whichever loop spent them."""

    target: str
    rounds: int
    when: str | None = None
    recursive: bool = False


class Route(NamedTuple):
    """Where a failure goes: the loops while they have rounds, then a person, then the targets, else the run fails."""

    retries: tuple[Loop, ...] = ()  # One with `when` fires whenever that condition holds, on a success too.
    ask: bool = False
    escalates_to: tuple[str, ...] = ()


class Role(StrEnum):
    NODE = "node"
    ACCEPT = "accept"
    PUBLISH = "publish"
    ROLLBACK = "rollback"


class Step(NamedTuple):
    function: StepFunction
    node: Node | None = None  # None for `accept`.
    waits: int = 0  # Parents that are not on standby. The others count from the moment that they are woken.
    then: tuple[str | Edge, ...] = ()  # At most one entry for each target.
    on_failure: Route = Route()
    by_verifier: Mapping[str, Route] = EMPTY  # For `accept`: the route of the verifier that failed.
    repeats: tuple[Loop, ...] = ()  # Recursive forward edges: they fire on success, while they have rounds.
    standby: bool = False  # Runs only after a failure edge wakes it, or a step before it.
    serial: bool = False
    exclusive: bool = False  # Has the workspace alone.
    role: Role = Role.NODE

    @property
    def name(self) -> str:
        return self.node.name if self.node else ACCEPT

    @property
    def children(self) -> list[str]:
        return [edge if isinstance(edge, str) else edge.to for edge in self.then]


class Recursion(NamedTuple):
    budget_cap_total_usd: float | None = None
    budget_cap_per_iter_usd: float | None = None


class Plan(NamedTuple):
    format: int
    module: str  # The run module's __file__.
    task_class: str
    sources: Mapping[str, str]  # File in the recipe to its source_digest, for every file that shaped the plan.
    contract: Contract
    steps: tuple[Step, ...]  # In file order.
    producer: str | None = None
    edits: bool = False  # The run needs a worktree.
    risk_class: str = "low"
    budget_cap_usd: float | None = None
    max_parallel_runs: int | None = None
    recursion: Recursion = Recursion()


# The digest that ties a run module to the files it was compiled from.

ABSENT = "absent"


def source_digest(path: Path) -> str:
    """The same for any line ends, with or without a byte order mark. A file that appears later changes it too."""
    import hashlib  # Loading OpenSSL is slow, and a recipe with errors needs no digest.

    if not path.is_file():
        return ABSENT
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


# What can be reached in a graph of names.


def reachable(starts: Iterable[str], children: Mapping[str, Iterable[str]]) -> set[str]:
    seen = set(starts)
    pending = list(seen)
    while pending:
        fresh = set(children[pending.pop()]) - seen
        seen |= fresh
        pending.extend(fresh)
    return seen
