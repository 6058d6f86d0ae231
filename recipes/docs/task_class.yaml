name: docs
version: "1.0.0"
description: Write or update documentation, with its links and examples checked and the code left alone.

matches:
  keywords: [docs, documentation, document, readme, tutorial, guide, manual, changelog, typo]
  regex: ['(?i)\b(write|add|update|rewrite) (a|an|the) (\w+ )?(page|section|how-to)\b']
  path_globs: ["README*", "CHANGELOG*", "CONTRIBUTING*", "docs/**", "doc/**"]

default_gates: [budget_gate, scope_gate]
risk_class: low
budget_cap_usd: 3
