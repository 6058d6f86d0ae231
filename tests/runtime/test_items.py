"""Items that stand alone: their own checks and rounds, merging, and `keep_others`."""

import json

from mini_ork.workflow.items import node_outcome
from mini_ork.workflow.outcome import Outcome, Result, failed
from mini_ork.workflow.plan import Node
from support.delivering import description
from support.projects import edge, node, wait_for

GOOD = 'grep -qx good "$MINI_ORK_ITEM.txt" || { echo "$MINI_ORK_ITEM is bad"; exit 1; }'


def job(project, items, type="implementer", own=GOOD, whole="true", **keys):
    keys = {"item_verifiers": ["verifiers/own.sh"], "on_item_failure": "keep_others", **keys}
    work = node("work", type, dispatch_mode="partitioned", partition_key="id", **keys)
    nodes = [node("list", "command", run=f"echo '{json.dumps({'id': list(items)})}'"), work, node("publisher")]
    edges = [edge("list", "work", "supplies_context_to"), edge("work", "publisher")]
    project.recipe(nodes, edges, {"check": whole}, files={"verifiers/own.sh": f"{own}\n"})


def writes(name, *texts):
    return [{"reply": "ok", "files": {f"{name}.txt": f"{text}\n"}, "cost_usd": 0.01} for text in texts]


def published(project, ran):
    assert ran.ending == (0, "published", "PROVEN"), ran
    return project.git("diff", "--name-only", "HEAD", ran.commit).split()


def rounds(ran):
    return sorted(path.parent.name for path in ran.dir.glob("evidence/work/*/prompt.md"))


def test_each_item_has_its_own_rounds_and_a_failed_one_is_undone_and_listed(project):
    job(project, "abc", whole="test -f a.txt -a -f b.txt -a ! -f c.txt")
    project.script(
        {"work[a]": writes("a", "good"), "work[b]": writes("b", "bad", "good"), "work[c]": writes("c", 1, 2, 3)}
    )
    ran = project.run()
    assert published(project, ran) == ["a.txt", "b.txt"]
    assert rounds(ran) == ["1.1", "1.2", "1.3", "2.2", "2.3", "3.3"]
    prompt = ran.text("evidence/work/2.2/prompt.md")
    assert "b is bad" in prompt
    assert "c is bad" not in prompt
    assert [(each["item"], each["source"], each["detail"]) for each in ran.failed_items] == [("c", "own", "c is bad")]
    assert json.loads(ran.text("evidence/work/failed-items.json")) == ran.failed_items
    assert [row["id"] for row in json.loads(ran.text("implementer-summary.json"))["items"]] == ["a", "b"]
    assert project.cli("publish", ran.run_id, "--merge").returncode == 0
    for commit in (ran.commit, "HEAD"):
        assert "Left out, because they failed: work[c]." in project.git("log", "-1", "--format=%B", commit)
    assert "- work\\[c\\]: c is bad" in description(project, ran)


def test_nothing_left_is_not_proven(project):
    job(project, "ab", "command", run="echo bad > $MINI_ORK_ITEM.txt", edits=True)
    ran = project.run()
    assert (ran.verdict, ran.cause["reason"], len(ran.failed_items)) == ("REFUTED", "no_item_passed", 2)
    assert f"REFUTED: run {ran.run_id} has failed\n" in project.cli("show", ran.run_id).stdout


def test_a_conflicting_item_is_redone_on_the_merged_tree(project):
    job(project, "abc", "command", own="true", run="echo $MINI_ORK_ITEM >> app.txt", edits=True)
    ran = project.run()
    assert published(project, ran) == ["app.txt"]
    assert project.git("show", f"{ran.commit}:app.txt").split() == ["broken", "a", "b", "c"]


def test_an_item_that_passes_only_without_the_others_is_left_out(project):
    own = "test ! -f a.txt -o ! -f b.txt"
    job(project, "abc", "command", own=own, whole=own, run="touch $MINI_ORK_ITEM.txt", edits=True)
    ran = project.run()
    assert published(project, ran) == ["a.txt", "c.txt"]
    assert [each["item"] for each in ran.failed_items] == ["b"]


def test_a_later_round_of_the_node_runs_only_the_failed_item(project):
    job(project, "ab", on_item_failure="fail", item_rounds=0)
    project.script({"work[a]": writes("a", "good"), "work[b]": writes("b", "bad", "good")})
    ran = project.run()
    assert published(project, ran) == ["a.txt", "b.txt"]
    assert rounds(ran) == ["1.1", "1.2", "2.2"]


def test_the_contract_judges_the_merged_tree(project):
    job(project, "ab", whole="test ! -f a.txt -o ! -f b.txt")
    project.script({f"work[{name}]": writes(name, "good") for name in "ab"})
    ran = project.run()
    assert (ran.verdict, ran.commit, rounds(ran)) == ("REFUTED", None, ["1.1", "1.2"])


def test_neither_trouble_nor_a_kill_fails_an_item_or_repeats_a_passed_one(project):
    job(project, "ab")
    bad, good = writes("b", "bad", "good")
    project.script({"work[a]": writes("a", "good"), "work[b]": [bad, {"error": "auth"}]})
    ran = project.run()
    assert (ran.status, ran.failed_items) == ("unverified", []), ran
    project.script({"work[a]": {"error": "auth"}, "work[b]": [{"error": "auth"}, {**good, "seconds": 60}]})
    process = project.spawn("run", "--resume", "last")
    wait_for(lambda: len(project.sql("SELECT 1 FROM traces WHERE kind = 'start' AND step = 'work'")) == 2)
    process.kill()
    process.communicate()
    project.script({"work[a]": {"error": "auth"}, "work[b]": [{"error": "auth"}, good]})
    assert published(project, project.resume("last")) == ["a.txt", "b.txt"]


def test_each_item_of_a_subgraph_is_judged_by_its_child(project):
    line = 'name=$(grep -o "pkg_." "$MINI_ORK_RUN_DIR/kickoff.md"); echo $name >> app.txt; touch $name'
    project.recipe([node("do", "command", run=line, edits=True)], verifiers={"ok": "test ! -f pkg_b"}, name="one")
    job(project, ["pkg_a", "pkg_b", "pkg_c"], "subgraph", recipe="one", edits=True, item_verifiers=[])
    ran = project.run()
    assert published(project, ran) == ["app.txt", "pkg_a", "pkg_c"]
    assert [(each["item"], each["reason"]) for each in ran.failed_items] == [("pkg_b", "child_refuted")]


def test_an_item_that_a_later_one_broke_is_tried_again_and_then_undone(project):
    own = 'test "$MINI_ORK_ITEM" = b -o ! -f b.txt'
    job(project, "ab", own=own, whole="test ! -f a.txt -o ! -f b.txt", item_rounds=0)
    project.script({f"work[{name}]": writes(name, "good") for name in "ab"})
    ran = project.run()
    assert published(project, ran) == ["b.txt"]
    assert rounds(ran) == ["1.1", "1.2", "2.1"]
    assert [each["item"] for each in ran.failed_items] == ["a"]


def test_a_person_can_send_passed_items_back(project):
    job(project, "ab", whole="test -f extra.txt")
    project.script({"work[a]": writes("a", "good"), "work[b]": writes("b", "good") + writes("extra", "x")})
    ran = project.resume(project.run(), "--note", "Add the extra file")
    assert published(project, ran) == ["a.txt", "b.txt", "extra.txt"]
    assert "Add the extra file" in ran.text("evidence/work/2.2/prompt.md")


def test_items_that_edit_overlap_and_do_not_see_each_other(project):
    seen = '"$MINI_ORK_RUN_DIR"/seen'
    meet = f"touch $MINI_ORK_ITEM.txt {seen}-$MINI_ORK_ITEM; until test -f {seen}-a -a -f {seen}-b; do sleep 0.05; done"
    line = f'{meet}; test "$(ls ?.txt)" = $MINI_ORK_ITEM.txt'
    job(project, "ab", "command", own="true", run=line, edits=True, timeout_minutes=0.5)
    assert published(project, project.run("--jobs=2")) == ["a.txt", "b.txt"]


def test_a_parent_reports_what_its_child_left_out(project):
    job(project, "ab", "command", own='grep -q a "$MINI_ORK_OUTPUT_DIR"/*', run="echo $MINI_ORK_ITEM")
    project.recipe([node("inner", "subgraph", recipe="job")], name="outer")
    done = project.cli("run", "outer", "-m", "Go")
    assert done.returncode == 0, done.stderr
    assert "inner/work[b]: " in done.stdout


def test_a_node_without_item_keys_retries_only_its_failed_items(project):
    job(project, "ab", item_verifiers=None, on_item_failure=None, gates=[{"type": "scope_gate", "condition": "?.txt"}])
    stray, mended = {"reply": "ok", "files": {"stray": "x"}}, {"reply": "ok", "files": {"stray": False, "b.txt": "x"}}
    project.script({"work[a]": writes("a", "good"), "work[b]": [stray, mended]})
    ran = project.run()
    assert published(project, ran) == ["a.txt", "b.txt"]
    assert rounds(ran) == ["1.1", "1.2", "2.2"]


def test_a_child_with_nothing_to_do_is_not_work_that_is_left():
    plain = Node("work", "subgraph", items_stand_alone=True, keeps_others=True)
    idle = Outcome(Result.PASS, "nothing_to_do")
    assert node_outcome(plain, {"a": idle, "b": failed("child_refuted")}).reason == "no_item_passed"
    assert node_outcome(plain, {"a": idle}).result is Result.PASS
