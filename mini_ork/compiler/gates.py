"""Which gates stand before and after each step, in order."""

from collections.abc import Iterable
from typing import NamedTuple

from mini_ork.compiler.recipe import GateSpec, NodeSpec, Recipe
from mini_ork.workflow.plan import MODEL_TYPES, Gate

BUDGET, SCOPE, HUMAN, ADEQUACY = "budget_gate", "scope_gate", "human_gate", "adequacy_gate"
BUILT_IN = (BUDGET, SCOPE, HUMAN, "hackability_gate", ADEQUACY)


class Gates(NamedTuple):
    before: tuple[Gate, ...] = ()
    after: tuple[Gate, ...] = ()


def _arrange(specs: Iterable[GateSpec], early: tuple[str, ...]) -> Gates:
    timed = dict.fromkeys(
        (spec.gate, spec.when == "before" if spec.when else spec.gate.type in early) for spec in specs
    )
    return Gates(tuple(gate for gate, first in timed if first), tuple(gate for gate, first in timed if not first))


def node_gates(recipe: Recipe, spec: NodeSpec) -> Gates:
    applies = {BUDGET: spec.type in MODEL_TYPES, SCOPE: spec.node.edits}
    defaults = (default for default in recipe.default_gates if applies.get(default.gate.type))
    return _arrange((*defaults, *spec.gates), early=(BUDGET, HUMAN))


def accept_gates(recipe: Recipe) -> Gates:
    """A person is asked after the chain, so only about work that passed it."""
    return _arrange((spec for spec in recipe.default_gates if spec.gate.type not in (BUDGET, SCOPE)), early=())


def approval(after: str) -> Gate:
    return Gate(HUMAN, f"after {after}")
