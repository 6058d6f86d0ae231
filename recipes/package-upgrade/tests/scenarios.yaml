# yaml-language-server: $schema=../../../schemas/scenario.schema.json

an upgrade that breaks nothing needs no model:
  expect: { path: [bump, upgraded, typecheck, accept, publisher], verdict: PROVEN }

a broken test has the code adapted:
  nodes: { upgraded: [fail] }
  expect: { path: [bump, upgraded, adapt, upgraded, typecheck, accept, publisher], verdict: PROVEN }

so has a new type error:
  nodes: { typecheck: [fail] }
  expect: { path: [bump, upgraded, typecheck, adapt, upgraded, typecheck, accept, publisher], verdict: PROVEN }

tests that stay broken refute the upgrade:
  nodes: { upgraded: fail }
  expect: { verdict: REFUTED }

a version that conflicts with other packages needs no model:
  nodes: { bump: fail }
  expect: { path: [bump], verdict: REFUTED }
