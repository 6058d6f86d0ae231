name: package_upgrade
version: "1.0.0"
description: Upgrade one npm or Python package to a given version, and adapt the code if the tests need it.

matches:
  keywords: [package upgrade]

default_gates: [budget_gate, scope_gate, hackability_gate]
risk_class: low
budget_cap_usd: 5
