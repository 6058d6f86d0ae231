name: code_fix
version: "1.0.0"
description: Fix one bug with a small patch, proven by a test that fails without it.

matches:
  keywords: [fix, bug, bugfix, hotfix, broken, crash, regression, fail, failure, error, exception, wrong, incorrect,
    hang, leak, deadlock, race condition, flaky, panic, segfault, throws, off by one, steps to reproduce, repro,
    stopped working, no longer, unexpected, corrupt]
  regex:
    - 'Traceback \(most recent call last\)|\b[A-Z]\w{1,40}(Error|Exception)\b'
    - '(?i)\b(does ?n.?t|do ?n.?t|is ?n.?t|are ?n.?t|won.?t|not) (work|load|start|respond|return|show|save|update|close|handle|parse)'
    - '(?is)\bexpected\b.{1,200}\b(actual|got|but)\b|\b(returns?|gives?|shows?|prints?)\b.{1,60}\b(instead of|should be)\b'
    - '(?i)\b(returns?|gives?|with|an?|HTTP) 50[0-4]\b'

artifact_contract_ref: artifact_contract.yaml
default_workflow: workflow.yaml
default_gates:
  - budget_gate
  - scope_gate
  - hackability_gate
  - { type: adequacy_gate, condition: budget=15 mutants=6 min_score=0 unmeasured=note }
risk_class: low
budget_cap_usd: 5
