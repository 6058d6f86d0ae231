# yaml-language-server: $schema=../../../schemas/scenario.schema.json

three lenses feed one review:
  expect:
    path: [diff, correctness_lens, security_lens, tests_lens, synthesis, citations, accept]
    status: accepted
    verdict: PROVEN

a wrong citation costs one more synthesis, and no more lenses:
  nodes: { citations: [fail] }
  expect:
    path: [diff, correctness_lens, security_lens, tests_lens, synthesis, citations, synthesis, citations, accept]
    verdict: PROVEN

a review that keeps citing what is not there is refused:
  nodes: { citations: fail }
  expect: { status: failed, verdict: REFUTED }

with no change, no model is asked:
  nodes: { diff: unverified }
  expect: { path: [diff], verdict: UNVERIFIED }
