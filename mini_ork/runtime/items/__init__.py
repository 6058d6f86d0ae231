"""Partitioned nodes, which run once for each item of a list."""
