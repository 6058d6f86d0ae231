"""An explanation as a Mermaid flowchart. Nodes get ids of our own, and a recipe's words appear only in labels."""

import re

from mini_ork.operations.explain.explanation import EdgeFacts, Explanation, NodeFacts
from mini_ork.operations.explain.shape import Kind
from mini_ork.workflow.plan import ACCEPT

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
