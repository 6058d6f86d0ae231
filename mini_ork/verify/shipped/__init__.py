"""The shipped verifiers. Each has its contract in this folder, and a function `(Subject) -> Report` in the engine."""

# Imported only when one is run.
CHECKS: dict[str, str] = {
    "docs_only": "mini_ork.verify.checks.docs:check_docs_only",
    "examples": "mini_ork.verify.checks.docs:check_examples",
    "executed": "mini_ork.verify.checks.coverage:check",
    "links": "mini_ork.verify.checks.docs:check",
    "metamorphic": "mini_ork.verify.checks.relations:check",
    "typecheck": "mini_ork.verify.checks.typecheck:check",
    "test": "mini_ork.verify.delta.judge:check_fix",
    "preserve": "mini_ork.verify.delta.judge:check_preserved",
    "tests_red": "mini_ork.verify.delta.tests_first:check_red",
    "tests_green": "mini_ork.verify.delta.tests_first:check_green",
}
