"""Read-only views of runs, for the command line and the web pages. Nothing here executes a recipe's code."""
