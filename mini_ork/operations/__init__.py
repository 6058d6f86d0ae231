"""What a surface can ask for: find, compile, start, resume and deliver runs."""
