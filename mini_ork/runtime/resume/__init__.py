"""Continuing a run that stopped: as it was, sent back with a note, or on a corrected recipe."""
