"""Test a recipe against the scenarios in its tests/ folder."""
