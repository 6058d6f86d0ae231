task_class: package_upgrade
version: "1.0.0"
description: Upgrade one package and run the tests on it. Only if a check fails does a model adapt the code, twice at most.

parameters:
  package: { description: The package's name., type: string, minLength: 1 }
  version: { description: The version to upgrade to., type: string, pattern: '^\d+(\.\d+)*(\.post\d+)?$' }
  manager:
    description: Whose package is meant, if npm and Python both have one of that name.
    type: string
    enum: [any, npm, pip, uv]
    default: any

nodes:
  - name: bump
    type: command
    run: >-
      "$MINI_ORK_PYTHON" -I -m mini_ork.upgrades apply "$MINI_ORK_RUN_DIR/upgrade.json"
      "$MINI_ORK_PARAM_PACKAGE" "$MINI_ORK_PARAM_VERSION" "$MINI_ORK_PARAM_MANAGER"
    edits: true
    sandbox: { registries: true }
    outputs: [{ name: upgrade, path: upgrade.json, kind: json }]
  - { name: upgraded,  type: verifier,    verifier_ref: upgraded }
  - { name: typecheck, type: verifier,    verifier_ref: typecheck }
  - { name: adapt,     type: implementer, model_lane: worker, prompt_ref: prompts/adapt.md }
  - { name: publisher, type: publisher }

edges:
  - { from: bump,      to: upgraded, edge_type: verifies }
  - { from: upgraded,  to: typecheck }
  - { from: typecheck, to: publisher }

  - { from: upgraded,  to: adapt, edge_type: retries }
  - { from: typecheck, to: adapt, edge_type: retries }
