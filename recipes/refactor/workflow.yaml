task_class: refactor
version: "1.0.0"
description: Plan, restructure, check, review and publish. A failed check or review sends its findings back, twice at most.

nodes:
  - { name: planner,     type: planner,     model_lane: planner,  prompt_ref: prompts/planner.md }
  - { name: implementer, type: implementer, model_lane: worker,   prompt_ref: prompts/implementer.md }
  - { name: typecheck,   type: verifier,    verifier_ref: typecheck, gates: [{ type: hackability_gate, when: before }] }
  - { name: preserve,    type: verifier,    verifier_ref: preserve }
  - { name: executed,    type: verifier,    verifier_ref: executed }
  - { name: reviewer,    type: reviewer,    model_lane: reviewer, prompt_ref: prompts/reviewer.md }
  - { name: publisher,   type: publisher }
  - { name: rollback,    type: rollback }

edges:
  - { from: planner,     to: implementer }
  - { from: implementer, to: typecheck, edge_type: verifies }
  - { from: typecheck,   to: preserve }
  - { from: preserve,    to: executed }
  - { from: executed,    to: reviewer }
  - { from: reviewer,    to: publisher }

  - { from: typecheck, to: implementer, edge_type: retries }
  - { from: preserve,  to: implementer, edge_type: retries }
  - { from: executed,  to: implementer, edge_type: retries }
  - { from: reviewer,  to: implementer, edge_type: retries }

  - { from: typecheck, to: rollback, edge_type: escalates_to }
  - { from: preserve,  to: rollback, edge_type: escalates_to }
  - { from: executed,  to: rollback, edge_type: escalates_to }
  - { from: reviewer,  to: rollback, edge_type: escalates_to }

rollback_strategy: rollback
