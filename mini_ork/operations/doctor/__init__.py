"""`doctor`: try everything that a run will need, and say how to mend what fails."""
