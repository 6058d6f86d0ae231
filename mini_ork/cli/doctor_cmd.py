"""`mini-ork doctor`."""

import json
import textwrap

import click

from mini_ork.cli.commands import register_command
from mini_ork.cli.output import printable
from mini_ork.operations.doctor import Diagnosis, DiagnosisStatus
from mini_ork.operations.init import project_home, project_root

_SANDBOXES = click.Choice(["auto", "bubblewrap", "landlock", "seatbelt", "none"])


@click.command(epilog="Example: mini-ork doctor --offline")
@click.option("--offline", is_flag=True, help="Call no lane. Otherwise each gets one tiny call, which may be billed.")
@click.option("--sandbox", type=_SANDBOXES, default="auto", help="The sandbox to try, as for `run`.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(offline: bool, sandbox: str, as_json: bool) -> int:
    """Check git, the sandbox, each lane and the project's commands.

    Exits 1 if a check fails. Each failure comes with its fix.
    """
    from mini_ork.operations.doctor import examine

    checks = []
    for check in examine(project_home(), project_root(), sandbox, offline=offline):
        checks.append(check)
        if not as_json:
            click.echo(printable(_text(check)))
    healthy = all(check.status is not DiagnosisStatus.FAILED for check in checks)
    if as_json:
        click.echo(json.dumps({"ok": healthy, "checks": [check._asdict() for check in checks]}, indent=2))
    return int(not healthy)


def _text(check: Diagnosis) -> str:
    body = f"{check.name}: {check.detail}" + (f"\nFix: {check.fix}" if check.fix else "")
    return f"{check.status:7}{textwrap.indent(body, ' ' * 7).lstrip()}"


register_command(doctor)
