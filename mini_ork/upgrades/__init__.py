"""Finds a project's outdated packages, and upgrades one. Command nodes run it as `python -m mini_ork.upgrades`."""
