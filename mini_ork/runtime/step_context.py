"""One round of one step: its workspace, its evidence, its place in the journal, and the commands that it starts."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from mini_ork.checkpoints.journal import Entry
from mini_ork.errors import INTERNAL, MiniOrkError
from mini_ork.events import Event
from mini_ork.process.command import Command, base_environment, shell
from mini_ork.runtime.session import Session
from mini_ork.state import inbox
from mini_ork.state.evidence import Evidence
from mini_ork.workflow.machine import Start
from mini_ork.workflow.outcome import INTERNAL_ERROR, Blame, Outcome, Result, unverified
from mini_ork.workflow.plan import ACCEPT, Node

TRACEBACK = "traceback.txt"


class StepContext:
    """What the nodes, gates and verifiers of a step work with. Each part of a step that fans out has its own."""

    value: object = None  # The item, for a part of a partitioned node.
    asks_people = True  # Whether a verifier may put a question in the inbox.

    def __init__(self, session: Session, start: Start, item: str = "") -> None:
        self.session = session
        self.start = start
        self.item = item
        self.name = start.step.name
        self.round = start.round
        self.node_round = start.round  # It stays the same while an item counts rounds of its own.
        self.edits = start.step.exclusive or self.name == ACCEPT
        self.evidence = session.evidence
        self.workspace = session.workspace
        self.cancel = threading.Event()
        self.journal = session.journal.enter(self.name, start.round, item)

    def prepare(self, node: Node) -> Node:
        """The node as this context runs it. A part of a fan-out gives it outputs and variables of its own."""
        return node

    def record(self, entry: Entry, value: object) -> None:
        """Write a call's result to the journal. For a step that edits, its tree becomes the run's checkpoint."""
        entry.record(value, self.workspace.tree if self.edits else None)

    def checkpoint(self) -> None:
        """Take the workspace's files, as they are now, as the run's work."""
        before = self.workspace.tree
        self.workspace.checkpoint()
        if self.workspace.tree != before:
            self.write_patch()

    def take_tree(self, tree: str) -> None:
        """Replace the workspace's files with a tree that a copy or a child run built on them."""
        self.workspace.tree = tree
        self.workspace.reset()
        self.write_patch()

    def write_patch(self) -> None:
        self.session.write_patch()

    def digest(self) -> str:
        """The digest of the artifact as it is now."""
        return self.session.artifact.digest(self.workspace)

    @property
    def evidence_folder(self) -> str:
        return evidence_folder(self.name)

    def evidence_path(self, name: str) -> str:
        attempt = f"{self.round}.{self.item}" if self.item else self.round
        return f"{self.evidence_folder}/{attempt}/{name}"

    def environment(self, node: Node | None) -> dict[str, str]:
        """The variables of a program that this step starts."""
        base = base_environment(self.session.bindings.project.env)
        own = {"MINI_ORK_NODE": self.name, "MINI_ORK_ROUND": str(self.round)}
        return {**base, **(node.env if node else {}), **self.session.variables, **own}

    def in_project(self, env: Mapping[str, str], checkout: Path) -> dict[str, str]:
        """`env`, and what a verifier's commands get to find the project's tools and code in that checkout."""
        from mini_ork.verify.environment import project_environment

        checkout = checkout.resolve()
        found = project_environment(env, checkout, ".", [self.session.project_dir])
        return self.workspace.environment({**found, "PYTHONDONTWRITEBYTECODE": "1"}, checkout)

    def shell_command(self, node: Node, line: str, checkout: Path, seconds: float) -> Command:
        """The line goes to the shell as the recipe wrote it. Values reach it only as variables and files."""
        return Command(
            shell(line),
            checkout,
            self.workspace.environment(self.environment(node), checkout),
            seconds,
            cancel=self.cancel,
            readable=(self.session.recipe, checkout, *self.workspace.borrowed),
            writable=(self.session.run_dir, *([checkout] if self.workspace.tree else [])),
        )

    def unless_recipe_fault(self, outcome: Outcome, env: Mapping[str, str]) -> Outcome:
        """A script's outcome, or UNVERIFIED if its failure is the recipe's own."""
        from mini_ork.runtime.script_faults import blame_recipe

        return blame_recipe(outcome, env, self.session.recipe, Path(self.session.row.recipe_dir))

    def blocked_by_cap(self, subject: str, why: str) -> Outcome:
        """Ask a person for more budget. The question is about no artifact, so it has no digest."""
        session = self.session
        question = inbox.Question(
            session.row.id, self.name, inbox.InboxKind.BUDGET, subject, "", why, str(session.run_dir)
        )
        inbox.ask(session.store, question)
        return Outcome(Result.BLOCKED, "cap_reached", why, blame=Blame.BUDGET)

    def tell(self, event: Event) -> None:
        """Give the run's listener an event of this step."""
        place = event._replace(step=self.name, round=self.round, run_id=self.session.row.id, item=self.item)
        self.session.options.tell(place)

    def guarded(self, work: Callable[[], Outcome]) -> Outcome:
        """Turn an exception into an UNVERIFIED outcome, which uses up no round."""
        try:
            return work()
        except MiniOrkError as error:
            return unverified(error.reason, error.detail)
        except Exception as error:
            import traceback

            outcome = self.internal_error(traceback.format_exc())
            if isinstance(error, OSError):  # The machine's fault, as a rule.
                return outcome._replace(reason="error", detail=f"{type(error).__name__}: {error}")
            return outcome

    def internal_error(self, trace: str) -> Outcome:
        return internal_error(self.evidence, self.evidence_path(TRACEBACK), trace)


def evidence_folder(step: str) -> str:
    return "evidence/" + quote(step, safe="").replace(".", "%2E")


def internal_error(evidence: Evidence, path: str, trace: str) -> Outcome:
    """The outcome of a bug in the engine, which is never a verdict on the work.

    The traceback is kept at `path`, or in the outcome itself if that cannot be written.
    """
    with suppress(MiniOrkError, OSError):
        evidence.write(path, trace)
        detail = f"{INTERNAL}: {trace.strip().splitlines()[-1]}\nFix: report it with {evidence.folder.path / path}"
        return unverified(INTERNAL_ERROR, detail)._replace(evidence=path)
    return unverified(INTERNAL_ERROR, f"{INTERNAL}:\n{trace}")
