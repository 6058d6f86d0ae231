name: flaky_test
version: "1.0.0"
description: Find the tests that pass and fail on the same code, and make them steady.

matches:
  keywords: [flaky tests, flakiness, deflake, intermittent tests, unreliable tests]
  regex: ['(?i)\b(find|hunt|look for)\b.{0,20}\bflaky tests\b']

default_gates: [budget_gate, scope_gate, hackability_gate]
risk_class: low
budget_cap_usd: 5
