# yaml-language-server: $schema=../../../schemas/scenario.schema.json

the tests come first, then the code:
  expect:
    path: [planner, test_writer, tests_red, test_reviewer, implementer, typecheck, tests_green, reviewer, challenge, accept, publisher]
    status: published
    verdict: PROVEN

failing code goes back to the implementer, and the tests stay locked:
  nodes: { tests_green: [fail] }
  expect:
    path: [planner, test_writer, tests_red, test_reviewer, implementer, typecheck, tests_green,
           implementer, typecheck, tests_green, reviewer, challenge, accept, publisher]
    verdict: PROVEN

no code is written for tests that never fail:
  nodes: { tests_red: fail }
  expect:
    path: [planner, test_writer, tests_red, test_writer, tests_red, test_writer, tests_red, rollback]
    verdict: REFUTED

tests vetoed three times are rolled back:
  nodes: { test_reviewer: fail }
  expect: { status: rolled_back, verdict: REFUTED }

lasting type errors are rolled back:
  nodes: { typecheck: fail }
  expect: { status: rolled_back, verdict: REFUTED }

code that never passes is rolled back:
  nodes: { tests_green: fail }
  expect: { status: rolled_back, verdict: REFUTED }

code vetoed three times is rolled back:
  nodes: { reviewer: fail }
  expect: { status: rolled_back, verdict: REFUTED }

work of the test writer that keeps getting round the tests is rolled back:
  gates:
    tests_red: { hackability_gate: fail }
  expect: { status: rolled_back, verdict: REFUTED }

work of the implementer that keeps getting round the tests is rolled back:
  gates:
    typecheck: { hackability_gate: fail }
  expect: { status: rolled_back, verdict: REFUTED }

a counter-example is mended:
  nodes: { challenge: [fail] }
  expect: { status: published, verdict: PROVEN }

a counter-example that is never mended is rolled back:
  nodes: { challenge: fail }
  expect: { status: rolled_back, verdict: REFUTED }

work that no lane can challenge is published all the same:
  nodes: { challenge: vacuous }
  expect: { status: published, verdict: PROVEN }
