"""Verifier contracts, how they are run, and what their answers mean."""
