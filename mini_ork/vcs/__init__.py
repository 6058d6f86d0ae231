"""Git: a run's checkouts, checkpoints and branch, and merging its change. Git commands are built only here."""
