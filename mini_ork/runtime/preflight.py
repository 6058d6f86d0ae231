"""Bind a plan to this machine before anything runs: handlers, verifiers, lanes, caps and the sandbox."""

from __future__ import annotations

import math
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import McpServer, load_project
from mini_ork.context import RunContext, getenv
from mini_ork.errors import MiniOrkError
from mini_ork.runtime.handlers import HANDLERS, SUBMODES, TRANSFORMS, Submode
from mini_ork.runtime.options import DEFAULT_JOBS, Options
from mini_ork.runtime.placement import LOCAL, RunPlacement
from mini_ork.runtime.recipe_modules import load_plan, load_register
from mini_ork.runtime.recipe_snapshot import Child, pinned_children, pinned_folder
from mini_ork.secrets.redaction import Redactor
from mini_ork.workflow.plan import ACCEPT, MODULE, Node, Plan, Verifier

if TYPE_CHECKING:
    from mini_ork.dispatch.lanes import Lanes
    from mini_ork.dispatch.ledger import Caps
    from mini_ork.dispatch.providers import ProviderSpec
    from mini_ork.process.command import Launcher
    from mini_ork.state.db import Store
    from mini_ork.verify.execution import BoundVerifier

CHALLENGER = "challenger"  # The lane that agents.yaml may name for the challenge.
REPRODUCER = "reproducer"  # And for the reproduction in `certify`.
CERTIFY = "certify"  # The task class of the one plan that judges a change and may ask a model.
_CERTIFY_PLAN = "mini_ork.runtime.certify_plan"
_LANE_FILES = ("config/providers.yaml", "config/agents.yaml")


class Bindings:
    """A plan with the settings, verifiers, lanes, caps and sandbox that it gets on this machine."""

    def __init__(
        self,
        plan: Plan,
        recipe: Path,
        context: RunContext,
        kickoff: Kickoff,
        options: Options,
        name: str,
        placement: RunPlacement = LOCAL,
        judged_from: str | None = None,
    ) -> None:
        """`judged_from` is the base of a change that may be in the checkout. Its settings and lanes hold."""
        self.plan = plan
        self.recipe = recipe
        self.name = name  # The recipe's: its pinned folder is named by digest.
        self.context = context
        self.home = context.home
        self.options = options
        self.placement = placement
        self._judged_from = judged_from
        self.certifies = judged_from is not None and plan.step(ACCEPT).function.__module__ == _CERTIFY_PLAN
        self._judges_only = judged_from is not None and not (self.certifies and plan.task_class == CERTIFY)
        self.settings = placement.submission.settings if placement.submission else self.home
        if judged_from:
            from mini_ork.vcs.base import judge_settings
            from mini_ork.vcs.repository import find_repository

            self.settings = judge_settings(find_repository(options.cwd or Path.cwd()), self.home, judged_from)
        self.project = load_project(self.settings)
        self.nodes = plan.nodes
        self.jobs = options.jobs or DEFAULT_JOBS
        self.part_slots = threading.Semaphore(self.jobs)  # The items and copies of all its nodes share them.
        self._kickoff = kickoff
        self._children: dict[str, tuple[Child, Bindings]] = {}
        self._bound: dict[tuple[str, str | None], BoundVerifier] = {}

    def check_files(self) -> None:
        for verifier in (*self.plan.contract.verifiers, *(node.verifier for node in self.nodes if node.verifier)):
            self.bound(verifier)
        for node in self.nodes:
            for verifier in node.item_verifiers:
                self.bound(verifier)
            if node.prompt and node.calls_model and not (self.recipe / node.prompt).is_file():
                raise MiniOrkError(f"the prompt {node.prompt} of {node.name} is missing", "run `mini-ork validate`")

    def checked(self) -> Bindings:
        """Raise now if anything is missing that a live run would need."""
        self.check_files()
        if self.placement.send:  # Lanes and sandbox are those of the machine that drives it.
            return self
        specs = [spec for node in self.nodes for spec in self._check_node(node)]
        specs += [spec for bound in self._bound.values() for spec in self._check_verifier(bound.contract)]
        uses = [(node.verifier, node.lane) for node in self.nodes if node.verifier]
        uses += [(each, None) for each in self.plan.contract.verifiers if all(each != used for used, _ in uses)]
        uses += [(each, None) for node in self.nodes for each in node.item_verifiers]
        specs += [spec for each, lane in uses if self.bound(each).needs_run for spec in self.challengers(lane)]
        specs += self.reproducers()
        for spec in specs:
            self._require_unchanged_program(spec)
            if not self._can_be_capped(spec):
                raise self.lanes.unpriced(spec.name)
        if specs and getenv("MO_EMBED_PROVIDER"):
            from mini_ork.memory.embedders import selected_provider

            selected_provider()
        if self._bound or any(node.run or node.edits for node in self.nodes) or specs:
            _ = self.launch
        return self

    def _require_unchanged_program(self, spec: ProviderSpec) -> None:
        program = spec.options.get("program")
        if self._judged_from and program and self._on_base(Path(program)) != Path(program):
            message = f'the checkout changes {program}, which would get the key of lane "{spec.name}"'
            raise MiniOrkError(message, "check out the base and name the change with --head")

    def _can_be_capped(self, spec: ProviderSpec) -> bool:
        return bool(spec.price or spec.subscription or spec.reports_cost) or not math.isfinite(min(self.caps))

    def _check_node(self, node: Node) -> list[ProviderSpec]:
        """The providers that it may call."""
        handler = HANDLERS[node.type]
        if self.options.plan is not None and node.name == self.plan.planner:
            return []
        if node.runs_child and handler.built_in:
            self.child(node)
        elif node.runs_transform and handler.built_in:
            TRANSFORMS[node.transform or ""]
        calls = node.calls_model and handler.built_in and not self.submode_of(node)
        lane = self.lane_of(node)
        able = self.chain(node, lane) if handler.phase == "main" and (node.capabilities or calls) else []
        if calls and node.mcp and any(spec.takes_mcp for spec in able):
            self.mcp_servers(node)
        return able if calls else []

    def mcp_servers(self, node: Node) -> list[McpServer]:
        """Like lanes, they hold keys and run outside the sandbox, so a fleet's worker uses only its own."""
        from mini_ork.dispatch.tools.mcp import servers_named

        project = load_project(self.home) if self.placement.submission else self.project
        return servers_named(node.name, node.mcp, {server.name: server for server in project.mcp}, self.home)

    def _check_verifier(self, contract: Verifier) -> list[ProviderSpec]:
        from mini_ork.verify.equivalence import OPERATORS
        from mini_ork.verify.execution import LLM_JUDGE, reviewer_node

        for check in contract.settings.get("checks", ()):
            OPERATORS[check.get("equivalence", "exact")]
        if contract.kind == LLM_JUDGE and self._judges_only:
            message = f'the verifier "{contract.name}" asks a model, and `verify` calls none'
            raise MiniOrkError(message, "name a recipe whose contract has no llm_judge")
        node = reviewer_node(contract)
        return self.chain(node, self.lane_of(node)) if contract.kind == LLM_JUDGE else []

    def child(self, node: Node) -> tuple[Child, Bindings]:
        """A subgraph's pinned recipe, checked under this run's caps."""
        if (name := node.recipe or "") not in self._children:
            if (child := pinned_children(self.recipe).get(name)) is None:
                raise MiniOrkError(f'the run has no copy of the child recipe "{name}"', "start a new run")
            load_register(folder := pinned_folder(self.home, child.pin))
            options = self.options._replace(budget=self.caps.run)
            bound = Bindings(
                load_plan(folder / MODULE), folder, self.context, self._kickoff, options, name, self.placement
            )
            self._children[name] = child, bound.checked()
        return self._children[name]

    def hides(self, path: str) -> bool:
        """Whether the file is a system_only output, or lies in one."""
        return f"{path}/".startswith(self.hidden)

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        outputs = (output for node in self.nodes for output in node.outputs)
        return tuple(f"{output.path.rstrip('/')}/" for output in outputs if output.visibility == "system_only")

    def bound(self, verifier: Verifier) -> BoundVerifier:
        from mini_ork.verify.execution import bind

        if (key := (verifier.name, verifier.script)) not in self._bound:
            self._bound[key] = bind(verifier, self.recipe, self.settings)
        return self._bound[key]

    def submode_of(self, node: Node) -> Submode | None:
        return SUBMODES.get(f"{self.name}/{node.name}") if node.implements else None

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.home)

    @cached_property
    def kickoff(self) -> Kickoff:
        clean = self.redactor.clean
        outdated = (*self._kickoff.outdated_tests, *self.options.outdated_tests)
        return self._kickoff._replace(
            text=clean(self._kickoff.text), body=clean(self._kickoff.body), outdated_tests=outdated
        )

    @cached_property
    def launch(self) -> Launcher:
        from mini_ork.dispatch.sandbox.choice import make_launcher
        from mini_ork.secrets.redaction import with_redaction

        launch = make_launcher(self.options.sandbox or "auto", self.project, self.home, self.options.cwd or Path.cwd())
        return with_redaction(launch, self.home / "runs", self.redactor)

    @cached_property
    def lanes(self) -> Lanes:
        from mini_ork.dispatch.lanes import load_lanes

        return load_lanes(self.home, self.options.lane, self.lane_settings)

    @cached_property
    def lane_settings(self) -> Path:
        return self._on_base(self.home, _LANE_FILES)

    def _on_base(self, folder: Path, parts: tuple[str, ...] = (".",)) -> Path:
        """`folder`, or the base's copy if the change that is judged may have edited it."""
        if not self._judged_from:
            return folder
        from mini_ork.vcs.base import as_on_base
        from mini_ork.vcs.repository import find_repository

        return as_on_base(find_repository(self.options.cwd or Path.cwd()), self.home, self._judged_from, folder, parts)

    @cached_property
    def caps(self) -> Caps:
        """The lowest of the caps that were written, or the default. What is given for this run outranks them all."""
        from mini_ork.dispatch.ledger import Caps

        plan, options, defaults = self.plan, self.options, Caps()
        if self._judges_only:  # It spends nothing.
            return defaults
        submission = self.placement.submission
        written = submission.caps if submission else self.lanes.caps
        day = written.get("day_usd", defaults.day) if options.daily_budget is None else options.daily_budget
        if options.budget is not None:
            return Caps(min(options.budget, options.ceiling), day)
        run = (written.get("run_usd"), plan.budget_cap_usd, plan.recursion.budget_cap_total_usd)
        iteration = plan.recursion.budget_cap_per_iter_usd or math.inf
        lowest = min((cap for cap in run if cap is not None), default=defaults.run)
        return Caps(min(lowest, options.ceiling), day, iteration)

    def lane_of(self, node: Node, round: int = 1, run: tuple[Store, str] | None = None) -> str:
        """The node's lane. Only a node that names one or calls a model is routed.

        With `run`, the policy sees that run's history, and its choice is recorded.
        """
        named = node.lane or node.type
        if not (node.lane or node.calls_model):
            return self.options.lane or named
        from mini_ork.dispatch.routing import RoutingContext, route, route_in_run

        place = (node.type, named, str(self.context.root), self.plan.task_class, node.name, round, self.context.db)
        ctx = RoutingContext(*place, self.lanes, None, node.capabilities, self._revises, self.options.learns)
        return route_in_run(ctx, self.lanes, *run) if run else route(ctx, self.lanes)

    @cached_property
    def _revises(self) -> bool:
        return any(route.retries for step in self.plan.steps for route in (step.on_failure, *step.by_verifier.values()))

    def challengers(self, named: str | None) -> list[ProviderSpec]:
        """The providers with tools that write tests against a change, in order. There may be none.

        A lane that the user chose for it wins. Else it is another lane in use than the implementer's, else that one.
        """
        if self._judges_only:
            return []
        lanes = self.lanes
        if lanes.override or named not in (None, CHALLENGER) or lanes.has(CHALLENGER):
            return [spec for spec in lanes.chain(named or CHALLENGER) if spec.takes_mcp]
        asking = [node for node in self.nodes if node.calls_model]
        own = next((node.lane or node.type for node in reversed(asking) if node.implements), "worker")
        reviewers = [node.lane or node.type for node in reversed(asking) if node.judges]
        for name in (*reviewers, "reviewer", *lanes.in_use()):
            if lanes.leader(name) != lanes.leader(own):
                specs = [spec for spec in self._with_tools(name) if self._can_be_capped(spec)]
                if specs and specs[0].name != lanes.leader(own):
                    return specs
        return self._with_tools(own)

    def reproducers(self) -> list[ProviderSpec]:
        """The providers with tools that write a reproduction for `certify`: its own lane's, else the challengers."""
        if self._judges_only or not self.certifies:
            return []
        return (self.challengers(REPRODUCER) if self.lanes.has(REPRODUCER) else []) or self.challengers(None)

    def _with_tools(self, lane: str) -> list[ProviderSpec]:
        with suppress(MiniOrkError):  # It may not exist, or lack its key. A node that needs it says so.
            return [spec for spec in self.lanes.chain(lane) if spec.takes_mcp]
        return []

    def chain(self, node: Node, lane: str) -> list[ProviderSpec]:
        """The capability gate: only lanes that can do what the node requires."""
        from mini_ork.dispatch.routing import Choice

        specs = self.lanes.providers(lane.among) if isinstance(lane, Choice) and lane.among else self.lanes.chain(lane)
        able = [spec for spec in specs if set(node.capabilities) <= set(spec.capabilities)]
        if not able:
            raise MiniOrkError(
                f'{node.name} requires {", ".join(node.capabilities)}, which the lane "{lane}" does not have',
                "give the node another lane, or list the lane's `capabilities` in providers.yaml",
            )
        return able
