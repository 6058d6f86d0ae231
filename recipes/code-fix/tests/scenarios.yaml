# yaml-language-server: $schema=../../../schemas/scenario.schema.json

a good patch is published, though the project states no relations:
  verifiers: { metamorphic: vacuous }
  expect:
    path: [planner, implementer, typecheck, test, reviewer, challenge, accept, publisher]
    status: published
    verdict: PROVEN

a type error and then a red test are mended:
  nodes: { typecheck: [fail], test: [fail] }
  expect:
    path: [planner, implementer, typecheck, implementer, typecheck, test,
           implementer, typecheck, test, reviewer, challenge, accept, publisher]
    verdict: PROVEN

a veto sends the patch through every check again:
  nodes: { reviewer: [fail, pass] }
  expect:
    path: [planner, implementer, typecheck, test, reviewer, implementer, typecheck, test, reviewer, challenge, accept, publisher]
    verdict: PROVEN

a patch that never type-checks is rolled back:
  nodes: { typecheck: fail }
  expect:
    path: [planner, implementer, typecheck, implementer, typecheck, implementer, typecheck, rollback]
    status: rolled_back
    verdict: REFUTED

three red rounds are rolled back:
  nodes: { test: [fail, fail, fail] }
  expect: { status: rolled_back, verdict: REFUTED }

three vetoes are rolled back:
  nodes: { reviewer: [fail, fail, fail] }
  expect: { status: rolled_back, verdict: REFUTED }

a fix that never gets a test proves nothing:
  nodes: { test: revisable }
  expect: { status: vacuous, verdict: VACUOUS }

a missing test runner is not blamed on the patch:
  nodes: { test: unverified }
  expect:
    path: [planner, implementer, typecheck, test]
    verdict: UNVERIFIED

an edit outside the scope is sent back:
  gates:
    implementer: { scope_gate: [fail] }
  expect:
    path: [planner, implementer, implementer, typecheck, test, reviewer, challenge, accept, publisher]
    verdict: PROVEN

a patch that gets around the tests is sent back before any check is paid for:
  gates:
    typecheck: { hackability_gate: [fail] }
  expect:
    path: [planner, implementer, typecheck, implementer, typecheck, test, reviewer, challenge, accept, publisher]
    verdict: PROVEN

a cheat that only acceptance sees is never published:
  gates:
    accept: { hackability_gate: fail }
  expect: { status: failed, verdict: REFUTED }

a counter-example is mended:
  nodes: { challenge: [fail] }
  expect: { status: published, verdict: PROVEN }

a counter-example that is never mended is rolled back:
  nodes: { challenge: fail }
  expect: { status: rolled_back, verdict: REFUTED }

work that no lane can challenge is published all the same:
  nodes: { challenge: vacuous }
  expect: { status: published, verdict: PROVEN }
