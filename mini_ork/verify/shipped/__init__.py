"""The shipped verifiers. Each has its contract in this folder, and a function `(Subject) -> Report` in the engine."""

# Imported only when one is run.
CHECKS: dict[str, str] = {}
