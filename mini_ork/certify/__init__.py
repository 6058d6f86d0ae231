"""The challenge and the certificate: tests that someone hands in, and what they show on both sides of a change."""
