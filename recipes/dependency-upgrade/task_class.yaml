name: dependency_upgrade
version: "1.0.0"
description: Upgrade the outdated npm and Python packages, and keep the upgrades that the tests pass on.

matches:
  keywords: [outdated packages, outdated dependencies, dependency upgrade, dependency upgrades]
  regex:
    - '(?i)\A\W*(please )?(upgrade|update|bump) (all |the |our |my |outdated )*(dependencies|packages)\b'

default_gates: [budget_gate]
risk_class: low
budget_cap_usd: 5
