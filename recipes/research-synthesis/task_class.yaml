name: research_synthesis
version: "1.0.0"
description: Answer a question from the project's files through three lenses, with every source and quote checked.

matches:
  keywords: [research, synthesis, synthesise, synthesize, literature, survey, evidence, trade-offs, tradeoffs,
    compare, comparison, summarise, summarize, papers, recommend, alternatives, prior art, themes, go through, read through,
    findings, state of the art, write-ups, which is better]
  regex:
    - '(?i)\A\W*(please |can you |could you |we need to |let''s )?(research|compare|summari[sz]e|survey|evaluate)\b'
    - '(?i)\bwhat (do we know|is known)\b'
    - '(?i)\bpros and cons\b'
    - '(?i)\bshould we (use|adopt|switch|move|choose)\b'
  path_globs: ["research/**", "sources/**", "papers/**", "notes/**"]

default_gates: [budget_gate]
risk_class: low
budget_cap_usd: 5
