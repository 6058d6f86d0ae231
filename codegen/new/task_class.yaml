# yaml-language-server: $schema=../.schemas/task_class.schema.json
name: "__CLASS__"
version: "0.1.0"
description: Fix what the linter reports, format the code, and check that the tests pass.

# hackability_gate sends back a patch that deletes, skips or weakens a test, or otherwise gets around the tests.
default_gates: [budget_gate, scope_gate, hackability_gate]
risk_class: low
budget_cap_usd: 2
