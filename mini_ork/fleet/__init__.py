"""Runs on other machines. A git remote carries each run, and Temporal says which worker drives it."""
