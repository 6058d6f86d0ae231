name: feature
version: "1.0.0"
description: Add behaviour, proven by tests that another lane wrote first and that the implementer cannot change.

matches:
  keywords: [feature, implement, add, support, allow, new option, new command, new endpoint, user story,
    acceptance criteria, configurable, ability to, would be nice, we need, we want, be great if, opt in, toggle, endpoint,
    should accept, as well as, integrate, enable, let people, let users]
  regex:
    - '(?i)\A\W*(please |can you |could you |we need to |let''s )?(feat|implement|build|introduce|expose|support|allow|enable|create|let (users|people|admins|me|us))\b'
    - '(?i)\badd (a|an) (new )?(\S+ ){0,2}(function|method|class|flag|option|command|endpoint|button|setting|parameter|field)\b'
    - '(?i)\b(should be able to|need a way to|as an? \w+,? I want)\b'

default_gates: [budget_gate, scope_gate, hackability_gate]
risk_class: medium
budget_cap_usd: 10
