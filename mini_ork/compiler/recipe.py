"""Build the typed recipe from checked YAML, with every default filled in. Each `at` is a place in the YAML."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.compiler.load import RUN_DIR, Files, YamlValue, normal
from mini_ork.workflow.parameters import parameter_named
from mini_ork.workflow.plan import MODEL_TYPES, Deliverable, Flow, Gate, Grants, Node, Output, Retry

_FAILURE_FLOWS = {"retries": Flow.RETRY, "escalates_to": Flow.ESCALATE}
ITEM_KEYS = ("item_verifiers", "item_rounds", "on_item_failure")
_AS_WRITTEN = ("run", "transform", "recipe", "kickoff", "partition_key", "timeout_minutes", "strict_handshake", "env")


class Mode(StrEnum):
    SERIAL = "serial"
    PARALLEL = "parallel"
    PARTITIONED = "partitioned"
    SPECULATIVE = "speculative"


class FailurePolicy(StrEnum):
    REQUEST_CHANGES = "request_changes"
    ESCALATE = "escalate"
    ROLLBACK = "rollback"


class GateSpec(NamedTuple):
    at: YamlValue  # The gate's type.
    gate: Gate
    when: str | None
    condition_at: YamlValue


class Port(NamedTuple):
    at: YamlValue
    required: bool
    many: bool


class OutputSpec(NamedTuple):
    at: YamlValue
    output: Output


class NodeSpec(NamedTuple):
    at: YamlValue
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
    at: YamlValue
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
        """It has a condition on an output or a parameter, not just a word that restates its type."""
        return isinstance(self.at["condition"].data, dict)

    @property
    def parameter(self) -> str | None:
        """The parameter that its condition tests, in place of an output."""
        return self.at["condition"]["parameter"].text


class DeliverableSpec(NamedTuple):
    at: YamlValue  # The path.
    deliverable: Deliverable


class Recipe(NamedTuple):
    folder: Path
    files: Files
    default_gates: tuple[GateSpec, ...]
    nodes: tuple[NodeSpec, ...]
    edges: tuple[EdgeSpec, ...]
    policy: FailurePolicy | None
    source_artifact: str | None
    deliverables: tuple[DeliverableSpec, ...]
    max_iterations: int | None
    self_corrections: int
    whole: bool  # No node is left out for a fault of its own, so a name that is not here is really unknown.

    @property
    def is_typed(self) -> bool:
        """Whether any of its data has a schema. If none has, the code that reasons about schemas is not loaded."""
        outputs = (each.output for spec in self.nodes for each in spec.outputs)
        return bool(self.parameters) or any(output.schema is not None for output in outputs)

    @property
    def uses_parameters(self) -> bool:
        """Whether workflow.yaml declares or names any, or has a child that may."""
        in_nodes = (spec.type == "subgraph" or parameter_named(spec.node.partition_key) for spec in self.nodes)
        return bool(self.parameters) or any(in_nodes) or any(edge.parameter for edge in self.edges if edge.tested)

    parameters: dict[str, dict[str, Any]]  # Each one's JSON Schema, which is {} if it could not be read.


def build(folder: Path, files: Files) -> Recipe:
    task_class, workflow, contract = files
    listed = workflow["nodes"].items()
    mode = Mode(workflow.read("dispatch_mode", Mode.PARALLEL))
    nodes = tuple(_node(at, mode) for at in listed if at["name"].text is not None)
    policy = contract["failure_policy"].text
    artifact = contract["source_artifact"].text or workflow["source_artifact"].text
    iterations = workflow["recursion"].read("max_iterations", None)
    return Recipe(
        folder=folder,
        files=files,
        default_gates=tuple(_gates(task_class["default_gates"])),
        nodes=nodes,
        edges=tuple(edge for at in workflow["edges"].items() if (edge := _edge(at))),
        policy=FailurePolicy(policy) if policy else None,
        source_artifact=normal(artifact) if artifact else None,
        deliverables=tuple(_deliverables(contract)),
        max_iterations=None if iterations is None else int(iterations),
        self_corrections=int(workflow.read("max_self_correction_iterations", 2)),
        whole=bool(nodes) and len(nodes) == len(listed),
        parameters={name: {} if at.faulty else at.raw or {} for name, at in workflow["parameters"].entries().items()},
    )


def _node(at: YamlValue, inherited: Mode) -> NodeSpec:
    if inherited not in (Mode.SERIAL, Mode.PARALLEL) and at["type"].text not in MODEL_TYPES:
        inherited = Mode.PARALLEL  # A workflow that fans out means its agents, not its checks or its publisher.
    mode = Mode(at.read("dispatch_mode", inherited))
    ports = {
        name: Port(port, port.read("required", True), port.read("many", False))
        for name, port in at["inputs"].entries().items()
    }
    return NodeSpec(at, _plan_node(at, mode), mode, tuple(_gates(at["gates"])), ports, tuple(_outputs(at["outputs"])))


def _plan_node(at: YamlValue, mode: Mode) -> Node:
    kind, prompt, tools = at.read("type", ""), at["prompt_ref"].text, at["tools"].read("native", None)
    written = {key: value for key in _AS_WRITTEN if key in at.data and (value := at.read(key, None)) is not None}
    written["env"] = {name: _as_text(value) for name, value in written.get("env", {}).items()}
    if mode is Mode.PARTITIONED and any(at.read(key, None) is not None for key in ITEM_KEYS):
        written["items_stand_alone"] = True
        written["item_rounds"] = int(at.read("item_rounds", 2 if kind in MODEL_TYPES else 0))
        written["keeps_others"] = at.read("on_item_failure", None) == "keep_others"
    return Node(
        name=at.data["name"],
        type=kind,
        lane=at.read("model_lane", None),
        prompt=normal(prompt) if prompt else None,
        pass_codes=tuple(map(int, at.read("pass_codes", (0,)))),
        edits=at.read("edits", kind == "implementer"),
        copies=int(at.read("copies", 2)) if mode is Mode.SPECULATIVE else 1,
        tools=None if tools is None else tuple(tools),
        mcp=server_names(at["tools"]["mcp"]) or (),
        capabilities=tuple(at.read("requires_capabilities", ())),
        retry=_retry(at["retry"]),
        sandbox=Grants.parse(at.read("sandbox", {})) if kind == "command" else Grants(),
        parameters={} if at["parameters"].faulty else at["parameters"].raw or {},
        extra={key: value for key, value in at.data.items() if key.startswith("x-")},
        **written,
    )


def server_names(at: YamlValue) -> tuple[str, ...] | None:
    """The names in `tools.mcp`. None if it holds anything else."""
    names = [at.data] if isinstance(at.data, str) else at.data or []
    is_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return tuple(dict.fromkeys(names)) if is_names else None


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _retry(at: YamlValue) -> Retry:
    if not at.present:
        return Retry()
    retry = Retry(*(at.read(key, default) for key, default in Retry._field_defaults.items()))
    return retry._replace(max_attempts=int(retry.max_attempts))


def _gates(listed: YamlValue) -> Iterator[GateSpec]:
    for at in listed.items():
        kind = at if isinstance(at.data, str) else at["type"]
        if kind.text:
            yield GateSpec(kind, Gate(kind.text, at.read("condition", "")), at.read("when", None), at["condition"])


def _outputs(listed: YamlValue) -> Iterator[OutputSpec]:
    for at in listed.items():
        if path := at["path"].text:
            schema = at.read("schema", None)
            kind, visibility = at.read("kind", "file" if schema is None else "json"), at.read("visibility", "consumer")
            yield OutputSpec(at, Output(at.read("name", path), normal(path), kind, visibility, schema=schema))


def _edge(at: YamlValue) -> EdgeSpec | None:
    source, target = at["from"].text, at["to"].text
    if source is None or target is None or at["edge_type"].faulty:
        return None
    kind, recursive = at.read("edge_type", "depends_on"), bool(at["recursive"].data)
    flow = _FAILURE_FLOWS.get(kind, Flow.REPEAT if recursive else Flow.FORWARD)
    rounds = int(at.read("max_rounds", 2))
    return EdgeSpec(at, source, target, kind, flow, recursive, rounds, at["from_output"].text, at["to_input"].text)


def _deliverables(contract: YamlValue) -> Iterator[DeliverableSpec]:
    for key in ("outputs", "required_artifacts"):
        for entry in contract[key].items():
            at = entry if isinstance(entry.data, str) else entry["path"]
            if path := at.text:
                in_repository = key == "outputs" and not path.startswith(RUN_DIR) and "/" in normal(path)
                yield DeliverableSpec(at, Deliverable(normal(path), entry.read("required", True), in_repository))
