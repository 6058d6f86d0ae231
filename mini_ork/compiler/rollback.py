"""What `failure_policy: rollback` starts."""

import re
from typing import NamedTuple

from mini_ork.compiler.paths import is_file, normal, stays_inside
from mini_ork.compiler.recipe import Policy, Recipe


class Rollback(NamedTuple):
    name: str
    script: str | None = None  # Then no node has this name, and the compiler adds the step.


def rollback_nodes(recipe: Recipe) -> list[str]:
    return [spec.name for spec in recipe.nodes if spec.type == "rollback"]


def find_rollback(recipe: Recipe) -> Rollback | None:
    """`rollback_policy` is prose, so a name counts wherever it stands in it."""
    if recipe.policy is not Policy.ROLLBACK:
        return None
    nodes, strategy = rollback_nodes(recipe), recipe.files.workflow["rollback_strategy"].text
    text = recipe.files.contract.read("rollback_policy", "").strip()
    if not text:
        return Rollback(strategy) if strategy in nodes else Rollback(nodes[0]) if len(nodes) == 1 else None
    words = [text, *(word.rstrip(".") for word in re.findall(r"[\w./-]+", text))]
    for word in words:
        if (word == text or word.endswith((".py", ".sh"))) and stays_inside(word) and is_file(recipe.folder / word):
            return Rollback(_unused_name(recipe), normal(word))
    mentioned = set(nodes).intersection(words)
    return next((Rollback(word) for word in (strategy, *words) if word in mentioned), None)


def _unused_name(recipe: Recipe) -> str:
    name, taken = "rollback", {spec.name for spec in recipe.nodes}
    while name in taken:
        name += "_script"
    return name
