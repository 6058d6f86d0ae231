"""Changes to a recipe, from their proposal to their promotion."""
