"""The dependencies that a tree calls for, where they are not the ones that are installed."""
