"""The gate registry and the built-in evaluators."""
