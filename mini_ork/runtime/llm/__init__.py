"""A node's work with a model: the prompt, the calls and their billing, the tool loop and the reply."""
