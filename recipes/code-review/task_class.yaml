name: code_review
version: "1.0.0"
description: Review the branch and its uncommitted changes through three lenses, with every cited line checked.

matches:
  keywords: [review, code review, pull request, merge request, my changes, this branch, my branch, diff,
    second opinion, look over, sanity check, feedback, PTAL, have staged, staged changes, good to go,
    take a look, critique, my commits, my patch]
  regex:
    - '(?i)\A\W*(please |can you |could you |we need to |let''s )?review\b'
    - '(?im)^base: *\S+$'
    - '(?i)\b(PR|MR) ?[#!]?\d+'
    - '(?i)\b(before (I|we) (merge|push|ship)|(ready|safe) to merge|pair of eyes)\b'

default_gates: [budget_gate]
risk_class: low
budget_cap_usd: 5
