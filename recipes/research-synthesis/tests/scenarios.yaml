# yaml-language-server: $schema=../../../schemas/scenario.schema.json

three lenses feed one answer:
  expect:
    path: [evidence_lens, counter_lens, limits_lens, synthesis, sources, reviewer, accept]
    status: accepted
    verdict: PROVEN

a claim that outruns its quote is rewritten and checked again:
  nodes: { reviewer: [fail] }
  expect:
    path: [evidence_lens, counter_lens, limits_lens, synthesis, sources, reviewer, synthesis, sources, reviewer, accept]
    verdict: PROVEN

invented quotes are refused:
  nodes: { sources: fail }
  expect: { status: failed, verdict: REFUTED }
