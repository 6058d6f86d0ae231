"""Git: worktrees, node checkpoints and commits."""
