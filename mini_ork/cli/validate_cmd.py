"""`mini-ork validate`."""

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.findings import allow_empty_option, finding_options, present
from mini_ork.context import RunContext
from mini_ork.operations.compile import select
from mini_ork.wording import counted


@click.command(epilog="Example: mini-ork validate recipes/code-fix --fix")
@finding_options
@allow_empty_option
def validate(paths: tuple[str, ...], strict: bool, fix: bool, style: str, allow_empty: bool) -> int:
    """Check recipes without running anything.

    A PATH is a recipe, a folder of recipes or any file inside one. With none, the project's recipes and its
    configuration are checked.
    """
    selection = select(paths, RunContext.from_env().home, allow_empty=allow_empty)
    scope = counted(len(selection.recipes), "recipe")
    return present(selection.check, strict=strict, fix=fix, style=style, scope=scope)


register_command(validate)
