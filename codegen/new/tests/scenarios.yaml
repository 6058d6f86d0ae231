# yaml-language-server: $schema=../../.schemas/scenario.schema.json
# `mini-ork test` plays these with no model. Whatever a scenario does not mention passes.

a good fix is published:
  expect:
    path: [lint, fix, format, test, accept, publish]
    verdict: PROVEN

red tests send the work back:
  nodes: { test: [fail, pass] }  # A list goes by round.
  expect:
    path: [lint, fix, format, test, fix, format, test, accept, publish]
    verdict: PROVEN

lint that stays is never published:
  verifiers: { clean: fail }  # One word holds for every round.
  expect: { status: failed, verdict: REFUTED }
