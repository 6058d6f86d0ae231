name: invoice_audit
version: "1.0.0"
description: Check invoices against purchase orders in code, and have a model write the report. Shows register.py.

matches:
  keywords: [invoice audit, audit invoices, purchase orders, accounts payable, overbilled, duplicate invoices]
  regex: ['(?im)^ *invoices: *\S.*\.csv\s*$']
  path_globs: ["**/*invoice*.csv"]

default_gates: [budget_gate]
risk_class: medium
budget_cap_usd: 1
