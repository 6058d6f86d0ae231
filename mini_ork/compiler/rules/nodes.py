"""Each node's type, and the keys that the type needs."""

from collections.abc import Iterator

from mini_ork.compiler.recipe import GateSpec, Mode, NodeSpec
from mini_ork.compiler.resolve import ADEQUACY, BUDGET, BUILT_IN, Resolved
from mini_ork.compiler.rules.names import Hints
from mini_ork.config.findings import Finding, Severity
from mini_ork.workflow.plan import CORE_TYPES

# Each node's type, and the keys that the type needs.

TRANSFORMS = frozenset({"panel.anonymize@v1"})
_REGISTER = "register it in register.py"
_NEEDS = {"verifier": "verifier_ref", "command": "run", "transform": "transform", "subgraph": "recipe"}


def check(resolved: Resolved) -> Iterator[Finding]:
    hints = Hints()
    for spec in resolved.recipe.nodes:
        yield from _registered(spec, resolved, hints)
        yield from _keys(spec, resolved)
        yield from _mode(spec)


def _registered(spec: NodeSpec, resolved: Resolved, hints: Hints) -> Iterator[Finding]:
    extensions, kind, transform = resolved.extensions, spec.at["type"], spec.at["transform"]
    if kind.text is not None and kind.text not in (types := CORE_TYPES.union(extensions.node_types)):
        finding = hints.unknown(
            kind, "unknown-type", f'nothing registers the node type "{kind.text}"', types, _REGISTER
        )
    elif (
        spec.type == "transform"
        and transform.text
        and transform.text not in (known := TRANSFORMS | extensions.transforms)
    ):
        message = f'nothing registers the transform "{transform.text}"'
        finding = hints.unknown(transform, "unknown-transform", message, known, _REGISTER)
    else:
        return
    yield in_doubt(finding) if extensions.partial else finding


def in_doubt(finding: Finding) -> Finding:
    message = f"{finding.message}, unless register.py does so in a way that cannot be read"
    return finding._replace(message=message, severity=Severity.WARNING, replacement=None)


def _keys(spec: NodeSpec, resolved: Resolved) -> Iterator[Finding]:
    phase = resolved.extensions.node_types.get(spec.type)
    needed = _NEEDS.get(spec.type)
    if needed and not phase and not spec.at.faulty and not spec.at[needed].data:
        yield spec.at["type"].error("missing-key", f'a {spec.type} node needs "{needed}"', f"add {needed}")
    for kind, key in _NEEDS.items():
        if spec.at[key].text and spec.type != kind and spec.type in CORE_TYPES and not phase:
            yield spec.at[key].warning(
                "unused-key", f'only a {kind} node uses "{key}"', "remove it, or change the type"
            )
    if spec.at["kickoff"].text and spec.type in CORE_TYPES - {"subgraph"} and not phase:
        yield spec.at["kickoff"].warning("unused-key", 'only a subgraph node uses "kickoff"', "remove it")
    for key in ("requires_capabilities", "timeout_minutes"):
        if phase == "early" and spec.at[key].present:
            yield spec.at[key].warning("unused-key", f'"{key}" does not apply to an early handler', "remove it")


def _mode(spec: NodeSpec) -> Iterator[Finding]:
    at = spec.at["dispatch_mode"]
    if spec.mode in (Mode.PARTITIONED, Mode.SPECULATIVE) and spec.type in ("publisher", "rollback"):
        yield at.error("bad-dispatch-mode", f"a {spec.type} node cannot be {spec.mode}", "remove dispatch_mode")
    elif spec.mode is Mode.PARTITIONED and not spec.node.partition_key and not spec.at.faulty:
        yield at.error("missing-key", 'a partitioned node needs "partition_key"', "name the list that it runs over")


# Keys that promise behaviour which the engine does not have.

_APPROVAL = "use a human_decision_gate edge or review_after_nodes"
_INSTEAD = {
    "publish_modes": "list what is published under outputs",
    "verdict_schema": "check the file's shape in a verifier",
    "convergence_check": "put a condition on the recursive edge",
    "divergence_kill": "bound the loop with max_iterations and its budget caps",
    "skills": "put what the agent needs in its prompt",
    "mcp": "remove it; only native tools are passed on",
    "human_decision_required": _APPROVAL,
    "human_decision_artifact": _APPROVAL,
    "selected_option_artifact": _APPROVAL,
}


def check_unsupported(resolved: Resolved) -> Iterator[Finding]:
    recipe = resolved.recipe
    nodes = [spec.at for spec in recipe.nodes]
    for holder in (*recipe.files, recipe.files.workflow["recursion"], *nodes, *(at["tools"] for at in nodes)):
        for key, at in holder.entries().items():
            if key in _INSTEAD and not at.faulty:
                message = f'"{key}" is not supported, and has no effect'
                yield Finding(at.key_span, "unsupported-key", message, _INSTEAD[key], Severity.WARNING)


# Each gate's type must be registered, and a built-in gate must be able to read its condition.

_FIXES = {BUDGET: 'write it like "2.50"', ADEQUACY: "write it like budget=120 min_score=0.8"}


def check_gates(resolved: Resolved) -> Iterator[Finding]:
    recipe, extensions, hints = resolved.recipe, resolved.extensions, Hints()
    known = extensions.gates.union(BUILT_IN)
    for spec in (*recipe.default_gates, *(gate for node in recipe.nodes for gate in node.gates)):
        kind = spec.gate.type
        if kind not in known:
            message = f'no gate type "{kind}" is known; unregistered, it defers and so blocks the run'
            finding = hints.unknown(spec.at, "unknown-gate", message, known, "register it in register.py")
            replacement = None if extensions.partial else finding.replacement
            yield finding._replace(severity=Severity.WARNING, replacement=replacement)
        elif kind in _FIXES and spec.gate.condition and kind not in extensions.gates:
            yield from _condition(spec, Severity.WARNING if extensions.partial else Severity.ERROR)


def _condition(spec: GateSpec, severity: Severity) -> Iterator[Finding]:
    """By the gate's own reader, which only a recipe with such a condition loads."""
    from mini_ork.gates.basic import parse_cap
    from mini_ork.gates.gate_registry import parse_terms

    try:
        (parse_cap if spec.gate.type == BUDGET else parse_terms)(spec.gate.condition)
    except ValueError as error:
        yield Finding(spec.condition_at.span, "bad-condition", str(error), _FIXES[spec.gate.type], severity)
