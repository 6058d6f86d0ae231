"""Turns a recipe's YAML into findings and a run module. Nothing here runs a recipe's code."""
