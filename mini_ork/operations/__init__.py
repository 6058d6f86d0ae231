"""The actions behind the command line and the web pages: find, compile, start, inspect and deliver runs."""
