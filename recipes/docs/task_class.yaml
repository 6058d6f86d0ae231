name: docs
version: "1.0.0"
description: Write or update documentation, with its links and examples checked and the code left alone.

matches:
  keywords: [docs, documentation, readme, tutorial, guide, changelog, release notes, typo, quickstart,
    getting started, faq, runbook, wiki, write up, API reference, explain, manual, walkthrough, instructions, undocumented]
  regex:
    - '(?i)\A\W*(please |can you |could you |we need to |let''s )?(docs?|document)\b'
    - '(?i)\b(write|add|update|rewrite) (a|an|the) (\w+ ){0,2}(page|section|how-to|guide|readme|docs|tutorial|changelog)\b'
    - '(?i)\b(typos?|(broken|dead) links?|spelling)\b'
  path_globs: ["README*", "CHANGELOG*", "CONTRIBUTING*", "docs/**", "doc/**", "*.rst"]

default_gates: [budget_gate, scope_gate]
risk_class: low
budget_cap_usd: 3
