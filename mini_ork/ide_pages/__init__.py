"""Versioned page JSON, for the board, the web app and editors."""
