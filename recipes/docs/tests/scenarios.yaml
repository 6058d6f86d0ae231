# yaml-language-server: $schema=../../../schemas/scenario.schema.json

a page without examples is published:
  nodes: { examples: vacuous }
  expect:
    path: [writer, docs_only, links, examples, reviewer, accept, publisher]
    status: published
    verdict: PROVEN

a dead link is mended:
  nodes: { links: [fail] }
  expect:
    path: [writer, docs_only, links, writer, docs_only, links, examples, reviewer, accept, publisher]
    verdict: PROVEN

a change with no Markdown in it proves nothing:
  nodes: { links: vacuous, examples: vacuous }
  expect: { status: vacuous, verdict: VACUOUS }

a change to code is rolled back:
  nodes: { docs_only: fail }
  expect: { status: rolled_back, verdict: REFUTED }

links that stay dead are rolled back:
  nodes: { links: fail }
  expect: { status: rolled_back, verdict: REFUTED }

examples that stay wrong are rolled back:
  nodes: { examples: fail }
  expect: { status: rolled_back, verdict: REFUTED }

three vetoes are rolled back:
  nodes: { reviewer: fail }
  expect: { status: rolled_back, verdict: REFUTED }
