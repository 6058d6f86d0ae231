name: research_synthesis
version: "1.0.0"
description: Answer a question from the project's files through three lenses, with every source and quote checked.

matches:
  keywords: [research, synthesis, synthesise, synthesize, literature, survey, sources, evidence, trade-offs, compare]
  regex: ['(?i)\bwhat (do we know|is known)\b', '(?i)\bpros and cons\b']
  path_globs: ["research/**", "sources/**", "papers/**", "notes/**"]

default_gates: [budget_gate]
risk_class: low
budget_cap_usd: 5
