"""Rules for nodes: their types, keys and gates, and a subgraph's child recipe and kickoff."""

from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.load import RUN_DIR, YamlValue, is_file, is_plain, load, normal
from mini_ork.compiler.recipe import ITEM_KEYS, GateSpec, Mode, NodeSpec, server_names
from mini_ork.compiler.resolve import ADEQUACY, BUDGET, BUILT_IN_GATES, Resolved
from mini_ork.compiler.rules.files import Mentions
from mini_ork.compiler.rules.names import Hints
from mini_ork.config.findings import Finding, FindingsError, Severity
from mini_ork.config.recipes import child_folders, find_child, find_packaged, recipe_names
from mini_ork.errors import MiniOrkError
from mini_ork.workflow.plan import CORE_TYPES

TRANSFORMS = frozenset({"panel.anonymize@v1"})
_REGISTER = "register it in register.py"
_NEEDS = {"verifier": "verifier_ref", "command": "run", "transform": "transform", "subgraph": "recipe"}
_APPROVAL = "use a human_decision_gate edge or review_after_nodes"
_INSTEAD = {
    "publish_modes": "list what is published under outputs",
    "verdict_schema": "check the file's shape in a verifier",
    "convergence_check": "put a condition on the recursive edge",
    "divergence_kill": "bound the loop with max_iterations and its budget caps",
    "skills": "put what the agent needs in its prompt",
    "human_decision_required": _APPROVAL,
    "human_decision_artifact": _APPROVAL,
    "selected_option_artifact": _APPROVAL,
}
_FIXES = {BUDGET: 'write it like "2.50"', ADEQUACY: "write it like budget=120 min_score=0.8"}


def check_nodes(resolved: Resolved) -> Iterator[Finding]:
    hints = Hints()
    for spec in resolved.recipe.nodes:
        yield from _registered(spec, resolved, hints)
        yield from _keys(spec, resolved)
        yield from _mode(spec)


def as_uncertain(finding: Finding) -> Finding:
    """The finding as a warning, for a recipe whose register.py cannot be read in full."""
    message = f"{finding.message}, unless register.py does so in a way that cannot be read"
    return finding._replace(message=message, severity=Severity.WARNING, replacement=None)


def check_unsupported(resolved: Resolved) -> Iterator[Finding]:
    """Keys that promise behaviour which the engine does not have."""
    recipe = resolved.recipe
    nodes = [spec.at for spec in recipe.nodes]
    for holder in (*recipe.files, recipe.files.workflow["recursion"], *nodes):
        for key in holder.data if isinstance(holder.data, dict) else ():
            if key in _INSTEAD and not (at := holder[key]).faulty:
                message = f'"{key}" is not supported, and has no effect'
                yield Finding(at.key_span, "unsupported-key", message, _INSTEAD[key], Severity.WARNING)
    for at in (node["tools"]["mcp"] for node in nodes):
        if server_names(at) is None:
            fix = "list the servers' names, and declare each under `mcp` in config/project.yaml"
            yield Finding(at.key_span, "unsupported-key", '"mcp" has no effect in this form', fix, Severity.WARNING)


def check_gates(resolved: Resolved) -> Iterator[Finding]:
    """Each gate's type must be registered, and a built-in gate must be able to read its condition."""
    recipe, extensions, hints = resolved.recipe, resolved.extensions, Hints()
    known = extensions.gates.union(BUILT_IN_GATES)
    for spec in (*recipe.default_gates, *(gate for node in recipe.nodes for gate in node.gates)):
        kind = spec.gate.type
        if kind not in known:
            message = f'no gate type "{kind}" is known; unregistered, it defers and so blocks the run'
            finding = hints.unknown(spec.at, "unknown-gate", message, known, "register it in register.py")
            replacement = None if extensions.partial else finding.replacement
            yield finding._replace(severity=Severity.WARNING, replacement=replacement)
        elif kind in _FIXES and spec.gate.condition and kind not in extensions.gates:
            yield from _condition(spec, Severity.WARNING if extensions.partial else Severity.ERROR)


def check_children(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    """A child enters the plan only by name, so nothing that is found here changes a module's bytes."""
    subgraphs = [spec for spec in resolved.recipe.nodes if spec.type == "subgraph"]
    if not subgraphs:
        return
    folder, hints, mentions = resolved.recipe.folder, Hints(), Mentions(resolved, home)
    writers = {output.path: name for name, outputs in resolved.outputs.of_node.items() for output in outputs}
    for spec in subgraphs:
        if (at := spec.at["recipe"]).text and not find_child(at.text, folder, home):
            yield _missing_child(at, folder, home, hints)
        if (kickoff := spec.node.kickoff) and is_plain(kickoff.removeprefix(RUN_DIR)):
            yield from _kickoff(spec, writers.get(normal(kickoff)), resolved, mentions)
    yield from _inclusion(folder.resolve(), home)


def _missing_child(at: YamlValue, folder: Path, home: Path | None, hints: Hints) -> Finding:
    try:
        find_packaged(at.data)
    except MiniOrkError as clash:
        return at.error("missing-recipe", clash.message, clash.fix or "")
    names = recipe_names(child_folders(folder, home)) - {folder.name}
    message = f'no recipe named "{at.text}" is beside this one, in ./recipes, in the home or installed'
    return at.error("missing-recipe", message, hints.nearest(at.data, names, "give the name of its folder"))


def _registered(spec: NodeSpec, resolved: Resolved, hints: Hints) -> Iterator[Finding]:
    extensions, kind, transform = resolved.extensions, spec.at["type"], spec.at["transform"]
    types, transforms = CORE_TYPES.union(extensions.node_types), TRANSFORMS | extensions.transforms
    if kind.text is not None and kind.text not in types:
        message = f'nothing registers the node type "{kind.text}"'
        finding = hints.unknown(kind, "unknown-type", message, types, _REGISTER)
    elif spec.type == "transform" and transform.text and transform.text not in transforms:
        message = f'nothing registers the transform "{transform.text}"'
        finding = hints.unknown(transform, "unknown-transform", message, transforms, _REGISTER)
    else:
        return
    yield as_uncertain(finding) if extensions.partial else finding


def _keys(spec: NodeSpec, resolved: Resolved) -> Iterator[Finding]:
    phase = resolved.extensions.node_types.get(spec.type)
    needed = _NEEDS.get(spec.type)
    if needed and not phase and not spec.at.faulty and not spec.at[needed].data:
        yield spec.at["type"].error("missing-key", f'a {spec.type} node needs "{needed}"', f"add {needed}")
    for kind, key in _NEEDS.items():
        if key in spec.at.data and spec.at[key].text and spec.type != kind and spec.type in CORE_TYPES and not phase:
            yield spec.at[key].warning(
                "unused-key", f'only a {kind} node uses "{key}"', "remove it, or change the type"
            )
    for key in ("kickoff", "parameters"):
        if spec.at.read(key, None) and spec.type in CORE_TYPES - {"subgraph"} and not phase:
            yield spec.at[key].warning("unused-key", f'only a subgraph node uses "{key}"', "remove it")
    for key in ("requires_capabilities", "timeout_minutes"):
        if phase == "early" and spec.at[key].present:
            yield spec.at[key].warning("unused-key", f'"{key}" does not apply to an early handler', "remove it")


def _mode(spec: NodeSpec) -> Iterator[Finding]:
    at = spec.at["dispatch_mode"]
    if spec.mode in (Mode.PARTITIONED, Mode.SPECULATIVE) and spec.type in ("publisher", "rollback", "finish"):
        yield at.error("bad-dispatch-mode", f"a {spec.type} node cannot be {spec.mode}", "remove dispatch_mode")
    elif spec.mode is Mode.PARTITIONED and not spec.node.partition_key and not spec.at.faulty:
        yield at.error("missing-key", 'a partitioned node needs "partition_key"', "name the list that it runs over")
    for key in ITEM_KEYS:
        if spec.mode is not Mode.PARTITIONED and not at.faulty and spec.at.read(key, None) is not None:
            message, fix = f'only a partitioned node has "{key}"', "add dispatch_mode: partitioned, or remove it"
            yield spec.at[key].error("bad-dispatch-mode", message, fix)
    for named in spec.at["item_verifiers"].items():
        if named.text == "challenge":  # Its counter-examples hold for the whole run, so they would bind other items.
            fix = "make each item a subgraph whose recipe has the challenge"
            yield named.error("bad-dispatch-mode", "the challenge cannot judge one item of a node", fix)


def _condition(spec: GateSpec, severity: Severity) -> Iterator[Finding]:
    """Uses the gate's own parser, imported late so that recipes without such a condition never load it."""
    from mini_ork.gates.gate_registry import parse_cap, parse_terms

    try:
        (parse_cap if spec.gate.type == BUDGET else parse_terms)(spec.gate.condition)
    except ValueError as error:
        yield Finding(spec.condition_at.span, "bad-condition", str(error), _FIXES[spec.gate.type], severity)


def _kickoff(spec: NodeSpec, writer: str | None, resolved: Resolved, mentions: Mentions) -> Iterator[Finding]:
    """A kickoff is a file of the recipe, or one that an earlier node writes."""
    from mini_ork.config.kickoff import load_kickoff

    at, graph = spec.at["kickoff"], resolved.graph
    path = normal(at.data)
    if not at.data.startswith(RUN_DIR) and is_file(file := resolved.recipe.folder / path):
        try:
            load_kickoff(file)
        except FindingsError as error:
            yield from error.findings
    elif writer is None:
        if path != "kickoff.md" and mentions.lack(path):
            fix = "name a Markdown file in the recipe, or the output of an earlier node"
            yield at.error("missing-kickoff", f"the recipe has no {path}, and no node writes it", fix)
    elif resolved.complete and (writer == spec.name or not graph.dag.leads(writer, spec.name)):
        message = f'"{writer}" writes {path}, but "{spec.name}" does not wait for it'
        yield at.error("missing-kickoff", message, f'draw an edge from "{writer}" to "{spec.name}"')


def _inclusion(start: Path, home: Path | None) -> Iterator[Finding]:
    from graphlib import CycleError, TopologicalSorter

    includes: dict[Path, dict[Path, YamlValue]] = {}
    pending = [start]
    while pending:
        if (folder := pending.pop()) not in includes:
            includes[folder] = _children(folder, home)
            pending.extend(includes[folder])
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        yield _cycle(error.args[1][:0:-1], includes)


def _children(folder: Path, home: Path | None) -> dict[Path, YamlValue]:
    nodes = reversed(load(folder, []).workflow["nodes"].items())
    named = (node["recipe"] for node in nodes if node["type"].text == "subgraph")
    return {child: at for at in named if at.text and (child := find_child(at.text, folder, home))}


def _cycle(ring: list[Path], includes: dict[Path, dict[Path, YamlValue]]) -> Finding:
    """The same finding from whichever of its recipes the ring is entered, so that it is shown once."""
    first = ring.index(min(ring))
    ring = ring[first:] + ring[: first + 1]
    message = f"this recipe includes itself: {' -> '.join(folder.name for folder in ring)}"
    fix = "remove one of these subgraph nodes; to repeat work, use a recursive edge"
    return includes[ring[0]][ring[1]].error("recipe-cycle", message, fix)
