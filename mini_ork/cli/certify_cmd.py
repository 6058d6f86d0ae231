"""`mini-ork certify`."""

import signal
import textwrap
from pathlib import Path
from typing import Any

import click

from mini_ork.certify.findings import Example
from mini_ork.cli.commands import register_command
from mini_ork.cli.output import echo_json, json_option, near, printable
from mini_ork.cli.run_cmd import sandbox_option, usd
from mini_ork.config.text import read_text
from mini_ork.operations.certify import Certificate, CertifyRequest, certify, check_again
from mini_ork.runtime import Options
from mini_ork.wording import dollars

_FILE = click.Path(path_type=Path)
_EXIT_CODES = {"PROVEN": 0, "REFUTED": 1, "UNVERIFIED": 3}


@click.command("certify", epilog="Example: mini-ork certify --base main --head fix --test tests/test_bug.py")
@click.option("--base", metavar="REF", help="The revision that has the bug.")
@click.option("--head", metavar="REF", help="The revision that claims to fix it.  [default: HEAD]")
@click.option(
    "--test", type=_FILE, metavar="FILE", help="A pytest or unittest file that shows the bug. Needs no model."
)
@click.option("--issue", metavar="TEXT", help="The bug in words. A model writes the test, without seeing the fix.")
@click.option("--issue-file", type=_FILE, metavar="FILE", help="The same, from a file.")
@click.option("--check", type=_FILE, metavar="CERTIFICATE", help="Certify again what this certificate is about.")
@click.option("--lane", metavar="NAME", help="The lane that writes the test.  [default: reproducer]")
@click.option("--budget", type=usd, metavar="USD|none", help="The cap on writing the test.")
@click.option(
    "--timeout", type=click.FloatRange(0, 1440, min_open=True), default=30, metavar="MINUTES", show_default=True
)
@sandbox_option
@json_option
def command(base: str | None, head: str | None, timeout: float, as_json: bool, **chosen: Any) -> int:
    """Judge anyone's fix to a Python project, and write a certificate.

    Exits 0 for PROVEN, 1 for REFUTED, 2 if nothing ran, and 3 for UNVERIFIED.
    """
    test, issue, file, check = given = [chosen.pop(name) for name in ("test", "issue", "issue_file", "check")]
    if sum(each is not None for each in given) != 1 or (base or head if check else not base):
        raise click.UsageError("Give --base and one of --test, --issue and --issue-file; or --check alone.")
    issue = read_text(file) if file else issue
    if issue is not None and not issue.strip():
        raise click.UsageError("The issue is empty: say what goes wrong, and what should happen.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    if check:
        certificate, earlier = check_again(check, timeout * 60, Options(**chosen))
        certificate |= {"earlier_verdict": earlier}
    else:
        certificate = certify(
            CertifyRequest(str(base), head or "HEAD", test, issue or "", timeout * 60), Options(**chosen)
        )
    echo_json(certificate) if as_json else _echo(certificate)
    return _EXIT_CODES[certificate["verdict"]]


def _echo(certificate: Certificate) -> None:
    click.secho(f"{certificate['verdict']}: {certificate['base'][:10]}..{certificate['head'][:10]}", bold=True)
    for name, stage in certificate["stages"].items():
        examples = (str(Example(**each)) for each in stage.get("counter_examples", ()))
        words = textwrap.indent("\n".join([stage["detail"], *examples]), " " * 28).lstrip()
        click.echo(printable(f"  {name:<13} {'-' if stage.get('skipped') else stage['status']:<11} {words}"))
    if certificate["runs"]:
        click.echo(f"Writing the test cost {dollars(certificate['cost_usd'])}.")
    if earlier := certificate.get("earlier_verdict"):
        click.echo(printable(f"The certificate that was checked says {earlier}."))
    click.echo(printable(f"Certificate: {near(certificate['certificate'])}"))


register_command(command)
