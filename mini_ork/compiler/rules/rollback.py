"""What a recipe says about rolling back must name something that can do it."""

from collections.abc import Iterator

from mini_ork.compiler.recipe import Policy
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rollback import rollback_nodes
from mini_ork.compiler.rules.hints import Hints
from mini_ork.config.findings import Finding


def check(resolved: Resolved) -> Iterator[Finding]:
    recipe, nodes = resolved.recipe, rollback_nodes(resolved.recipe)
    strategy, policy = recipe.files.workflow["rollback_strategy"], recipe.files.contract["rollback_policy"]
    if not recipe.whole or any(not spec.type for spec in recipe.nodes) or policy.faulty:
        return
    if len(nodes) > 1 and strategy.text and strategy.text not in nodes:
        message = f'there are several rollback nodes, and none is named "{strategy.text}"'
        yield Hints().unknown(strategy, "unknown-rollback", message, nodes, "name one of them")
    elif recipe.policy is Policy.ROLLBACK and resolved.rollback is None:
        at = policy if policy.present else recipe.files.contract["failure_policy"]
        fix = f"write rollback_policy: {nodes[0]}" if nodes else "add a node of type rollback, and name it there"
        yield at.error("unknown-rollback", "rollback_policy must name a rollback node or a script in the recipe", fix)
