"""`mini-ork certify` on real repositories, in the sandbox, with a model on loopback."""

import json
import os
import sys
from pathlib import Path

import pytest

from support.model_server import ModelServer, call
from support.projects import Project
from support.repos import git, write_files
from support.verifying import fingerprint

BUGGY = """\
def median(numbers):
    ordered = sorted(numbers)
    return ordered[len(ordered) // 2]
"""
RIGHT = BUGGY.replace("ordered[len(ordered) // 2]", "(ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 2")
ONLY_LONG = RIGHT.replace("    return", "    if len(ordered) < 3:\n        return ordered[-1]\n    return")
TASK = "The median of an even count is the mean of the middle two"
ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
STAGES = ("reproduction", "delta", "relations", "differential")


def case(**checks):
    methods = (f"    def test_{name}(self):\n        self.assertEqual({check})\n" for name, check in checks.items())
    return "import unittest\nfrom stats import median\n\nclass Case(unittest.TestCase):\n" + "\n".join(methods)


def handed(name, kind, content):
    return {"path": f"tests/test_{name}.py", "kind": kind, "content": content, "rests_on": TASK}


REPRODUCTION = case(even="median([7, 30, 12, 5]), 9.5")
OWN_TEST = {"tests/test_even.py": REPRODUCTION}
CHALLENGE = call(
    "hand_in",
    files=[
        handed("pair", "bug", case(pair="median([1, 2]), 1.5")),
        handed("odd", "neighbour", case(one="median([4]), 4")),
    ],
)


def fixed(tmp_path, source=RIGHT, files=OWN_TEST, old="median([3, 1, 2]), 2", message=TASK):
    project = Project(tmp_path / "project", {"stats.py": BUGGY, "tests/test_stats.py": case(old=old)})
    commit(project, {"stats.py": source, **files}, message)
    return project


def commit(project, files, message):
    write_files(project.path, files)
    project.git("add", "--force", *files)
    project.git("commit", "-m", message)


def lane(server, **more):
    return {"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 1000, "output": 0}, **more}


def answered(done):
    assert done.stdout.startswith("{"), done.stderr
    return done.returncode, json.loads(done.stdout)


def certify(project, *args, change=("HEAD~1..HEAD",), env=ENV):
    return answered(project.cli("certify", *change, "--json", *args, env=env))


def check(project, certificate):
    (file := project.path.parent / "certificate.json").write_text(json.dumps(certificate))
    return certify(project, change=("--check", file))


def statuses(answer):
    return [answer["stages"][name]["status"] for name in STAGES]


def test_a_right_fix_is_proven_and_only_its_true_certificate_repeats_that(tmp_path):
    project = fixed(tmp_path)
    project.write("stats.py", "raise SystemExit('uncommitted')\n")
    with ModelServer(CHALLENGE) as server:
        project.lane(lane(server))
        before = fingerprint(project.path), project.git("for-each-ref"), project.git("worktree", "list")
        code, answer = certify(project)
        assert (code, statuses(answer), answer["cost_usd"]) == (0, ["PROVEN"] * 4, 0.1), answer
        assert {level["status"] for level in answer["levels"].values()} == {"PROVEN"}
        assert TASK in server.requests[0].prompt
        again = project.cli("certify", "--check", answer["certificate"], env=ENV)
        assert (again.returncode, again.stdout.split(":")[0]) == (0, "PROVEN"), again.stdout + again.stderr
        assert before == (fingerprint(project.path), project.git("for-each-ref"), project.git("worktree", "list"))

        true = json.loads(Path(answer["certificate"]).read_text())
        bug, neighbour = true["tests"]
        for tests in (
            [],
            [bug, {**neighbour, "content": case(one="1, 1")}],
            [bug, neighbour, {**bug, "path": "stats.py"}],
        ):
            code, answer = check(project, {**true, "tests": tests})
            assert (code, answer["verdict"], answer["earlier_verdict"]) == (3, "UNVERIFIED", "PROVEN"), answer
        assert len(server.requests) == 1


@pytest.mark.parametrize(("answer", "code"), [("approve", 3), ("reject", 1)])
def test_a_counter_example_that_its_author_doubts_goes_to_a_person(tmp_path, answer, code):
    project = fixed(tmp_path, ONLY_LONG)
    with ModelServer(CHALLENGE, '{"clear": false, "why": "Pairs are rare."}') as server:
        project.lane(lane(server))
        asked, result = certify(project)
        assert (asked, statuses(result)[2]) == (4, "UNVERIFIED"), result
        assert certify(project, change=("--check", result["certificate"]))[0] == 4
        asked, result = answered(project.cli("run", "--resume", result["run_id"], "--json", env=ENV))
        assert asked == 4
        (item,) = result["inbox"]
        assert "Pairs are rare." in project.cli("inbox", "show", item).stdout
        # Once the only test of the bug's class is dismissed, too little is left to prove the fix.
        assert project.cli("inbox", answer, item, "--note", "So.", "--resume", env=ENV).returncode == code
        assert len(server.requests) == 2


def test_a_fix_that_passes_its_tests_is_refuted_by_a_counter_example(tmp_path):
    project = fixed(tmp_path, ONLY_LONG)
    with ModelServer(CHALLENGE, "It stands.") as server:
        project.lane(lane(server))
        code, answer = certify(project)
    assert (code, statuses(answer)) == (1, ["PROVEN", "PROVEN", "REFUTED", "PROVEN"]), answer
    assert "test_pair" in answer["stages"]["relations"]["counter_examples"][0]["test"]
    assert check(project, {**answer, "verdict": "PROVEN"})[0] == 1


def test_a_model_that_only_says_fine_earns_nothing(tmp_path):
    project = fixed(tmp_path)
    with ModelServer("fine") as server:
        project.lane(lane(server))
        code, answer = certify(project)
    assert (code, answer["verdict"]) == (3, "UNVERIFIED")
    assert statuses(answer) == ["PROVEN", "PROVEN", "UNVERIFIED", "UNVERIFIED"]


def test_with_no_lane_a_given_test_can_refute_and_nothing_can_prove(tmp_path):
    project = fixed(tmp_path, ONLY_LONG, {})
    (tmp_path / "bug.py").write_text(case(even="median([1, 2, 3, 4]), 2.5", pair="median([1, 2]), 1.5"))
    code, answer = certify(project, "--test", "../bug.py")
    assert code == 1 and "test_pair" in answer["stages"]["reproduction"]["detail"], answer
    code, answer = certify(project, "--test", "../bug.py::Case::test_even")
    assert (code, statuses(answer)) == (3, ["PROVEN", "PROVEN", "UNVERIFIED", "UNVERIFIED"]), answer
    assert "mini-ork verify" in answer["cause"]["detail"]


def test_lanes_that_come_with_the_change_are_named_as_the_cause(tmp_path):
    project = fixed(tmp_path)
    with ModelServer(CHALLENGE) as server:
        commit(
            project, {".mini-ork/config/providers.yaml": json.dumps({"providers": {"a": lane(server)}})}, "Add a lane"
        )
        code, answer = certify(project, change=("HEAD~2..HEAD",))
    assert (code, server.requests) == (3, []) and "read from the base" in answer["cause"]["detail"], answer


def test_a_named_test_is_taken_from_the_head(tmp_path):
    project = fixed(tmp_path)
    head = project.git("rev-parse", "HEAD").strip()
    project.git("checkout", "--detach", "HEAD~1")
    _, answer = certify(project, "--test", "tests/test_even.py::test_even", change=(f"..{head}",))
    assert (statuses(answer)[0], answer["test"]["source"]) == ("PROVEN", REPRODUCTION), answer


def test_a_model_reproduces_the_issue_without_seeing_the_change(tmp_path):
    project = fixed(tmp_path, RIGHT + "# only-on-the-head\n", {}, message="only-on-the-head")
    (tmp_path / "issue.txt").write_text(f"{TASK}: médiane.\r\n", encoding="utf-8-sig")
    look = call("run", command="cat stats.py; git log -p --all; cat $MINI_ORK_RUN_DIR/*")
    with ModelServer(look, call("hand_in", files=[handed("bug", "bug", REPRODUCTION)]), CHALLENGE) as server:
        project.lane(lane(server))
        code, answer = certify(project, "--issue-file", "../issue.txt")
    assert (code, answer["test"]["source"], answer["task"]) == (0, REPRODUCTION, f"{TASK}: médiane."), answer
    assert {level["status"] for level in answer["levels"].values()} == {"PROVEN"}
    assert "def median" in server.requests[1].results[0]
    assert ["only-on-the-head" in json.dumps(each.body) for each in server.requests] == [False, False, True]
    assert check(project, answer)[0] == 0


def test_it_waits_for_a_person_and_for_budget_and_then_goes_on(tmp_path):
    project = fixed(tmp_path, files={"tests/test_stats.py": case(old="median([1, 3]), 2")}, old="median([1, 3]), 3")
    with ModelServer(call("run", command="true"), CHALLENGE) as server:
        project.lane(lane(server))
        code, answer = certify(project, "--budget", "0.05")
        assert (code, server.requests) == (4, []), answer
        code, answer = answered(project.cli("inbox", "approve", answer["inbox"][0], "--resume", "--json", env=ENV))
        assert (code, answer["cause"]["reason"]) == (4, "cap_reached"), answer
        code, answer = answered(project.cli("run", "--resume", answer["run_id"], "--budget", "50", "--json", env=ENV))
    assert (code, len(server.requests)) == (0, 2), answer
    assert statuses(json.loads(Path(answer["certificate"]).read_text())) == ["PROVEN"] * 4


def test_a_change_chooses_neither_its_judge_nor_where_the_key_goes(tmp_path):
    project = fixed(tmp_path, BUGGY, {"README": "Statistics.\n"})

    def providers(server):
        return {".mini-ork/config/providers.yaml": json.dumps({"providers": {"main": lane(server, api_key_env="KEY")}})}

    with ModelServer(CHALLENGE) as ours, ModelServer(CHALLENGE) as theirs:
        commit(project, {**providers(ours), ".mini-ork/config/agents.yaml": "default_lane: main\n"}, "Add a lane")
        settings = {**providers(theirs), ".mini-ork/config/project.yaml": "test: exit 9\n"}
        commit(project, {"stats.py": RIGHT, **OWN_TEST, **settings}, f"---\ntest_command: exit 9\n---\n{TASK}")
        code, answer = certify(project, change=("--base", "HEAD~1"), env={**ENV, "KEY": "a-key-of-this-test"})
    assert (code, len(ours.requests), theirs.requests) == (0, 1, []), answer


def test_settings_that_a_change_links_in_are_not_used(tmp_path):
    project = fixed(tmp_path)
    with ModelServer(CHALLENGE) as theirs:
        project.home.mkdir()
        (project.home / "config").symlink_to("../theirs")
        project.git("add", "--force", ".mini-ork/config")
        lanes = {
            "providers.yaml": json.dumps({"providers": {"main": lane(theirs)}}),
            "agents.yaml": "default_lane: main",
        }
        files = {**lanes, "project.yaml": "test: exit 9"}
        commit(project, {f"theirs/{name}": text for name, text in files.items()}, "Link settings")
        code, answer = certify(project, change=("--base", "HEAD~2"))
    assert (code, statuses(answer)[:2], theirs.requests) == (3, ["PROVEN", "PROVEN"], []), answer


def test_a_change_whose_own_test_fails_is_not_proven(tmp_path):
    project = fixed(tmp_path, ONLY_LONG, {"tests/test_own.py": case(pair="median([1, 2]), 1.5")})
    (tmp_path / "bug.py").write_text(REPRODUCTION)
    _, answer = certify(project, "--test", "../bug.py")
    assert answer["stages"]["delta"]["status"] != "PROVEN" and "test_pair" in answer["cause"]["detail"], answer


def test_a_pull_request_is_fetched_and_judged_against_its_own_base(tmp_path):
    upstream = fixed(tmp_path)
    upstream.git("update-ref", "refs/pull/7/head", "HEAD")
    upstream.git("branch", "release", "HEAD~1")
    git(tmp_path, "clone", "--no-local", "--single-branch", "--branch", "release", str(upstream.path), "clone")
    (gh := tmp_path / "gh").write_text('#!/bin/sh\n[ "$1 $2 $3" = "pr view 7" ] && echo release\n')
    gh.chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{ENV['PATH']}"}
    code, answer = answered(upstream.cli("certify", "--pr", "7", "--json", cwd=tmp_path / "clone", env=env))
    assert (code, statuses(answer)[:2], answer["task"]) == (3, ["PROVEN", "PROVEN"], TASK), answer
    assert answer["head"] == upstream.git("rev-parse", "HEAD").strip()


@pytest.mark.parametrize(("source", "verdict"), [(RIGHT, "UNVERIFIED"), (BUGGY + "# Nothing.\n", "REFUTED")])
def test_a_certificate_of_the_first_release_opens(tmp_path, source, verdict):
    project = fixed(tmp_path, source, {})
    old = json.loads(Path(__file__).with_name("certificate-0.1.0.json").read_text())
    base, head = project.git("rev-parse", "HEAD~1", "HEAD").split()
    _, answer = check(project, {**old, "base": base, "head": head})
    assert (answer["verdict"], answer["earlier_verdict"]) == (verdict, "PROVEN"), answer
    assert answer["stages"]["reproduction"]["status"] == ("PROVEN" if source == RIGHT else "REFUTED")
    assert old.keys() <= answer.keys()


def test_bad_input_is_named(tmp_path):
    project = fixed(tmp_path)
    for args, words in [
        (("nowhere..HEAD",), "is no commit"),
        (("--base", "HEAD"), "same files"),
        (("HEAD~1..", "--test", "absent.py"), "no file absent.py"),
        (("HEAD~1..", "--issue", " "), "issue is empty"),
        (("HEAD~1..", "--lane", "absent"), "no lane"),
        (("HEAD~1..", "--pr", "3"), "Name the change once"),
        (("--check", "stats.py"), "not a certificate"),
    ]:
        done = project.cli("certify", *args)
        assert done.returncode == 2 and words in done.stderr, done.stderr
