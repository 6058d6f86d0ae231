"""The sandboxes in which model-written code runs, and what each command may reach in them."""
