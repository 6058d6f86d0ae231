kind: deterministic
