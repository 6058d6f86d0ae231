"""The stop hook, which runs `verify` before a user's own coding agent may end its turn."""
