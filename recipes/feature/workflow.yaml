task_class: feature
version: "1.0.0"
description: Plan, write the tests, see them fail and lock them, then implement, check, review, challenge and publish.

nodes:
  - { name: planner,       type: planner,     model_lane: planner,  prompt_ref: prompts/planner.md }
  - { name: test_writer,   type: implementer, model_lane: tester,   prompt_ref: prompts/test_writer.md }
  - name: tests_red
    type: verifier
    verifier_ref: tests_red
    gates: [{ type: hackability_gate, when: before }]
    outputs: [{ name: lock, path: locked-tests.json, kind: json }]
  - { name: test_reviewer, type: reviewer,    model_lane: reviewer, prompt_ref: prompts/test_reviewer.md }
  - { name: implementer,   type: implementer, model_lane: worker,   prompt_ref: prompts/implementer.md }
  - { name: typecheck,     type: verifier,    verifier_ref: typecheck, gates: [{ type: hackability_gate, when: before }] }
  - { name: tests_green,   type: verifier,    verifier_ref: tests_green }
  - { name: reviewer,      type: reviewer,    model_lane: reviewer, prompt_ref: prompts/reviewer.md }
  - { name: challenge,     type: verifier,    verifier_ref: challenge }
  - { name: publisher,     type: publisher }
  - { name: rollback,      type: rollback }

edges:
  - { from: planner,       to: test_writer }
  - { from: test_writer,   to: tests_red, edge_type: verifies }
  - { from: tests_red,     to: test_reviewer }
  - { from: test_reviewer, to: implementer }
  - { from: implementer,   to: typecheck, edge_type: verifies }
  - { from: typecheck,     to: tests_green }
  - { from: tests_green,   to: reviewer }
  - { from: reviewer,      to: challenge }
  - { from: challenge,     to: publisher }

  - { from: tests_red,     to: test_writer, edge_type: retries }
  - { from: test_reviewer, to: test_writer, edge_type: retries }
  - { from: typecheck,     to: implementer, edge_type: retries }
  - { from: tests_green,   to: implementer, edge_type: retries }
  - { from: reviewer,      to: implementer, edge_type: retries }
  - { from: challenge,     to: implementer, edge_type: retries }

  - { from: tests_red,     to: rollback, edge_type: escalates_to }
  - { from: test_reviewer, to: rollback, edge_type: escalates_to }
  - { from: typecheck,     to: rollback, edge_type: escalates_to }
  - { from: tests_green,   to: rollback, edge_type: escalates_to }
  - { from: reviewer,      to: rollback, edge_type: escalates_to }
  - { from: challenge,     to: rollback, edge_type: escalates_to }

rollback_strategy: rollback
