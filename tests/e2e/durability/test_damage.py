"""A worktree or an evidence file is lost or damaged, between processes or under one."""

import random
import shutil
import subprocess

import pytest

from support.moments import await_moment, moments
from support.ordeal import CHECK, LANES, Ordeal, ended
from support.projects import Ran, chain, node, wait_for

# Once, in the second round, whose work is good, the verifier waits for the test.
PAUSING = f"""\
if [ "$MINI_ORK_ROUND" = 2 ] && mkdir "$MINI_ORK_RUN_DIR/paused"; then
  until [ -e "$MINI_ORK_RUN_DIR/go" ]; do sleep 0.02; done
fi
{CHECK}"""


def paused(ordeal):
    process = ordeal.start()
    return process, wait_for(lambda: list(ordeal.project.home.glob("runs/*/paused")))[0].parent


def killed(ordeal):
    process, run_dir = paused(ordeal)
    process.kill()
    ended(process)
    wait_for(lambda: not ordeal.survivors())
    return run_dir


def delete(project, pattern):
    shutil.rmtree(next(project.worktrees.parent.glob(pattern)))


def assert_stopped_for_its_worktree(process):
    ran = Ran(ended(process))
    assert ran.ending == (3, "unverified", "UNVERIFIED"), ran
    assert "is missing" in ran.cause["detail"] and "resume" in ran.cause["detail"], ran


@pytest.mark.parametrize("pattern", ["worktrees", "worktrees/*/main"])
def test_a_worktree_deleted_between_processes_comes_back(tmp_path, pattern):
    with Ordeal(tmp_path, "executable", PAUSING) as ordeal:
        killed(ordeal)
        delete(ordeal.project, pattern)
        ordeal.project.git("worktree", "prune")
        ordeal.project.git("gc", "--quiet", "--prune=now")
        ordeal.finish()


@pytest.mark.parametrize("pattern", ["worktrees", "worktrees/*/main"])
def test_a_worktree_deleted_under_a_verifier_refutes_nothing(tmp_path, pattern):
    with Ordeal(tmp_path, "executable", PAUSING) as ordeal:
        process, run_dir = paused(ordeal)
        delete(ordeal.project, pattern)
        (run_dir / "go").touch()
        assert_stopped_for_its_worktree(process)
        ordeal.finish()


@pytest.mark.parametrize("during", ["implementer-2.0", "implementer-2.1", "reviewer-2.0"])
def test_a_worktree_deleted_under_a_model_call_loses_no_reply(tmp_path, during):
    with Ordeal(tmp_path, "http") as ordeal:
        ordeal.before_reply = lambda name: name == during and delete(ordeal.project, "worktrees/*/main")
        assert_stopped_for_its_worktree(ordeal.start())
        ordeal.finish()


@pytest.mark.heavy
@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize("seed", range(8))
def test_a_worktree_deleted_at_random_moments_changes_nothing(tmp_path, seed, lane):
    rng = random.Random(f"{seed} {lane}")
    with Ordeal(tmp_path, lane) as ordeal:
        choices = moments(rng)
        for index in sorted(rng.sample(range(1, 7), 3)):
            await_moment(ordeal, process := ordeal.start(), choices[index], rng)
            folders = ordeal.project.worktrees.parent.glob(rng.choice(["worktrees/*", "worktrees/*/main"]))
            subprocess.run(["rm", "-rf", *folders], capture_output=True)
            done = ended(process)
            assert not done.returncode or (done.returncode in (2, 3) and "is missing" in done.stdout + done.stderr), (
                done
            )
        ordeal.finish()


def test_no_verifier_runs_without_what_setup_made(project):
    project.write(".gitignore", "deps/\n")
    project.git("add", ".gitignore")
    project.write(".mini-ork/config/project.yaml", {"setup": "mkdir deps && touch deps/tool"})
    handler = """\
        import shutil
        from mini_ork.runtime.handlers import register_node_handler

        def tidy(nd):
            shutil.rmtree(nd.workspace)
            return 0, "done"

        register_node_handler("tidy", tidy)
        """
    nodes = [node("edit", "command", run="echo fixed > app.txt", edits=True), node("tidy")]
    project.recipe(nodes, chain("edit", "tidy"), {"check": "test -e deps/tool"}, files={"register.py": handler})
    ran = project.run()
    assert ran.verdict == "PROVEN", ran


def damage(run_dir, path, copy_too):
    content = (run_dir / path).read_bytes()
    others = (*run_dir.parents[1].glob("records/*/*"), *run_dir.rglob("*.md"))
    copies = [file for file in others if copy_too and file.read_bytes() == content]
    for file in (run_dir / path, *copies):
        file.write_bytes(b"\0\xff" + content[: len(content) // 2])


@pytest.mark.parametrize("copy_too", [False, True])
@pytest.mark.parametrize("path", ["artifact.patch", "evidence/implementer/1/reply.md"])
def test_evidence_damaged_between_processes_is_named(tmp_path, path, copy_too):
    with Ordeal(tmp_path, "executable", PAUSING) as ordeal:
        damage(killed(ordeal), path, copy_too)
        assert path in ordeal.finish().stderr


def test_an_output_lost_with_its_copy_is_made_again_by_the_command_that_the_message_gives(project):
    once = 'mkdir "$MINI_ORK_RUN_DIR/tried" && exit 127; grep -q honest "$MINI_ORK_RUN_DIR/out.md"'
    project.recipe([node("researcher")], verifiers={"check": once}, contract={"source_artifact": "out.md"})
    project.script({"researcher": ["honest"]})
    ran = project.run()
    damage(ran.dir, "out.md", copy_too=True)
    stuck = project.resume(ran)
    assert stuck.verdict == "UNVERIFIED" and "out.md is damaged" in stuck.cause["detail"]
    assert "--from researcher" in stuck.cause["detail"]
    again = project.resume(ran, "--from", "researcher")
    assert (again.verdict, again.text("out.md")) == ("PROVEN", "honest"), again


def test_evidence_damaged_under_a_run_stops_it_before_it_publishes(tmp_path):
    with Ordeal(tmp_path, "executable", PAUSING) as ordeal:
        process, run_dir = paused(ordeal)
        damage(run_dir, path := "evidence/implementer/1/reply.md", copy_too=False)
        (run_dir / "go").touch()
        ran = Ran(ended(process))
        assert (ran.verdict, ran.branch) == ("UNVERIFIED", None) and path in ran.cause["detail"]
        assert ordeal.finish().text(path) == "Edited.\n"
