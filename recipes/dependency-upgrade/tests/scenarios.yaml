# yaml-language-server: $schema=../../../schemas/scenario.schema.json

a project that is up to date has nothing to do:
  nodes: { survey: { output: { outdated: [], skipped: {} } } }
  expect: { path: [survey, up_to_date], status: nothing_to_do }

an upgrade that passes is published:
  nodes:
    survey: &outdated
      output: { outdated: [{ package: rates, manager: pip, current: "1.0", version: "1.1" }], skipped: {} }
  expect: { path: [survey, upgrade, accept, publisher], status: published, verdict: PROVEN }

upgrades that fail together are not published:
  nodes: { survey: *outdated }
  verifiers: { upgraded: fail }
  expect: { status: rolled_back, verdict: REFUTED }

a registry that cannot be reached is no verdict:
  nodes: { survey: unverified }
  expect: { path: [survey], verdict: UNVERIFIED }
