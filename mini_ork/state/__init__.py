"""state.db: its migrations and the queries over it."""
