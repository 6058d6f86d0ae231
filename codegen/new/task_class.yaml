# yaml-language-server: $schema=../.schemas/task_class.schema.json
name: "__CLASS__"
version: "0.1.0"
description: Fix what the linter reports, format the code, and check that the tests pass.

default_gates: [budget_gate, scope_gate]
risk_class: low
budget_cap_usd: 2
