"""Routing policies: which lane a node goes to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.registry import Registry

if TYPE_CHECKING:
    from mini_ork.dispatch.lanes import Lanes

DEFAULT_POLICY = "workflow_default"


@dataclass(frozen=True)
class RoutingContext:
    node_type: str
    current_lane: str = ""  # As the recipe names it.
    root: str = ""
    task_class: str = ""
    node_id: str = ""
    round: int = 1
    db: Path | None = None
    lanes: Lanes | None = field(default=None, repr=False, compare=False)

    def setting(self, key: str) -> str | None:
        """MO_KEY in the environment, else `key` in agents.yaml."""
        return getenv(f"MO_{key.upper()}") or (self.lanes.setting(key) if self.lanes else None)


Policy = Callable[[RoutingContext], str]
POLICIES: Registry[Policy] = Registry("routing policy")


def register_policy(name: str, fn: Policy) -> None:
    POLICIES.register(name, fn)


def policy_name(lanes: Lanes) -> str:
    return getenv("MO_ROUTING_POLICY") or lanes.setting("policy") or DEFAULT_POLICY


def route(ctx: RoutingContext, lanes: Lanes) -> str:
    """A lane other than the recipe's own must exist under that very name: `default_lane` never hides a slip."""
    name = policy_name(lanes)
    policy = POLICIES[name]
    try:
        lane = policy(ctx)
        if lane != ctx.current_lane:
            lanes.named(str(lane))
    except MiniOrkError as error:
        error.message = f'routing policy "{name}": {error.message}'
        raise
    except Exception as error:
        raise MiniOrkError(f'routing policy "{name}" raised {error!r}', "mend it, or choose another") from error
    return lane


def tier(ctx: RoutingContext, key: str) -> str:
    if lane := ctx.setting(key):
        return lane
    raise MiniOrkError(f"no {key} is set", f"set MO_{key.upper()}, or `{key}` in agents.yaml")


def static_hybrid(ctx: RoutingContext) -> str:
    """The strong lane plans and judges, and the cheap one does the rest."""
    return tier(ctx, "frontier_lane" if ctx.node_type in ("planner", "reviewer") else "cheap_lane")


register_policy("workflow_default", lambda ctx: ctx.current_lane)
register_policy("frontier_only", lambda ctx: tier(ctx, "frontier_lane"))
register_policy("cheap_only", lambda ctx: tier(ctx, "cheap_lane"))
register_policy("static_hybrid", static_hybrid)
