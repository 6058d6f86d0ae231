"""The parts of continuing a run that stopped. runtime/reopen.py puts them together."""
