"""Tab, in real shells."""

import os
import pty
import select
import shlex
import shutil
import subprocess
import sys

import pytest

from support.projects import node, wait_for

BASH = """\
eval "$(mini-ork completion bash)"
compopt() { echo "(files)"; }
COMP_WORDS=(mini-ork "$@"); COMP_CWORD=$#
_mini_ork_completion mini-ork
printf '%s\\n' "${COMPREPLY[@]}"
"""
AT_A_TERMINAL = "import os, sys; os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"
SETUP = {
    "bash": ("--norc", 'eval "$(mini-ork completion bash)"'),
    "zsh": ("-f", 'autoload compinit; compinit -uD; eval "$(mini-ork completion zsh)"'),
    "fish": ("--no-config", "mini-ork completion fish | source"),
}


def offered(project, line):
    words = [*shlex.split(line), *[""] * line.endswith(" ")]
    done = subprocess.run(["bash", "-c", BASH, "bash", *words], cwd=project.path, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("comp", ["completion", "compile"]),
        ("epics c", ["cancel"]),
        ("run --re", ["--resume", "--refresh"]),
        ("validate --format s", ["sarif"]),
        ("run code-", ["(files)", "code-fix", "code-review"]),
        ("run code-fix code-", ["(files)"]),
        ("automations add nightly fea", ["(files)", "feature"]),
        ("show ", ["last"]),
        ("nonsense x", []),
    ],
)
def test_words(project, line, words):
    assert offered(project, line) == words
    assert not project.home.exists()


def test_run_ids_come_newest_first(project):
    project.recipe([node("check", "verifier")])
    first, second = project.run().run_id, project.run().run_id
    assert offered(project, "logs ") == ["last", second, first]
    assert offered(project, f"run --resume {first[:-1]}") == [first]


def test_a_damaged_database_offers_nothing(project):
    project.write(".mini-ork/state.db", "This is no database, and is long enough to show it." * 9)
    assert offered(project, "show ") == []


def test_no_recipe_code_runs_and_no_name_needs_quoting(project):
    code = "from mini_ork.cli.main import register_subcommand\nopen('ran', 'w')\nregister_subcommand('mine', print)\n"
    for name in ("job", "job two", "job;x"):
        project.recipe([node("check", "verifier")], name=name, files={"register.py": code})
    assert offered(project, "explain jo") == ["(files)", "job"]
    assert offered(project, "mine --x") == []
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize("shell", SETUP)
def test_tab_at_a_terminal(project, shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    project.write("kickoff.md", "Fix it")
    flag, setup = SETUP[shell]
    typed = project.write("typed", "")
    ours, theirs = pty.openpty()
    start = [sys.executable, "-c", AT_A_TERMINAL, shell, flag, "-i"]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "xterm"}

    def written():
        while select.select([ours], [], [], 0)[0]:
            os.read(ours, 65536)
        return typed.read_text()

    with subprocess.Popen(start, cwd=project.path, env=env, stdin=theirs) as process:
        try:
            # Ctrl-A goes to the start of the completed line, which is then written down and not run.
            os.write(ours, f"{setup}\nmini-ork ru\tcode-f\tkick\t--dry\t\x01echo >typed \n".encode())
            assert wait_for(written, 15) == "mini-ork run code-fix kickoff.md --dry-run\n"
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
