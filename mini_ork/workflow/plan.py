"""The types that a run module is written in: everything that the compiler decided, as plain values.

Paths of prompts and scripts are relative to the recipe, and those of outputs to the run directory, with `/`.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, StrEnum, auto
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol

from mini_ork.workflow.outcome import Outcome

FORMAT = 2
MODULE = "run.py"
ACCEPT = "accept"
PLAN_FILE = "plan.json"
ABSENT = "absent"  # The source_digest of a file that is not there.
MODEL_TYPES = frozenset({"planner", "researcher", "implementer", "reviewer", "reflector", "eval"})
CORE_TYPES = MODEL_TYPES | {"verifier", "command", "transform", "publisher", "rollback", "subgraph", "finish"}
# Names in the run directory that the engine writes, so no node may.
RESERVED_PATHS = frozenset(
    {"verdict.json", "kickoff.md", "artifact.patch", "salvage.patch", "retry-hint.json", "evidence"}
)
# The variables that a run gives its commands, apart from those of parameters. The last four are for fan-outs.
RUN_VARIABLES = frozenset(
    f"MINI_ORK_{name}"
    for names in (
        ("ROOT", "HOME", "DB", "RUN_ID", "RUN_DIR", "RECIPE", "RECIPE_DIR", "TASK_CLASS", "PLAN_PATH", "NODE", "ROUND"),
        ("SANDBOX", "PYTHON", "ITEM", "ITEM_FILE", "COPY", "OUTPUT_DIR"),
    )
    for name in names
)
EMPTY: Mapping[str, Any] = MappingProxyType({})

# The optional sections of a prompt.
Section = Literal["lessons", "repository", "artifact", "change", "verifier_results", "failures"]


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
    parameter: str | None = None  # It tests this parameter, and `path` is empty.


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
    schema: Mapping[str, Any] | None = None  # The JSON Schema that the file must satisfy.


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


class Grants(NamedTuple):
    """What a sandboxed command may reach beyond the workspace."""

    ports: tuple[int, ...] = ()
    sockets: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    network: bool = False
    registries: bool = False  # The user's settings and logins for package registries. Only a node can have it.

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Grants":
        return cls(
            ports=tuple(int(port) for port in data.get("ports", ())),
            sockets=tuple(data.get("sockets", ())),
            read=tuple(data.get("read", ())),
            write=tuple(data.get("write", ())),
            network=bool(data.get("network") or data.get("registries")),
            registries=bool(data.get("registries")),
        )

    def plus(self, other: "Grants") -> "Grants":
        lists = (self.ports + other.ports, self.sockets + other.sockets, self.read + other.read)
        return Grants(*lists, self.write + other.write, self.network or other.network)

    def in_words(self) -> list[str]:
        named = {"port": self.ports, "socket": self.sockets, "reading": self.read, "writing": self.write}
        listed = [f"{kind} {each}" for kind, values in named.items() for each in values]
        listed += ["your registry logins"] if self.registries else []
        return ["the network", *listed] if self.network else listed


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
    items_stand_alone: bool = False  # Each item works apart from the others, with the three fields below.
    item_verifiers: tuple[Verifier, ...] = ()
    item_rounds: int = 0  # How often a failed item is tried again.
    keeps_others: bool = False  # Failed items are left out, and the node goes on with the rest.
    copies: int = 1
    tools: tuple[str, ...] | None = None
    mcp: tuple[str, ...] = ()  # The names of its MCP servers.
    capabilities: tuple[str, ...] = ()
    env: Mapping[str, str] = EMPTY
    timeout_minutes: float | None = None
    retry: Retry = Retry()
    strict_handshake: bool = False
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Output, ...] = ()
    extra: Mapping[str, Any] = EMPTY  # The node's x- keys.
    sandbox: Grants = Grants()  # For a command, on top of the project's.
    # Traits. The type only selects a handler; whatever else depends on it is stated here.
    calls_model: bool = False
    sees: tuple[Section, ...] = ()
    checks: bool = False  # It tests the work, so with nothing to test it is vacuous.
    commentary: bool = False  # Its output is about the artifact and no part of it.
    advisory: bool = False  # Neither its failure nor its absence stops a run.
    implements: bool = False  # A submode may stand in for it, and its write-up goes into the commit message.
    reflects: bool = False  # Its output is a source of lessons.
    runs_child: bool = False
    runs_transform: bool = False
    parameters: Mapping[str, Any] = EMPTY  # For its child recipe, with placeholders as written.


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

    def scan_for_secrets(self) -> Outcome | None:
        """None unless the change adds the value of a known key."""

    def verify(self, verifier: Verifier) -> Outcome:
        """Run one verifier of the contract, or reuse its node's result on the same artifact."""

    def conclude(self, *results: Outcome) -> Outcome:
        """The chain's answer, from each verifier's result in the contract's order."""

    def check_plan(self, outcome: Outcome) -> Outcome:
        """After a pass, run the shell checks that the planner wrote. `outcome` stands unless one of them fails."""


StepFunction = Callable[[Run], Outcome]


class Flow(Enum):
    """What an edge does to the order of steps."""

    FORWARD = auto()
    REPEAT = auto()  # A forward type with `recursive: true`.
    RETRY = auto()
    ESCALATE = auto()


class Edge(NamedTuple):
    """A forward edge. In `Step.then`, a plain one is written as its target's name."""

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
    FINISH = "finish"


class Step(NamedTuple):
    function: StepFunction
    node: Node | None = None  # None for `accept`.
    after: tuple[str, ...] = ()  # Its parents. One that is on standby is waited for only once it has been woken.
    then: tuple[str | Edge, ...] = ()  # Its children, each once.
    gates: tuple[Gate, ...] = ()  # Those that its function asks.
    on_failure: Route = Route()
    by_verifier: Mapping[str, Route] = EMPTY  # For `accept`: the route of the verifier that failed.
    repeats: tuple[Loop, ...] = ()  # Recursive forward edges: they fire on success, while they have rounds.
    standby: bool = False  # Runs only after a failure edge wakes it, or a step before it.
    serial: bool = False
    exclusive: bool = False  # Has the workspace alone.
    role: Role = Role.NODE
    digest: str = ""  # Of what its function asks for and the edges into it. Files and failure routes are left out.

    @property
    def name(self) -> str:
        return self.node.name if self.node else ACCEPT

    @property
    def edges(self) -> list[Edge]:
        return [Edge(edge) if isinstance(edge, str) else edge for edge in self.then]

    @property
    def children(self) -> list[str]:
        return [edge if isinstance(edge, str) else edge.to for edge in self.then]


class Recursion(NamedTuple):
    budget_cap_total_usd: float | None = None
    budget_cap_per_iter_usd: float | None = None


class Plan(NamedTuple):
    format: int  # The one that the module was compiled in.
    module: str  # The run module's __file__.
    task_class: str
    sources: Mapping[str, str]  # File in the recipe to its source_digest, for every file that shaped the plan.
    contract: Contract
    steps: tuple[Step, ...]  # In file order.
    planner: str | None = None  # The node whose first output is the run's plan.
    producer: str | None = None  # The node whose work is the artifact.
    edits: bool = False  # The run needs a worktree.
    risk_class: str = "low"
    budget_cap_usd: float | None = None
    max_parallel_runs: int | None = None
    recursion: Recursion = Recursion()
    parameters: Mapping[str, Mapping[str, Any]] = EMPTY  # Each one's JSON Schema.

    @property
    def nodes(self) -> list[Node]:
        return [step.node for step in self.steps if step.node]

    @property
    def planner_node(self) -> Node | None:
        return self.step(self.planner).node if self.planner else None

    @property
    def plan_path(self) -> str:
        """Where the planner's plan lies in the run directory."""
        planner = self.planner_node
        return planner.outputs[0].path if planner else PLAN_FILE

    def step(self, name: str) -> Step:
        return next(step for step in self.steps if step.name == name)

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These steps and their descendants. Listing those in each step would make a plan quadratic in size."""
        return reachable(names, {step.name: step.children for step in self.steps})

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These steps and their ancestors."""
        return reachable(names, {step.name: step.after for step in self.steps})


def source_digest(path: Path) -> str:
    """Ties a run module to a file that it was compiled from. Line ends and a byte order mark make no difference."""
    import hashlib  # Loading OpenSSL is slow, and a recipe with errors needs no digest.

    if not path.is_file():
        return ABSENT
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def reachable(starts: Iterable[str], children: Mapping[str, Iterable[str]]) -> set[str]:
    seen = set(starts)
    pending = list(seen)
    while pending:
        fresh = set(children[pending.pop()]) - seen
        seen |= fresh
        pending.extend(fresh)
    return seen
