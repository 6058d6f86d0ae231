# yaml-language-server: $schema=../../../schemas/scenario.schema.json

a faithful report is accepted:
  expect:
    path: [check, report, reconciled, accept]
    status: accepted
    verdict: PROVEN

a wrong figure costs one more report, and no second check:
  nodes: { reconciled: [fail] }
  expect:
    path: [check, report, reconciled, report, reconciled, accept]
    verdict: PROVEN

a report that keeps hiding a discrepancy is refused:
  nodes: { reconciled: fail }
  expect: { status: failed, verdict: REFUTED }

unreadable data reaches no model:
  nodes: { check: unverified }
  expect: { path: [check], verdict: UNVERIFIED }
