"""Each node's type, and the keys that the type needs."""

from collections.abc import Iterator

from mini_ork.compiler.recipe import Mode, NodeSpec
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.hints import Hints
from mini_ork.config.findings import Finding, Severity
from mini_ork.workflow.plan import CORE_TYPES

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
