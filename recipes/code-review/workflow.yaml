task_class: code_review
version: "1.0.0"
description: Take the diff, read it through three lenses at once, and merge their findings into one checked review.

nodes:
  - name: diff
    type: command
    run: bash "$MINI_ORK_RECIPE_DIR/scripts/diff.sh"
    outputs: [{ name: diff, path: change.diff }]
  - { name: correctness_lens, type: researcher, model_lane: reviewer, prompt_ref: prompts/correctness.md }
  - { name: security_lens,    type: researcher, model_lane: reviewer, prompt_ref: prompts/security.md }
  - { name: tests_lens,       type: researcher, model_lane: reviewer, prompt_ref: prompts/tests.md }
  - name: synthesis
    type: researcher
    model_lane: reviewer
    prompt_ref: prompts/synthesis.md
    outputs: [{ name: review, path: review.md, kind: markdown }]
  - { name: citations, type: verifier, verifier_ref: verifiers/citations.py }

edges:
  - { from: diff,             to: correctness_lens, edge_type: supplies_context_to }
  - { from: diff,             to: security_lens,    edge_type: supplies_context_to }
  - { from: diff,             to: tests_lens,       edge_type: supplies_context_to }
  - { from: diff,             to: synthesis,        edge_type: supplies_context_to }
  - { from: correctness_lens, to: synthesis,        edge_type: supplies_context_to }
  - { from: security_lens,    to: synthesis,        edge_type: supplies_context_to }
  - { from: tests_lens,       to: synthesis,        edge_type: supplies_context_to }
  - { from: synthesis,        to: citations,        edge_type: verifies }
  - { from: citations,        to: synthesis,        edge_type: retries }
