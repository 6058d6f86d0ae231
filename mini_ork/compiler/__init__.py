"""Recipe YAML in, findings and a run module out. Nothing here runs a recipe's code."""
