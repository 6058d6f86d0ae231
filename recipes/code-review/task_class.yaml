name: code_review
version: "1.0.0"
description: Review the branch and its uncommitted changes through three lenses, with every cited line checked.

matches:
  keywords: [review, code review, pull request, merge request, my changes, this branch, diff, second opinion]
  regex: ['(?im)^base: *\S+$', '(?i)\b(PR|MR) ?[#!]\d+']

default_gates: [budget_gate]
risk_class: low
budget_cap_usd: 5
