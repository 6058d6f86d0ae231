"""`--help`, for the program and for each command."""

import subprocess
import sys

import click
import pytest

from mini_ork.cli.command_table import GROUPS, click_command
from mini_ork.cli.main import main
from support.manual import command_lines, parsed

NAMES = [name for group in GROUPS.values() for name in group]
COMMANDS = [[name, *below] for name in NAMES for below in ([], *zip(getattr(click_command(name), "commands", ())))]


def test_the_overview_gives_each_command_one_whole_line(capsys):
    assert main(["--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    rows = [line.split(maxsplit=1) for line in lines if line.startswith(" ")]
    assert [name for name, _ in rows] == NAMES
    assert [about for _, about in rows if not about.endswith(".") or about.endswith("...")] == []
    assert [line for line in lines if len(line) > 79] == []
    assert dict(rows) == {name: click_command(name).get_short_help_str(100) for name in NAMES}


def test_the_overview_loads_no_command():
    code = "import sys; from mini_ork.cli.main import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.endswith("_cmd") or name.startswith("mini_ork.cli.commands.")] == []


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_has_an_example_that_parses(path, capsys):
    assert main(["help", *path]) == 0
    last = capsys.readouterr().out.strip().splitlines()[-1].strip()
    assert last.startswith("Example: ")
    (example,) = command_lines(last)
    assert parsed(example)[: len(path)] == path


@pytest.mark.parametrize("line", ["run --no-such", "status --only lost", "inbox show x", "epics sort", "stop a b"])
def test_a_wrong_line_does_not_parse(line):
    with pytest.raises(click.UsageError):
        parsed(line.split())


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("validate", {"sqlite3", "mini_ork.runtime"}),
        ("status", {"subprocess", "mini_ork.compiler", "mini_ork.runtime"}),
        ("board", {"mini_ork.compiler", "mini_ork.runtime.start"}),
    ],
)
def test_a_command_does_not_load_what_its_neighbours_use(command, unused, tmp_path):
    arguments = [command, "code-fix"] if command == "validate" else [command]
    code = f"import sys; from mini_ork.cli.main import main; assert not main({arguments}); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert unused.isdisjoint(done.stdout.split())
