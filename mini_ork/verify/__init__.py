"""Verifiers: how they are run and what their answers mean. delta/ is the judge, and runners/ parses test results."""
