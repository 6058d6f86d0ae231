"""Read-only views of runs, for every surface. Nothing here executes a recipe's code."""
