"""The plan that a planner writes: its schema, its repair, and what later nodes take from it."""
