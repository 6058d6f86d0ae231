"""`mini-ork serve`."""

import threading
from contextlib import suppress
from pathlib import Path

import click

from mini_ork.cli.commands import register_command
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError


@click.command("serve", epilog="Example: mini-ork serve --open")
@click.option("--port", type=click.IntRange(0, 65535), default=7420, show_default=True, help="0 takes a free one.")
@click.option("--open", "browse", is_flag=True, help="Open the page in your browser.")
def command(port: int, browse: bool) -> int:
    """Follow and steer runs in a web page.

    Only this machine can reach it, and only with the token in the printed address. Runs go on after it ends.
    """
    import webbrowser

    try:
        from mini_ork.web.server import Server
    except ModuleNotFoundError as error:
        message = f"the web app needs {error.name}, which is not installed"
        fix = "install mini-ork again with its web extra; in a clone, pip install '.[web]'"
        raise MiniOrkError(message, fix) from error
    server = Server(RunContext.from_env(), Path.cwd(), port)
    with suppress(KeyboardInterrupt):
        click.echo(server.address)
        click.echo("Whoever has this address can start runs as you. Ctrl-C ends the server; runs go on.", err=True)
        if browse:  # In a thread, since some browsers do not return until they close.
            threading.Thread(target=webbrowser.open, args=[server.single_use_address()], daemon=True).start()
        server.serve_until_stopped()
    return 0


register_command(command)
