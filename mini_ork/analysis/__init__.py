"""What a change does to files, tests and names. It reads git objects, and runs none of a project's code."""
