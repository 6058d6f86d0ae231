name: code_fix
version: "1.0.0"
description: Fix one bug with a small patch, proven by a test that fails without it.

matches:
  keywords: [fix, bug, broken, crash, regression, failing, error, exception, wrong]

artifact_contract_ref: artifact_contract.yaml
default_workflow: workflow.yaml
default_gates:
  - budget_gate
  - scope_gate
  - hackability_gate
  - { type: adequacy_gate, condition: budget=15 mutants=6 min_score=0 unmeasured=note }
risk_class: low
budget_cap_usd: 5
