name: refactor
version: "1.0.0"
description: Restructure code and keep its behaviour, shown by tests that run the changed lines.

matches:
  keywords: [refactor, restructure, extract, inline, rename, deduplicate, simplify, clean up, dead code]
  regex: ['(?i)\b(without changing|keep(ing)?|preserv(e|ing)|same) (\w+ )?behaviou?r\b', '(?i)\bsplit \S+ into\b']

default_gates: [budget_gate, scope_gate, hackability_gate]
risk_class: low
budget_cap_usd: 5
