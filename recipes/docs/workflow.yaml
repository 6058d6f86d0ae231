task_class: docs
version: "1.0.0"
description: Write, check links and examples, check the facts and publish. Findings go back to the writer, twice at most.

nodes:
  - { name: writer,    type: implementer, model_lane: worker,   prompt_ref: prompts/writer.md }
  - { name: docs_only, type: verifier,    verifier_ref: docs_only }
  - { name: links,     type: verifier,    verifier_ref: links }
  - { name: examples,  type: verifier,    verifier_ref: examples }
  - { name: reviewer,  type: reviewer,    model_lane: reviewer, prompt_ref: prompts/reviewer.md }
  - { name: publisher, type: publisher }
  - { name: rollback,  type: rollback }

edges:
  - { from: writer,    to: docs_only, edge_type: verifies }
  - { from: docs_only, to: links }
  - { from: links,     to: examples }
  - { from: examples,  to: reviewer }
  - { from: reviewer,  to: publisher }

  - { from: docs_only, to: writer, edge_type: retries }
  - { from: links,     to: writer, edge_type: retries }
  - { from: examples,  to: writer, edge_type: retries }
  - { from: reviewer,  to: writer, edge_type: retries }

  - { from: docs_only, to: rollback, edge_type: escalates_to }
  - { from: links,     to: rollback, edge_type: escalates_to }
  - { from: examples,  to: rollback, edge_type: escalates_to }
  - { from: reviewer,  to: rollback, edge_type: escalates_to }

rollback_strategy: rollback
