"""Compile agent recipes to Python and run them to a verified commit."""

__version__ = "0.1.0"
