"""Runs on other machines. A git remote holds each run's state, and Temporal assigns the run to a worker."""
