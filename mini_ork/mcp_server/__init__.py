"""`mini-ork mcp`: the tools that a coding agent can call, and the skill that teaches it to write a recipe."""
