"""The built-in node types, a file each. They register as a recipe's own would."""
