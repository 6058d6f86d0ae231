"""Finds and runs test suites. Each `*_results.py` selects the tests of its runners and parses their results."""
