import pytest

from mini_ork.workflow.plan import Deliverable, Edge, Input, Loop, Route, Verifier
from support.compiling import chain, check, edge, node, plan_of, steps_of, walk

WORK, PUBLISH, UNDO = node("work", "implementer"), node("publish", "publisher"), node("undo", "rollback")
LINE = chain("work", "check", "publish")
ACCEPTED = ["verify check", "accept"]
DONE = {"pointer": "/status", "match": {"const": "done"}}


def test_accept_waits_for_side_branches_and_not_for_what_follows_the_publisher(tmp_path):
    nodes = [WORK, check(), PUBLISH, node("side"), node("after", "reflector")]
    plan = plan_of(tmp_path, nodes, [*LINE, edge("work", "side"), edge("publish", "after")])
    assert walk(plan) == ["work", "check", "side", *ACCEPTED, "publish", "after"]


def test_a_publisher_with_no_edge_still_follows_accept(tmp_path):
    assert walk(plan_of(tmp_path, [PUBLISH, WORK])) == ["work", *ACCEPTED, "publish"]


def test_a_false_condition_skips_the_publisher_but_never_accept(tmp_path):
    plan = plan_of(tmp_path, [WORK, PUBLISH], [edge("work", "publish", condition=DONE)])
    assert walk(plan) == ["work", *ACCEPTED]
    assert walk(plan, holds=True) == ["work", *ACCEPTED, "publish"]


def test_edges_to_one_target_become_one(tmp_path):
    edges = [edge("a", "b", condition=DONE), edge("a", "b", condition={**DONE, "negate": True})]
    steps = steps_of(
        tmp_path, [node("a"), node("b"), node("c")], [*edges, edge("a", "c", condition=DONE), edge("a", "c")]
    )
    assert steps["a"].then == (Edge("b", ("edges[0]", "edges[1]")), "c")
    assert (steps["b"].after, steps["c"].after) == (("a",), ("a",))


def test_an_undrawn_loop_goes_to_the_producer_and_then_escalates(tmp_path):
    edges = [*LINE, edge("check", "undo", "escalates_to")]
    plan = plan_of(tmp_path, [WORK, check(), PUBLISH, UNDO], edges, workflow={"max_self_correction_iterations": 1})
    assert walk(plan, {"check": 9}) == ["work", "check", "work", "check", "undo"]
    assert walk(plan, {"verify check": 9}) == [*["work", "check", "verify check"] * 2, "undo"]


@pytest.mark.parametrize(
    ("policy", "of_check", "of_other"),
    [
        ("request_changes", Route((Loop("work", 3),), escalates_to=("help",)), Route((Loop("work", 2),))),
        ("escalate", Route(ask=True, escalates_to=("help",)), Route(ask=True)),
        ("rollback", Route(escalates_to=("undo",)), Route(escalates_to=("undo",))),
    ],
)
def test_routes_follow_the_failure_policy(tmp_path, policy, of_check, of_other):
    edges = [*LINE, edge("check", "work", "retries", max_rounds=3), edge("check", "help", "escalates_to")]
    contract = {"failure_policy": policy, "rollback_policy": "Call undo."}
    steps = steps_of(tmp_path, [WORK, check(), PUBLISH, UNDO, node("help")], edges, contract=contract)
    assert steps["check"].on_failure == steps["accept"].by_verifier.get("check", of_other) == of_check
    assert steps["work"].on_failure == steps["accept"].on_failure == of_other
    assert not steps["publish"].on_failure.retries
    assert steps["undo"].on_failure == Route()


def test_a_conditional_retry_is_kept_under_any_policy(tmp_path):
    judge = check(outputs=[{"name": "said", "path": "said.json"}])
    edges = [edge("work", "check"), edge("check", "work", "retries", condition=DONE, max_rounds=1)]
    plan = plan_of(tmp_path, [WORK, judge], edges, contract={"failure_policy": "escalate"})
    assert walk(plan, holds=True) == ["work", "check", "work", "check"]


def test_a_rollback_script_becomes_a_step(tmp_path):
    contract = {"failure_policy": "rollback", "rollback_policy": "Run scripts/undo.sh."}
    steps = steps_of(tmp_path, [WORK], contract=contract, files={"scripts/undo.sh": ""})
    assert steps["rollback"].node.verifier == Verifier("undo", "scripts/undo.sh")
    assert steps["accept"].on_failure == Route(escalates_to=("rollback",))


@pytest.mark.parametrize("drawn", [[], [edge("fix", "check")]])
def test_a_fixer_waits_for_a_failure_and_the_check_runs_after_it(tmp_path, drawn):
    edges = [*LINE, edge("check", "fix", "retries"), *drawn]
    plan = plan_of(tmp_path, [WORK, check(), node("fix", "implementer"), PUBLISH], edges)
    assert plan.producer == "work"
    assert walk(plan) == ["work", "check", *ACCEPTED, "publish"]
    assert walk(plan, {"check": 1}) == ["work", "check", "fix", "check", *ACCEPTED, "publish"]


def test_the_edge_added_for_a_retry_does_not_undo_a_condition(tmp_path):
    edges = [edge("work", "side"), edge("work", "check", condition=DONE), edge("check", "side", "retries")]
    plan = plan_of(tmp_path, [WORK, check(), node("side")], edges)
    assert walk(plan) == ["work", "side", *ACCEPTED]
    assert walk(plan, {"check": 1}, holds=True) == ["work", "side", "check", "side", "check", *ACCEPTED]


def test_parentless_loop_targets_start_the_run(tmp_path):
    edges = [edge("a", "check"), edge("b", "check"), edge("check", "a", "retries"), edge("check", "b", "retries")]
    assert walk(plan_of(tmp_path, [node("a"), node("b"), check()], edges)) == ["a", "b", "check", *ACCEPTED]


def test_a_node_whose_output_is_wanted_is_no_fixer(tmp_path):
    edges = [edge("a", "check", "supplies_context_to"), edge("b", "check"), edge("check", "a", "retries")]
    assert not steps_of(tmp_path, [node("a"), node("b"), check()], edges)["a"].standby


def test_a_standby_node_that_retries_is_not_woken_by_its_target(tmp_path):
    edges = [*LINE, edge("check", "why", "escalates_to"), edge("why", "work", "retries")]
    plan = plan_of(tmp_path, [WORK, check(), PUBLISH, node("why")], edges)
    assert "why" not in walk(plan, {"check": 1})


def test_a_recursive_edge_repeats_on_success(tmp_path):
    edges = [edge("a", "b"), edge("b", "a", recursive=True)]
    plan = plan_of(tmp_path, [node("a"), node("b")], edges, workflow={"recursion": {"max_iterations": 2}})
    assert walk(plan) == [*["a", "b"] * 3, *ACCEPTED]


def test_gates_apply_where_they_have_meaning_and_in_order(tmp_path):
    plan = plan_of(
        tmp_path,
        [node("work", "implementer", gates=[{"type": "own", "when": "before"}, "budget_gate"]), check()],
        [edge("work", "check", "human_decision_gate")],
        workflow={"review_after_nodes": ["check"]},
        task_class={"default_gates": ["budget_gate", "scope_gate", "human_gate", {"type": "early", "when": "before"}]},
    )
    assert walk(plan) == [
        *["budget_gate", "own", "work", "scope_gate"],
        *["human_gate after work", "check", "human_gate after check"],
        *["early", *ACCEPTED, "human_gate"],
    ]


def test_a_race_is_judged_by_the_verifiers_that_follow_it(tmp_path):
    nodes = [
        node("a", dispatch_mode="speculative"),
        node("b", dispatch_mode="speculative"),
        check("lint", verifier_ref="lint"),
    ]
    calls = walk(plan_of(tmp_path, nodes, chain("a", "b", "lint"), files={"verifiers/lint.sh": ""}))
    assert calls[:4] == ["race check", "a", "race lint", "b"]


def test_default_outputs(tmp_path):
    kinds = {"p": "planner", "q": "planner", "x_lens": "researcher", "i": "implementer", "j": "implementer"}
    kinds |= {"synth": "reviewer", "judge": "reviewer", "publish": "publisher"}
    steps = steps_of(tmp_path, [node(*pair) for pair in kinds.items()], chain(*kinds))
    assert [output.path for name in kinds for output in steps[name].node.outputs] == [
        *["plan.json", "context-q.json", "lens-x.md", "context-i.json", "implementer-summary.json"],
        *["synthesis.md", "review-judge.json"],
    ]
    assert [name for name in kinds if steps[name].node.judges] == ["judge"]


def test_the_last_model_before_the_first_check_writes_the_artifact(tmp_path):
    contract = {"source_artifact": "${MINI_ORK_RUN_DIR}/out.md", "outputs": ["docs/out.md", "${MINI_ORK_RUN_DIR}/a/b"]}
    nodes = [node("late"), node("draft"), check(), node("notes", "command", run="touch a/b")]
    plan = plan_of(tmp_path, nodes, chain("notes", "draft", "check", "late"), contract=contract)
    assert (plan.producer, plan.steps[1].node.outputs[0].path, plan.edits) == ("draft", "out.md", True)
    assert plan.contract.outputs == (Deliverable("docs/out.md", in_repository=True), Deliverable("a/b"))


def test_inputs_leave_out_hidden_outputs_and_are_optional_on_loops(tmp_path):
    outputs = [{"name": "shown", "path": "s.md"}, {"name": "key", "path": "k.json", "visibility": "system_only"}]
    nodes = [node("a", outputs=outputs, inputs={"notes": {"required": True}}), node("b")]
    steps = steps_of(
        tmp_path, nodes, [edge("a", "b", "supplies_context_to"), edge("b", "a", "retries", to_input="notes")]
    )
    assert steps["b"].node.inputs == (Input("a", "a", "s.md"),)
    assert steps["a"].node.inputs == (Input("notes", "b", "context-b.json"),)


def test_a_node_and_the_contract_share_a_verifier_and_its_yaml_is_a_source(tmp_path):
    plan = plan_of(tmp_path, [check()], contract={"success_verifiers": ["check", "verifiers/test.py"]})
    assert plan.steps[0].node.verifier is plan.contract.verifiers[0]
    absent = {name for name, digest in plan.sources.items() if digest == "absent"}
    assert absent == {"register.py", "verifiers/check.yaml", "verifiers/test.py"}


def test_a_digest_follows_what_a_step_means_and_not_how_it_is_written(tmp_path):
    def digest(nodes, edges):
        return steps_of(tmp_path, nodes, edges)["b"].digest

    a, b, edges = node("a"), node("b"), [edge("a", "b")]
    usual = digest([a, b], edges)
    assert digest([node("new"), node("b", retry={"initial_interval": 1}), node("a", model_lane="x")], edges) == usual
    changed = [
        digest([a, node("b", model_lane="x")], edges),
        digest([a, node("b", gates=["human_gate"])], edges),
        digest([a, node("b", gates=[{"type": "human_gate", "when": "after"}])], edges),
        digest([a, b], [edge("a", "b", condition=DONE)]),
        digest([a, b], []),
    ]
    assert len({usual, *changed}) == 6
