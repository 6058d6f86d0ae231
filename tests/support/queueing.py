"""A project whose epics each do what the last line of their kickoff says."""

import json

from support.delivering import commit
from support.projects import chain, node

WORK = 'eval "$(tail -n 1 "$MINI_ORK_RUN_DIR/kickoff.md")"'


def prepare(project):
    project.write(".gitignore", "recipes/\n.mini-ork/\n")
    project.git("config", "user.name", "User")
    project.git("config", "user.email", "user@example.invalid")
    commit(project)
    work, check = node("work", "command", run=WORK, edits=True), {"check": "test ! -e poison"}
    project.recipe([work, node("publisher")], chain("work", "publisher"), check)
    project.recipe([work], verifiers=check, name="unpublished")
    project.recipe([node("work", "command", run=WORK)], name="look")


def add(project, work, *after, recipe="job", more=()):
    done = project.cli("epics", "add", recipe, "-m", work, "--json", *(f"--after={each}" for each in after), *more)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["id"]


def listed(project):
    return {each["id"]: each for each in json.loads(project.cli("epics", "list", "--json", "-n", 1000).stdout)}


def drain(project, *args):
    """The status of each epic, oldest first, once nothing more can start."""
    done = project.cli("scheduler", "--until-idle", *args)
    assert done.returncode in (0, 1, 4) and "Traceback" not in done.stderr, done.stderr
    return [status for (status,) in project.sql("SELECT status FROM epics ORDER BY id")]


def run_of(project, number):
    return project.sql("SELECT run_id FROM epics WHERE id = ?", number)[0][0]


def reason_of(project, number):
    return project.sql("SELECT reason FROM epics WHERE id = ?", number)[0][0]
