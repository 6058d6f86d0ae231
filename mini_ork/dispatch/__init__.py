"""Lanes, providers and the processes that they start."""
