task_class: flaky_test
version: "1.0.0"
description: Find flaky tests by repetition, fix each on its own, and keep the fixes that repetition proves.

parameters:
  runs:
    type: integer
    minimum: 2
    default: 20
    description: How often the whole suite runs in the search. 20 runs catch 88% of the tests that fail one time in ten.

nodes:
  - name: find
    type: verifier
    verifier_ref: find_flaky
    outputs:
      - name: flaky
        path: flaky-tests.json
        kind: json
        schema:
          type: object
          required: [tests]
          properties:
            tests:
              type: array
              maxItems: 10
              items: { type: object, required: [test], properties: { test: { type: string } } }
  - { name: all_steady, type: finish }
  - name: fix
    type: implementer
    model_lane: worker
    prompt_ref: prompts/fix.md
    inputs: { flaky: {} }
    dispatch_mode: partitioned
    partition_key: test
    item_verifiers: [steady]
    on_item_failure: keep_others
  - { name: steady,    type: verifier, verifier_ref: steady, gates: [{ type: hackability_gate, when: before }] }
  - { name: publisher, type: publisher }
  - { name: rollback,  type: rollback }

edges:
  - { from: find,   to: all_steady, condition: { pointer: /tests, match: { maxItems: 0 } } }
  - { from: find,   to: fix, from_output: flaky, to_input: flaky, condition: { pointer: /tests, match: { minItems: 1 } } }
  - { from: fix,    to: steady, edge_type: verifies }
  - { from: steady, to: publisher }

  - { from: fix,    to: rollback, edge_type: escalates_to }
  - { from: steady, to: rollback, edge_type: escalates_to }

rollback_strategy: rollback
