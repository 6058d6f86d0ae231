task_class: code_fix
version: "1.0.0"
description: Plan, patch, check, review, challenge and publish. A failed check, review or challenge sends its findings back, twice at most.

nodes:
  - { name: planner,     type: planner,     model_lane: planner,  prompt_ref: prompts/planner.md }
  - { name: implementer, type: implementer, model_lane: worker,   prompt_ref: prompts/implementer.md }
  - { name: typecheck,   type: verifier,    verifier_ref: verifiers/typecheck.py, dispatch_mode: serial,
      gates: [{ type: hackability_gate, when: before }] }
  - { name: test,        type: verifier,    verifier_ref: verifiers/test.py,      dispatch_mode: serial }
  - { name: reviewer,    type: reviewer,    model_lane: reviewer, prompt_ref: prompts/reviewer.md }
  - { name: challenge,   type: verifier,    verifier_ref: challenge }
  - { name: publisher,   type: publisher }
  - { name: rollback,    type: rollback }

edges:
  - { from: planner,     to: implementer }
  - { from: implementer, to: typecheck, edge_type: verifies }
  - { from: typecheck,   to: test }
  - { from: test,        to: reviewer }
  - { from: reviewer,    to: challenge }
  - { from: challenge,   to: publisher }

  - { from: typecheck, to: implementer, edge_type: retries, max_rounds: 2 }
  - { from: test,      to: implementer, edge_type: retries, max_rounds: 2 }
  - { from: reviewer,  to: implementer, edge_type: retries, max_rounds: 2 }
  - { from: challenge, to: implementer, edge_type: retries, max_rounds: 2 }

  - { from: typecheck, to: rollback, edge_type: escalates_to }
  - { from: test,      to: rollback, edge_type: escalates_to }
  - { from: reviewer,  to: rollback, edge_type: escalates_to }
  - { from: challenge, to: rollback, edge_type: escalates_to }

rollback_strategy: rollback
