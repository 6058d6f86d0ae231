"""The types of a compiled plan, and the state machine that walks one."""
