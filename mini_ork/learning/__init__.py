"""What verified runs teach: gradients, patterns, lessons, lane advantages and candidates."""
