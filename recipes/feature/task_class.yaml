name: feature
version: "1.0.0"
description: Add behaviour, proven by tests that another lane wrote first and that the implementer cannot change.

matches:
  keywords: [feature, implement, add support, new option, new command, new endpoint, user story, acceptance criteria]
  regex: ['(?i)\badd (a|an) (new )?(\S+ )?(function|method|class|flag|option|command|endpoint)\b', '(?i)\bshould be able to\b']

default_gates: [budget_gate, scope_gate, hackability_gate]
risk_class: medium
budget_cap_usd: 10
