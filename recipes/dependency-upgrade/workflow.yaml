task_class: dependency_upgrade
version: "1.0.0"
description: List the outdated packages, upgrade and judge each on its own, and publish those that pass.

parameters:
  packages:
    description: The packages to look at, as names or globs. With none, all are.
    type: array
    items: { type: string }
    default: []
  exclude:
    description: The packages to leave alone, as names or globs.
    type: array
    items: { type: string }
    default: []
  level:
    description: The largest step to take. Before 1.0, a new minor version counts as major.
    type: string
    enum: [patch, minor, major]
    default: minor
  limit:
    description: The most packages to upgrade in one run.
    type: integer
    minimum: 1
    maximum: 50
    default: 10

nodes:
  - name: survey
    type: command
    run: >-
      "$MINI_ORK_PYTHON" -I -m mini_ork.upgrades outdated "$MINI_ORK_RUN_DIR/outdated.json"
      "$MINI_ORK_PARAM_PACKAGES" "$MINI_ORK_PARAM_EXCLUDE" "$MINI_ORK_PARAM_LEVEL" "$MINI_ORK_PARAM_LIMIT"
    sandbox: { registries: true }
    outputs:
      - name: survey
        path: outdated.json
        kind: json
        schema:
          type: object
          required: [outdated, skipped]
          additionalProperties: false
          properties:
            outdated:
              type: array
              maxItems: 50
              items:
                type: object
                required: [package, manager, current, version]
                additionalProperties: false
                properties:
                  package: { type: string }
                  manager: { type: string, enum: [npm, pip, uv] }
                  current: { type: string }
                  version: { type: string }
            skipped: { type: object, additionalProperties: { type: string } }
  - { name: up_to_date, type: finish }
  - name: upgrade
    type: subgraph
    recipe: package-upgrade
    edits: true
    inputs: { survey: {} }
    dispatch_mode: partitioned
    partition_key: package
    item_verifiers: [upgraded, typecheck] # Again once merged, since two upgrades may fail only together.
    on_item_failure: keep_others
    parameters: { package: "{{item.package}}", version: "{{item.version}}", manager: "{{item.manager}}" }
  - { name: publisher, type: publisher }
  - { name: rollback, type: rollback }

edges:
  - { from: survey, to: up_to_date, condition: { pointer: /outdated, match: { maxItems: 0 } } }
  - from: survey
    to: upgrade
    from_output: survey
    to_input: survey
    condition: { pointer: /outdated, match: { minItems: 1 } }
  - { from: upgrade, to: publisher }
