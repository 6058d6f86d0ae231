"""`mini-ork benchmark`: compare a recipe with a candidate on the same kickoffs."""
