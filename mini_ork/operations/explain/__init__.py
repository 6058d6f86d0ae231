"""What a recipe will do, read from its plan."""
