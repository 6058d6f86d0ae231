"""Take a PROVEN run's change to where the user wants it."""
