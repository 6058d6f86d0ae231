"""YAML with positions, schema checks, and the settings read through them."""
