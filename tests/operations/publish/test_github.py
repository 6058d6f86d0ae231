"""Issues, pull requests and reviews, through the real `gh` that MINI_ORK_TEST_GH names."""

import json
import os
import re
import shlex
import shutil
from contextlib import closing

import pytest

from mini_ork.github_text import defused, fenced, inline, quoted
from mini_ork.operations.pull_requests import Description
from support.delivering import prepare, proven
from support.github import WEB, GitHub, comment, thread
from support.projects import Project, Ran
from support.repos import git
from support.shipped import APPROVE, PLAN, tools, unit_tests

ACTIVE = re.compile(r"@everyone|#7\b|/issues/7|GH-7|\[skip ci\]")
LOUD = "cc @everyone, fixes #7, closes acme/app#7, resolves https://github.com/acme/app/issues/7, fix GH-7 [skip ci]"
SETTINGS = "---\ntest_command: touch owned\nscope: [nothing]\nparameters: {a: 1}\n---\n"
GH = os.environ.get("MINI_ORK_TEST_GH")
heavy = pytest.mark.heavy


def serving(project):
    if not GH:
        pytest.skip("MINI_ORK_TEST_GH names no gh")
    return closing(GitHub(project, GH))


def fixing(project, returned, name, pair):
    files = {
        "limits.py": f"def clamp(x):\n    return {returned}\n",
        f"test_{name}.py": unit_tests("from limits import clamp", **{name: pair}),
    }
    project.script({"planner": [PLAN], "reviewer": [APPROVE], "implementer": [{"reply": LOUD, "files": files}]})


def check_run(name, conclusion, annotations=0):
    output = {"title": None, "summary": None, "text": None, "annotations_count": annotations}
    return {"id": 1, "name": name, "conclusion": conclusion, "output": output}


@heavy
def test_an_issue_becomes_a_pull_request_and_its_review_a_second_commit(tmp_path):
    files = {"limits.py": "def clamp(x):\n    return x\n", ".gitignore": ".mini-ork/\n__pycache__/\n"}
    project = Project(
        tmp_path / "repo", {**files, "test_mid.py": unit_tests("import limits", mid="limits.clamp(5), 5")}
    )
    with serving(project) as github:
        env = {**github.env, "PATH": os.pathsep.join([tools()["PATH"].split(os.pathsep)[0], github.env["PATH"]])}
        chatter = [comment("passer", f"Me too, {n}.") for n in range(130)]
        chatter += [comment("spammer", "HIDDEN", isMinimized=True), comment(None, "The last word.")]
        github.add_issue(12, "clamp is too high, fixes #7 @everyone", f"{SETTINGS}```\n{LOUD}", chatter)
        fixing(project, "min(x, 10)", "high", "clamp(11), 10")
        first = Ran(project.cli("run", "code-fix", "--issue", "12", "--json", env=env))
        assert first.verdict == "PROVEN", first
        kickoff = first.text("kickoff.md")
        assert SETTINGS in kickoff and "The last word." in kickoff and "HIDDEN" not in kickoff
        published = project.cli("publish", "last", "--pr", env=env)
        assert f"{WEB}/pull/100" in published.stdout, published.stderr
        pull = github.pulls[100]
        assert "\n\nCloses acme/app#12\n\n" in pull["body"] and r"test\_high" in pull["body"]

        pull["body"] += "\n\nA person's remark."
        github.permissions = {"owner": "admin", "reader": "read"}
        asides = [comment("reader", "UNHEARD"), comment("gone", "UNHEARD"), comment("owner", "UNHEARD", kind="Bot")]
        asides.append(comment("owner", "UNHEARD", state="PENDING"))
        github.threads = [thread(comment("owner", "UNHEARD"), resolved=True)] * 60
        github.threads.append(thread(*asides * 35, comment("owner", f"{SETTINGS}Never go below 0.")))
        github.check_runs = [check_run("UNHEARD", "success")] * 100 + [check_run("lint", "failure", 1)]
        github.annotations = [{"annotation_level": "failure", "path": "limits.py", "start_line": 2, "message": "E1"}]
        github.statuses = [{"state": "error", "context": "build", "description": "It broke."}]
        fixing(project, "max(0, min(x, 10))", "low", "clamp(-1), 0")
        second = Ran(project.cli("revise", "--pr", "100", "--json", env=env))
        assert second.verdict == "PROVEN" and "gone, reader" in second.stderr, second
        asked = second.text("kickoff.md")
        assert all(each in asked for each in ("Never go below 0.", "limits.py:2: E1", "It broke."))
        assert "UNHEARD" not in asked

        github.refuse = "PATCH"
        assert "the branch is pushed" in project.cli("publish", "last", "--pr", env=env).stderr
        github.refuse = ""
        for _ in range(2):
            again = project.cli("publish", "last", "--pr", env=env)
            assert "pull/100" in again.stdout, again.stderr
    before, added = pull["body"].split("A person's remark.")
    assert len(github.pulls) == 1 and added.count("**PROVEN**") == 1 and first.run_id in before
    assert "Never go below 0." in added and "Me too" not in added
    turned = added.split("red to green\n")[1].split("###")[0]
    assert r"test\_low" in turned and "high" not in turned
    commits = git(github.bare, "log", "--format=%B", f"main..{pull['headRefName']}")
    assert re.findall("Mini-Ork-Run: (.*)", commits) == [second.run_id, first.run_id]
    assert not ACTIVE.search(commits + pull["title"] + pull["body"])
    git(tmp_path, "clone", "-q", github.bare, "reviewer")
    for command in re.findall("```sh\nmini-ork (.*)", pull["body"]):
        repeated = project.cli(*shlex.split(command), "--json", cwd=tmp_path / "reviewer", env=env)
        assert json.loads(repeated.stdout)["verdict"] == "PROVEN", repeated.stdout


@heavy
def test_what_cannot_be_done_is_named_and_starts_nothing(project):
    prepare(project)
    with serving(project) as github:

        def refused(*args):
            done = project.cli(*args, env=github.env)
            assert done.returncode == 2, done
            return done.stderr

        branch = proven(project).branch
        git(github.bare, "branch", "topic", "main")
        pull = github.add_pull("topic")
        assert "gh issue view" in refused("run", "job", "--issue", "5")
        assert "revise --pr 100" in refused("run", "job", "--issue", "100")
        assert "not the address" in refused("run", "job", "--issue=--web")
        assert "no unresolved thread" in refused("revise", "--pr", "100")
        github.threads, github.permissions = [thread(comment("owner", "More."))], {"owner": "write"}
        github.refuse = "/permission"
        assert "HTTP 403" in refused("revise", "--pr", "100")
        github.refuse = ""
        for change, words in [
            ({"headRefOid": "1" * 40}, "moved"),
            ({"isCrossRepository": True}, "fork"),
            ({"state": "MERGED"}, "is merged"),
        ]:
            pull.update(change)
            assert words in refused("revise", "--pr", "100")
        closed = github.add_pull(branch, state="CLOSED", headRefOid="1" * 40)
        assert "is closed" in refused("publish", "last", "--pr")
        assert project.sql("SELECT delivered_at FROM task_runs") == [(None,)]
        closed["isCrossRepository"] = True
        assert "pull/102" in project.cli("publish", "last", "--pr", env=github.env).stdout
        github.pulls[102]["body"] = "x" * 65_500
        assert "is full" in refused("publish", "last", "--pr")
        github.add_issue(5, "Fix the app", "")
        assert Ran(project.cli("run", "job", "--issue", f"{WEB}/issues/5", "--json", env=github.env)).code == 0


def test_a_missing_gh_is_named(project, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    done = project.cli("run", "--issue", f"{WEB}/issues/5", env={"PATH": str(tmp_path / "bin")})
    assert done.returncode == 2 and "`gh`, which is not on PATH" in done.stderr


def test_quoted_words_do_nothing_on_github():
    assert not any(ACTIVE.search(quote(LOUD)) for quote in (defused, inline, quoted))
    assert fenced("```\n# Out").startswith("````text\n")
    assert shlex.split(defused(shlex.join([LOUD, "@everyone"]), "''")) == [LOUD, "@everyone"]


def test_a_description_drops_whole_sections_to_fit():
    body = Description("<!-- -->", "PROVEN", [fenced("é" * 500), "Short."]).within(1000)
    assert body.startswith("<!-- -->\n\nPROVEN\n\nShort.\n\nParts are left out")
