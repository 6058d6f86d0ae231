"""Certify a change that was made elsewhere."""
