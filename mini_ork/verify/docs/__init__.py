"""The verifiers of documentation: `docs_only`, `links` and `examples`."""
