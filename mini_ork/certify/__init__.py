"""The oracle for a change to a Python project: reproduction, delta gate, relations and differential."""
