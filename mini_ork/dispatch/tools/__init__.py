"""The tools that a model on an HTTP lane works with."""
