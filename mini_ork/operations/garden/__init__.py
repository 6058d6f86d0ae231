"""Checks across recipes and the home, a file a family."""
