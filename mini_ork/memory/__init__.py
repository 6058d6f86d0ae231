"""Namespaced memory in state.db, recalled by words and by meaning."""
