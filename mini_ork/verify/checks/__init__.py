"""The shipped verifiers other than the judge."""
