# yaml-language-server: $schema=../../../schemas/scenario.schema.json

steady tests are nothing to do:
  nodes: { find: { output: { tests: [] } } }
  expect: { path: [find, all_steady], status: nothing_to_do }

a proven fix is published:
  nodes: { find: { output: { tests: [{ test: test_order }] } } }
  expect: { path: [find, fix, steady, accept, publisher], status: published, verdict: PROVEN }

a suite that cannot run reaches no model:
  nodes: { find: unverified }
  expect: { path: [find], verdict: UNVERIFIED }

with no fix that holds, the work is rolled back:
  nodes: { find: { output: { tests: [{ test: test_order }] } }, fix: fail }
  expect: { status: rolled_back, verdict: REFUTED }

fixes that fail together are rolled back:
  nodes: { find: { output: { tests: [{ test: test_order }] } }, steady: fail }
  expect: { status: rolled_back, verdict: REFUTED }
