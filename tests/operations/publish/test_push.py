"""`publish --push` and `--pr`, against a bare repository and a stand-in for gh."""

import os

import pytest

from support.delivering import commit, prepare, proven
from support.projects import chain, node
from support.repos import git

GH = """\
#!/bin/sh
here=$(dirname "$0")
case "$2" in
list) test -e "$here/url" || { echo []; exit; }
  printf '[{"url": "%s", "state": "OPEN", "body": "%s", %s}]' \\
    "$(cat "$here/url")" "$(head -n 1 "$here/body")" '"headRefName": "", "headRefOid": "", "isCrossRepository": false';;
create) test -e "$here/login" || exit 1
  echo "$@" >> "$here/calls"; cat > "$here/body"; echo https://example.invalid/pull/1 | tee "$here/url";;
esac
"""


@pytest.fixture
def remote(project, tmp_path):
    prepare(project)
    git(tmp_path, "clone", "-q", "--bare", project.path, "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    return tmp_path / "remote.git"


def test_a_pull_request_holds_one_commit_and_is_opened_once(project, remote, tmp_path):
    nodes = [node("implementer"), node("check", "verifier")]
    project.recipe(nodes, chain("implementer", "check"), contract={"expected_artifact": "patch"})
    project.script({"implementer": [{"reply": "Mended the app.", "files": {"app.txt": "fixed\n"}}]})
    commit(project, private="unpushed")
    branch = f"mini-ork/{proven(project).run_id}"
    (project.home / "config/providers.yaml").unlink()
    (project.home / "config/agents.yaml").unlink()
    gh = project.write(tmp_path / "bin/gh", GH)
    gh.chmod(0o755)
    env = {"PATH": f"{gh.parent}:{os.environ['PATH']}"}
    first = project.cli("publish", "last", "--pr", env=env)
    assert "leaving out your commits" in first.stderr and "the branch is pushed" in first.stderr, first.stdout
    gh.with_name("login").touch()
    for _ in range(2):
        assert "pull/1" in project.cli("publish", "last", "--pr", env=env).stdout
    assert git(remote, "log", "--format=%s", f"main..{branch}") == "Fix the app"
    assert "Mended the app." in git(remote, "log", "-1", branch)
    assert git(remote, "diff", "--name-only", "main", branch) == "app.txt"
    assert (
        gh.with_name("calls").read_text()
        == f"pr create --head={branch} --base=main --title=Fix the app --body-file -\n"
    )
    assert "**PROVEN**" in (body := gh.with_name("body").read_text()) and "checked again" in body


def test_a_refused_push_delivers_nothing_and_no_branch_is_overwritten(project, remote):
    ran = proven(project)
    assert "one of: origin" in project.cli("publish", "last", "--push", "--remote", "orign").stderr
    for hook in (remote / "hooks/pre-receive", project.path / ".git/hooks/pre-push"):
        project.write(hook, "#!/bin/sh\necho not today >&2; exit 1\n").chmod(0o755)
        assert "not today" in project.cli("publish", "last", "--push").stderr
        hook.unlink()
    git(remote, "branch", ran.branch, "main")
    assert "holds other work" in project.cli("publish", "last", "--push").stderr
    assert project.sql("SELECT delivered_at FROM task_runs") == [(None,)]
    git(remote, "branch", "-D", ran.branch)
    ahead = git(remote, "commit-tree", "main^{tree}", "-p", "main", "-m", "Theirs")
    git(remote, "update-ref", "refs/heads/main", ahead)
    assert project.cli("publish", "last", "--push").returncode == 0
    assert git(remote, "rev-parse", f"{ran.branch}^{{tree}}") == project.git("rev-parse", f"{ran.branch}^{{tree}}")


def test_a_pre_push_hook_never_runs_among_the_models_files(project, remote):
    proven(project)
    project.cli("publish", "last", "--merge")
    project.write(".git/hooks/pre-push", "#!/bin/sh\ntouch hooked\n").chmod(0o755)
    refused = project.cli("publish", "last", "--push")
    assert refused.returncode == 2 and not (project.path / "hooked").exists()
    project.git(*refused.stderr.split("`")[1].split()[1:])
    assert "already" in project.cli("publish", "last", "--push").stdout
