task_class: research_synthesis
version: "1.0.0"
description: Read the sources through three lenses at once, write one answer, check its quotes, and have it challenged.

nodes:
  - { name: evidence_lens, type: researcher, model_lane: worker, prompt_ref: prompts/evidence.md }
  - { name: counter_lens,  type: researcher, model_lane: worker, prompt_ref: prompts/counter.md }
  - { name: limits_lens,   type: researcher, model_lane: worker, prompt_ref: prompts/limits.md }
  - name: synthesis
    type: researcher
    model_lane: planner
    prompt_ref: prompts/synthesis.md
    outputs: [{ name: synthesis, path: synthesis.md, kind: markdown }]
  - { name: sources,  type: verifier, verifier_ref: verifiers/sources.py }
  - { name: reviewer, type: reviewer, model_lane: reviewer, prompt_ref: prompts/reviewer.md }

edges:
  - { from: evidence_lens, to: synthesis, edge_type: supplies_context_to }
  - { from: counter_lens,  to: synthesis, edge_type: supplies_context_to }
  - { from: limits_lens,   to: synthesis, edge_type: supplies_context_to }
  - { from: synthesis,     to: sources,   edge_type: verifies }
  - { from: sources,       to: reviewer }
  - { from: sources,       to: synthesis, edge_type: retries }
  - { from: reviewer,      to: synthesis, edge_type: retries }
