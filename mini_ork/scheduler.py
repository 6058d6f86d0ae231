"""Runs the epics that are ready."""
