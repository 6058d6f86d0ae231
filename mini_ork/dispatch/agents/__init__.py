"""Lanes that hand a node to a coding agent's own command line."""
