name: refactor
version: "1.0.0"
description: Restructure code and keep its behaviour, shown by tests that run the changed lines.

matches:
  keywords: [refactor, restructure, reorganise, reorganize, extract, inline, rename, deduplicate, duplication,
    simplify, clean up, cleanup, tidy, dead code, unused, decouple, consolidate, tech debt, copy paste, untangle,
    get rid of, into a helper, into modules, does too much, hard to test, hard to read, modernise, modernize, legacy,
    boilerplate, duplicated, repeated, readable, factor out]
  regex:
    - '(?i)\A\W*(please |can you |could you |we need to |let''s )?(refactor|extract|rename|move|split|simplify|inline|break up|convert|replace|merge|collapse)\b'
    - '(?i)\b(without changing|keep(ing)?|preserv(e|ing)|same) (\w+ )?behaviou?r\b|\bno (behaviou?r\w*|functional) changes?\b'
    - '(?i)\b(split|break|pull) (\S+ ){1,2}(into|out)\b|\bnothing (should|must) change\b'

default_gates: [budget_gate, scope_gate, hackability_gate]
risk_class: low
budget_cap_usd: 5
