kind: deterministic
timeout_seconds: 43200  # Each run of a suite has a limit of its own.
