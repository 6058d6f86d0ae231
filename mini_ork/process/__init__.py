"""Starting other programs: with a deadline, bounded output, and no process left behind."""
