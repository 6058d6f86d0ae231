"""A PROVEN run to deliver, and a terminal to answer at."""

import os
import pty

from mini_ork.operations.pull_requests import describe
from mini_ork.state.db import Store
from mini_ork.state.runs import find_run
from support.projects import chain, node

LINES = "".join(f"line {number}\n" for number in range(12))
CHECK = 'grep -q fixed app.txt && test ! -e poison && test -s "$MINI_ORK_RUN_DIR/notes.md"'


def prepare(project, publisher=True, check=CHECK, **keys):
    project.write("app.txt", f"broken\n{LINES}")
    project.write(".gitignore", "recipes/\n.mini-ork/\n*.local\n")
    project.git("config", "user.name", "User")
    project.git("config", "user.email", "user@example.invalid")
    commit(project)
    edit = 'sed s/broken/fixed/ app.txt > x; mv x app.txt; echo new > new.txt; echo n > "$MINI_ORK_RUN_DIR/notes.md"'
    work = node("edit", "command", run=edit, edits=True, outputs=[{"name": "notes", "path": "notes.md"}])
    nodes = [work, node("check", "verifier"), *[node("publisher")] * publisher]
    keys["contract"] = {"expected_artifact": "patch", **keys.get("contract", {})}
    project.recipe(nodes, chain(*(each["name"] for each in nodes)), {"check": check}, **keys)


def proven(project):
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    return ran


def description(project, ran):
    """What the run's pull request would say."""
    with Store(project.home / "state.db") as store:
        row = find_run(store, ran.run_id)
        return describe(store, row, row, "", "BASE", "HEAD").within(65_536)


def commit(project, **files):
    for name, text in files.items():
        project.write(name, text)
    project.git("add", "-A")
    project.git("commit", "-qm", "Mine")
    return project.git("rev-parse", "HEAD")


def checkout(project):
    """All that a failed delivery must leave as it was."""
    views = (("rev-parse", "HEAD"), ("ls-files", "--stage"), ("diff",), ("status", "--porcelain", "--ignored"))
    return [project.git(*view) for view in views]


def at_terminal(project, answer, *args):
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    process = project.spawn(*args, stdin=theirs, stderr=theirs)
    process.communicate(timeout=60)
    os.close(ours)
    os.close(theirs)
    return process.returncode


def disk(root):
    """The mode and the exact bytes of everything in a checkout."""
    found = {}
    for path in root.rglob("*"):
        if (name := path.relative_to(root)).parts[0] not in (".git", ".mini-ork"):
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(name)] = (path.lstat().st_mode, content)
    return found
