"""An explanation for a terminal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mini_ork.operations.explain.explanation import EdgeFacts, Explanation, NodeFacts
from mini_ork.operations.explain.shape import Kind
from mini_ork.workflow.plan import ACCEPT

# An explanation for a terminal.

_TROUBLE = "Trouble that is not the work's fault spends no round: the run stops UNVERIFIED, and can be resumed."
_APART = (
    "Not counted: retries after a transient fault, one re-ask for a malformed reply, and rounds that a person grants."
)
_WIDEST = 32  # One long name does not push every row aside.


def render_text(told: Explanation) -> str:
    sections = {
        "Order": _table(_order(told)),
        "Gates": _table(_gates(told.nodes)) or ["none"],
        "Acceptance": list(_acceptance(told)),
        "When a node fails": [*_table((node.name, node.on_failure) for node in told.nodes), _TROUBLE],
        "Other loops": _table((node.name, loop) for node in told.nodes for loop in node.loops),
        _headline(told): [*_table(_dispatches(told.nodes)), _APART],
    }
    blocks = ("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)
    return "\n\n".join([f"{told.recipe} (task class {told.task_class}, failure policy {told.failure_policy})", *blocks])


def _table(rows: Iterable[tuple[str, str]]) -> list[str]:
    listed = list(rows)
    width = min(_WIDEST, max((len(name) for name, _ in listed), default=0))
    return [f"{name:<{width}}  {' '.join(text.split())}" for name, text in listed]


def _order(told: Explanation) -> Iterator[tuple[str, str]]:
    parents: dict[str, list[str]] = defaultdict(list)
    for edge in told.edges:
        if edge.type is Kind.FORWARD:
            parents[edge.target].append(edge.source + (f" (if {edge.condition})" if edge.condition else ""))
    for node in sorted(told.nodes, key=lambda node: node.standby):
        when = ["only when called"] if node.standby else [] if parents[node.name] else ["at the start"]
        when += [f"after {', '.join(parents[node.name])}"] if parents[node.name] else []
        mode = "" if node.mode == "parallel" else f"{node.mode} "
        yield node.name, f"{mode}{node.type}{f' on lane {node.lane}' if node.lane else ''}, {', '.join(when)}"


def _gates(nodes: list[NodeFacts]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        sides = {"before": node.gates_before, "after": node.gates_after}
        if text := "; ".join(f"{side}: {', '.join(gates)}" for side, gates in sides.items() if gates):
            yield node.name, text


def _acceptance(told: Explanation) -> Iterator[str]:
    if told.required_outputs:
        yield f"First these must exist: {', '.join(told.required_outputs)}"
    checks = enumerate(told.acceptance, 1)
    yield from _table((f"{number}. {check.verifier}", f"if it fails, {check.on_failure}") for number, check in checks)
    if not told.acceptance:
        yield "The contract has no verifier, so no run can be PROVEN."


def _headline(told: Explanation) -> str:
    more = ", plus those marked +" if any(node.uncounted for node in told.nodes) else ""
    return f"Model dispatches: at most {told.max_dispatches:,}{more}"


def _dispatches(nodes: list[NodeFacts]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        if node.uncounted:
            yield node.name, f"+ {node.uncounted}"
        elif node.max_dispatches:
            copies = f" ({node.copies} copies a round)" if node.copies > 1 else ""
            yield node.name, f"{node.max_dispatches:,}{copies}"


# An explanation as a Mermaid flowchart. Nodes get ids of our own, and a recipe's words appear only in labels.

_MARKUP = re.compile(r"[^A-Za-z0-9 ,()/-]")


def render_mermaid(told: Explanation) -> str:
    ids = {node.name: f"n{number}" for number, node in enumerate(told.nodes)}
    nodes = (ids[node.name] + _box(node) for node in told.nodes)
    edges = (f"{ids[edge.source]} {_arrow(edge)} {ids[edge.target]}" for edge in told.edges)
    return "\n    ".join(["flowchart TD", *nodes, *edges])


def _quoted(text: str) -> str:
    """Mermaid reads Markdown, HTML and its own directives inside quotes, but shows an entity code as its character."""
    return '"' + _MARKUP.sub(lambda found: f"#{ord(found[0])};", text) + '"'


def _box(node: NodeFacts) -> str:
    label = _quoted(node.name if node.name == node.type else f"{node.name} ({node.type})")
    return f"{{{{{label}}}}}" if node.name == ACCEPT else f"([{label}])" if node.standby else f"[{label}]"


def _arrow(edge: EdgeFacts) -> str:
    line, words = ("-->", []) if edge.type is Kind.FORWARD else ("-.->", [edge.type.value])
    words += [] if edge.max_rounds is None else [f"at most {edge.max_rounds}"]
    words += [f"if {edge.condition}"] if edge.condition else []
    return f"{line}|{_quoted(', '.join(words))}|" if words else line
