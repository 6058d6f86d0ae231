"""A node's work with a model: the calls and their billing, the tool loop, and reading a reply or a review."""
