task_class: invoice_audit
version: "1.0.0"
description: Code finds the discrepancies, a model explains them, and a verifier holds its report to the figures.

parameters:
  invoices:
    type: string
    description: A CSV file of the project with the columns invoice, vendor, order, quantity, unit_price and total.
  orders:
    type: string
    description: A CSV file of the project with the columns order, vendor, quantity and unit_price.

nodes:
  - name: check
    type: invoice_check
    gates: [file_exists]
    outputs: [{ name: discrepancies, path: invoice-check.json, kind: json }]
  - name: report
    type: researcher
    model_lane: worker
    prompt_ref: prompts/report.md
    outputs: [{ name: audit, path: audit.md, kind: markdown }]
  - { name: reconciled, type: verifier, verifier_ref: verifiers/reconciled.py }

edges:
  - { from: check,      to: report,     edge_type: supplies_context_to }
  - { from: report,     to: reconciled, edge_type: verifies }
  - { from: reconciled, to: report,     edge_type: retries }
