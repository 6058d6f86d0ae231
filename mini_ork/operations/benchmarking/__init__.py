"""Measure recipes on tasks, each trial in a process of its own."""
