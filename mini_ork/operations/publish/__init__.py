"""`mini-ork publish`: deliver a PROVEN run."""
