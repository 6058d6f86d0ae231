"""The table of commands, and how a click command joins it.

Each help group has a module in `commands`, which is imported when one of its commands is first used.
"""

from collections.abc import Callable

import click

from mini_ork.registry import Registry

Handler = Callable[[list[str], str], int]
COMPLETE_VARIABLE = "_MINI_ORK_COMPLETE"

# Each command's line in `--help`, by group. It repeats the docstring's first line, so that `--help` loads no command.
GROUPS = {
    "Get started": {
        "demo": "Watch a bug get fixed and verified.",
        "init": "Write a configuration for this project and your models.",
        "doctor": "Check git, the sandbox, each lane and the project's commands.",
        "vault": "Store, list and remove the keys that lanes use.",
        "recipes": "List the recipes that can be run by name.",
        "completion": "Print the script that makes Tab complete mini-ork's words.",
    },
    "Write recipes": {
        "new": "Start a recipe: lint, agent fix, format, test.",
        "validate": "Check recipes without running anything.",
        "explain": "Show a recipe's order, gates, failure routes and worst case.",
        "test": "Play a recipe's scenarios, with no model.",
        "compile": "Compile recipes to run.py, beside their YAML.",
        "garden": "Find clashes and leftovers across recipes and the home.",
        "lsp": "Serve findings, completion and renaming to an editor.",
        "mcp": "Serve verify, validate and runs to a coding agent.",
        "skill": "Print or install the skill that teaches agents recipes.",
    },
    "Run": {
        "run": "Run a recipe on a kickoff.",
        "classify": "Show which recipe a kickoff calls for, and why.",
        "plan": "Run a recipe as far as its planner, and save the plan to edit.",
        "verify": "Judge a change by its tests, with no model.",
        "certify": "Verify and challenge a change, and write a certificate.",
        "hooks": "Have your coding agent's changes verified before it stops.",
        "steer": "Give a note to the agents of a run while they work.",
        "inbox": "List and answer the questions that runs wait on.",
        "recover": "Say why a run stopped, and what to do next.",
    },
    "Look at runs": {
        "board": "Show active and recent runs, the inbox and the spend.",
        "status": "List runs, newest first.",
        "show": "Show a run and each of its nodes.",
        "logs": "Show a run's events, or a node's prompts, replies and output.",
        "diff": "Print a run's change as a patch, accepted or not.",
        "cost": "Report tokens and spend by run, node, lane, recipe or day.",
        "serve": "Follow and steer runs in a web page.",
    },
    "Schedule": {
        "automations": "Start runs on a cron schedule.",
        "epics": "Queue work, with dependencies and priorities, for the scheduler.",
        "scheduler": "Run the epics that are ready, until it is stopped.",
        "worker": "Drive runs from a Temporal task queue, until it is stopped.",
        "stop": "Interrupt a run, as Ctrl-C in its terminal would.",
    },
    "Learn": {
        "lessons": "See and forget what verified runs have taught.",
        "memory": "Search, list and forget what runs remembered.",
        "routes": "Show how lanes have done, and explain each choice of one.",
        "candidates": "List, add, promote and reject proposed changes to recipes.",
        "benchmark": "Measure a recipe, and a candidate beside it, on kickoffs.",
    },
    "Deliver": {
        "publish": "Deliver a PROVEN run's change.",
        "revise": "Start a run on top of a delivered one, for one more request.",
        "discard": "Remove a run with its worktree, branch and evidence.",
    },
}
_GROUP_MODULES = {
    "Get started": "getting_started",
    "Write recipes": "authoring",
    "Run": "running",
    "Look at runs": "inspecting",
    "Schedule": "scheduling",
    "Learn": "learning",
    "Deliver": "delivering",
}
_MODULES = {name: f"mini_ork.cli.commands.{_GROUP_MODULES[title]}" for title, group in GROUPS.items() for name in group}
_MODULES |= {"run": "mini_ork.cli.run_cmd", "board": "mini_ork.cli.board_cmd"}
_MODULES["hooks"] = "mini_ork.cli.commands.hooks"
SUBCOMMAND_REGISTRY: Registry[Handler] = Registry("command", _MODULES)


class ClickHandler:
    """A click command behind the `(rest, root) -> exit code` signature."""

    def __init__(self, command: click.Command) -> None:
        self.command = command

    def __call__(self, rest: list[str], root: str) -> int:
        code = self.command.main(
            rest, f"mini-ork {self.command.name}", standalone_mode=False, help_option_names=["-h", "--help"]
        )
        return int(code or 0)


def register_subcommand(name: str, handler: Handler) -> None:
    SUBCOMMAND_REGISTRY.register(name, handler)


def register_commands(*commands: click.Command) -> None:
    for command in commands:
        _keep_examples_whole(command)
        register_subcommand(str(command.name), ClickHandler(command))


def summary(name: str) -> str:
    """One line about a command. Only an extension's command is loaded to find it."""
    for group in GROUPS.values():
        if name in group:
            return group[name]
    command = click_command(name)
    return command.get_short_help_str(100) if command else ""


def click_command(name: str) -> click.Command | None:
    handler = SUBCOMMAND_REGISTRY.get(name)
    return handler.command if isinstance(handler, ClickHandler) else None


def _keep_examples_whole(command: click.Command) -> None:
    """An example that click has wrapped cannot be pasted."""
    command.epilog = command.epilog and f"\b\n{command.epilog}"
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        _keep_examples_whole(subcommand)
