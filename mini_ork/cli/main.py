"""The entry point: find the subcommand, call it, and turn errors into messages and exit codes."""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path

import click

from mini_ork import __version__
from mini_ork.cli.command_table import COMPLETE_VARIABLE, GROUPS, SUBCOMMAND_REGISTRY, register_subcommand
from mini_ork.errors import INTERNAL, DiskFull, ExtensionError, MiniOrkError

__all__ = ["SUBCOMMAND_REGISTRY", "main", "register_subcommand"]


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        _collect_rarely()
    if instruction := os.environ.get(COMPLETE_VARIABLE):
        from mini_ork.cli.completion import answer

        return answer(instruction)
    return guarded(lambda: dispatch(sys.argv[1:] if argv is None else argv))


def _collect_rarely() -> None:
    """Collect garbage rarely, and not at exit: imports and parsing make many objects and few cycles."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def dispatch(argv: list[str]) -> int:
    name, *rest = argv or ["--help"]
    if name == "help" and rest and rest[0] != "help":
        return dispatch([*rest, "--help"])
    if name in ("-h", "--help", "help"):
        click.echo(overview())
        return 0
    if name == "--version":
        click.echo(f"mini-ork {__version__}")
        return 0
    if name not in SUBCOMMAND_REGISTRY:
        from mini_ork.operations.extensions import load_provider

        load_provider("register_subcommand", name)
    from mini_ork.context import RunContext

    _recover_merges(strict=name == "run")
    context = RunContext.from_env()
    if (context.home / "worktrees").is_dir():  # Left by release 0.1.0, where the user's test runners find them.
        from mini_ork.vcs.storage import gather_worktrees

        gather_worktrees(context.home)
    return SUBCOMMAND_REGISTRY[name](rest, str(context.root))


def _recover_merges(*, strict: bool) -> None:
    """Finish or undo a merge that was killed. Every command does this, so the check itself starts no git."""
    from mini_ork.context import RunContext, git_root

    if not (root := git_root(Path.cwd())):
        return
    if (folder := root / ".git").is_file():
        folder = root / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
    if any(folder.glob("mini-ork-merge-*")):
        from mini_ork.operations.publish import settle_merges

        settle_merges(root, RunContext.from_env(), strict=strict)


def overview() -> str:
    page = click.HelpFormatter()
    page.write_usage("mini-ork", "COMMAND [ARGS]...")
    page.write_paragraph()
    page.write_text("Compile agent recipes to Python and run them to a verified commit.")
    width = max(len(name) for names in GROUPS.values() for name in names)
    for title, group in GROUPS.items():
        page.write(f"\n{title}:\n" + "".join(f"  {name:{width}}  {about}\n" for name, about in group.items()))
    page.write_paragraph()
    page.write_text("`mini-ork COMMAND --help` gives a command's options and an example.")
    return page.getvalue().rstrip()


def guarded(call: Callable[[], int]) -> int:
    """Run a command, and turn whatever it raises into a message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return call()
    except click.ClickException as error:
        error.show()
    except MiniOrkError as error:
        if isinstance(error, ExtensionError):
            click.echo(error.trace(), err=True)
        click.echo(error.render(), err=True)
    except (click.Abort, KeyboardInterrupt):
        return 130
    except OSError as error:
        full = DiskFull(error.filename or "this project")
        click.echo(full.render() if error.errno == errno.ENOSPC else f"error: {error}", err=True)
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 40) : error.end + 40]
        refusal = MiniOrkError(f"{text!r} is not {error.encoding.upper()} text", "rename it or type it again")
        click.echo(refusal.render(), err=True)
    except Exception:
        import traceback

        click.echo(f"{traceback.format_exc()}\nerror: {INTERNAL}", err=True)
        return 3  # Python's own 1 would read as REFUTED.
    return 2
