"""How a click command joins the dispatcher's table, and the table itself."""

from collections.abc import Callable

import click

from mini_ork.registry import Registry

Handler = Callable[[list[str], str], int]
COMPLETE_VARIABLE = "_MINI_ORK_COMPLETE"

# The module NAME_cmd registers each when imported, so a command loads only what it needs.
GROUPS = {
    "Get started": ("demo", "init", "doctor", "vault", "recipes", "completion"),
    "Write recipes": ("new", "validate", "explain", "test", "compile", "garden"),
    "Run": ("run", "classify", "plan", "verify", "certify", "inbox", "recover"),
    "Look at runs": ("board", "status", "show", "logs", "diff", "cost", "serve"),
    "Schedule": ("automations", "epics", "scheduler", "worker", "stop"),
    "Learn": ("lessons", "memory", "routes", "candidates", "benchmark"),
    "Deliver": ("publish", "discard"),
}
SUBCOMMAND_REGISTRY: Registry[Handler] = Registry(
    "command", {name: f"mini_ork.cli.{name}_cmd" for group in GROUPS.values() for name in group}
)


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


def register_command(command: click.Command) -> None:
    _keep_examples_whole(command)
    register_subcommand(str(command.name), ClickHandler(command))


def click_command(name: str) -> click.Command | None:
    handler = SUBCOMMAND_REGISTRY.get(name)
    return handler.command if isinstance(handler, ClickHandler) else None


def _keep_examples_whole(command: click.Command) -> None:
    """An example that click has wrapped cannot be pasted."""
    command.epilog = command.epilog and f"\b\n{command.epilog}"
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        _keep_examples_whole(subcommand)
