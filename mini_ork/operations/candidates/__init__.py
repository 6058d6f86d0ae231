"""`mini-ork candidates`: propose, review and promote changes to recipes."""
