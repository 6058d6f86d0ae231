"""The judge: what a change does to a project's tests, found by running them with and without it."""
