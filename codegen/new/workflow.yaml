# yaml-language-server: $schema=../.schemas/workflow.schema.json
# Each command, here and in verifiers/, has a Node half and a Python half. Keep yours, and name your own tools.
task_class: "__CLASS__"
version: "0.1.0"

nodes:
  - name: lint
    type: command
    pass_codes: [0, 1]  # 1 means that it found something, which is the agent's work.
    # If you change the linter, change verifiers/clean.yaml too.
    run: |
      if [ -f package.json ]; then
        npm run lint
      else
        PATH=".venv/bin:venv/bin:$PATH" ruff check --no-cache --no-fix .
      fi

  - { name: fix, type: implementer, model_lane: worker, prompt_ref: prompts/fix.md }

  - name: format
    type: command
    edits: true  # Its changes join the patch.
    run: |
      if [ -f package.json ]; then
        npm run --if-present format
      else
        PATH=".venv/bin:venv/bin:$PATH" ruff format --no-cache .
      fi

  - { name: test,    type: verifier, verifier_ref: verifiers/suite.yaml }
  - { name: publish, type: publisher }

edges:
  - { from: lint,   to: fix, edge_type: supplies_context_to }
  - { from: fix,    to: format }
  - { from: format, to: test }
  - { from: test,   to: publish }
  - { from: test,   to: fix, edge_type: retries, max_rounds: 2 }
