"""Keys that promise behaviour which the engine does not have."""

from collections.abc import Iterator

from mini_ork.compiler.resolve import Resolved
from mini_ork.config.findings import Finding, Severity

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


def check(resolved: Resolved) -> Iterator[Finding]:
    recipe = resolved.recipe
    nodes = [spec.at for spec in recipe.nodes]
    for holder in (*recipe.files, recipe.files.workflow["recursion"], *nodes, *(at["tools"] for at in nodes)):
        for key, at in holder.entries().items():
            if key in _INSTEAD and not at.faulty:
                message = f'"{key}" is not supported, and has no effect'
                yield Finding(at.key_span, "unsupported-key", message, _INSTEAD[key], Severity.WARNING)
