"""How a run starts other programs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork.process.command import Command, Finished, base_environment, shell
from mini_ork.workflow.plan import Node

if TYPE_CHECKING:
    from mini_ork.runtime.step import LiveRun


def environment_for(run: LiveRun, node: Node | None) -> dict[str, str]:
    session = run.session
    step = {"MINI_ORK_NODE": run.name, "MINI_ORK_ROUND": str(run.start.round)}
    return {**base_environment(session.bindings.project.env), **(node.env if node else {}), **session.variables, **step}


def run_line(run: LiveRun, node: Node, line: str, workspace: Path, seconds: float) -> Finished:
    return run.session.bindings.launch(line_command(run, node, line, workspace, seconds))


def line_command(run: LiveRun, node: Node, line: str, workspace: Path, seconds: float) -> Command:
    """The line goes to the shell as the recipe wrote it. Values reach it only as variables and files."""
    session = run.session
    return Command(
        shell(line),
        workspace,
        run.desk.environment(environment_for(run, node), workspace),
        seconds,
        cancel=run.cancel,
        readable=(session.recipe, workspace, *run.desk.borrowed),
        writable=(session.run_dir, *([workspace] if run.desk.tree else [])),
    )
