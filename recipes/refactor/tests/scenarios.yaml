# yaml-language-server: $schema=../../../schemas/scenario.schema.json

a faithful restructuring is published:
  expect:
    path: [planner, implementer, typecheck, preserve, executed, reviewer, accept, publisher]
    status: published
    verdict: PROVEN

lines that no test runs get a test:
  nodes: { executed: [fail] }
  expect:
    path: [planner, implementer, typecheck, preserve, executed,
           implementer, typecheck, preserve, executed, reviewer, accept, publisher]
    verdict: PROVEN

lines that cannot be measured prove nothing:
  nodes: { executed: vacuous }
  expect: { status: vacuous, verdict: VACUOUS }

lasting type errors are rolled back:
  nodes: { typecheck: fail }
  expect: { status: rolled_back, verdict: REFUTED }

a change of behaviour is rolled back:
  nodes: { preserve: fail }
  expect: { status: rolled_back, verdict: REFUTED }

lines that never get a test are rolled back:
  nodes: { executed: fail }
  expect: { status: rolled_back, verdict: REFUTED }

three vetoes are rolled back:
  nodes: { reviewer: fail }
  expect: { status: rolled_back, verdict: REFUTED }

work of the implementer that keeps getting round the tests is rolled back:
  gates:
    typecheck: { hackability_gate: fail }
  expect: { status: rolled_back, verdict: REFUTED }
