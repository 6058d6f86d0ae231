"""How a model reads and changes the workspace: through tool calls, or through edits in its reply."""
