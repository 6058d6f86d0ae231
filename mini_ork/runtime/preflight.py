"""Bind a plan to this machine before anything runs: handlers, verifiers, lanes and the project's settings."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import load_project
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.handlers import HANDLERS, is_built_in
from mini_ork.runtime.options import Options
from mini_ork.workflow.plan import MODEL_TYPES, Node, Plan, Verifier

if TYPE_CHECKING:
    from mini_ork.dispatch.lanes import Lanes
    from mini_ork.dispatch.providers import ProviderSpec
    from mini_ork.verify.registry import Bound


class Bindings:
    def __init__(self, plan: Plan, recipe: Path, home: Path, kickoff: Kickoff, options: Options) -> None:
        self.plan = plan
        self.recipe = recipe
        self.home = home
        self.kickoff = kickoff
        self.options = options
        self.project = load_project(home)
        self.nodes = [step.node for step in plan.steps if step.node]
        self._bound: dict[tuple[str, str | None], Bound] = {}

    def check_files(self) -> None:
        for verifier in (*self.plan.contract.verifiers, *(node.verifier for node in self.nodes if node.verifier)):
            self.bound(verifier)
        for node in self.nodes:
            if node.prompt and node.type in MODEL_TYPES and not (self.recipe / node.prompt).is_file():
                raise MiniOrkError(f"the prompt {node.prompt} of {node.name} is missing", "run `mini-ork validate`")

    def check_live(self) -> None:
        """What only a live run needs."""
        for node in self.nodes:
            if node.type in ("transform", "subgraph") or node.partition_key or node.copies > 1:
                raise MiniOrkError(f"{node.name} is of a kind that only a dry run supports", "use --dry-run")
            handler = HANDLERS[node.type]
            if handler.phase == "main" and (node.capabilities or (node.type in MODEL_TYPES and is_built_in(handler))):
                self.chain(node, self.lane_of(node))

    def bound(self, verifier: Verifier) -> Bound:
        from mini_ork.verify.registry import bind

        if (key := (verifier.name, verifier.script)) not in self._bound:
            self._bound[key] = bind(verifier, self.recipe, self.home)
        return self._bound[key]

    @cached_property
    def lanes(self) -> Lanes:
        from mini_ork.dispatch.lanes import load_lanes

        return load_lanes(self.home, self.options.lane)

    def lane_of(self, node: Node) -> str:
        return self.options.lane or node.lane or node.type

    def chain(self, node: Node, lane: str) -> list[ProviderSpec]:
        """The capability gate: only lanes that can do what the node requires."""
        able = [spec for spec in self.lanes.chain(lane) if set(node.capabilities) <= set(spec.capabilities)]
        if not able:
            raise MiniOrkError(
                f'{node.name} requires {", ".join(node.capabilities)}, which the lane "{lane}" does not have',
                "give the node another lane, or list the lane's `capabilities` in providers.yaml",
            )
        return able
