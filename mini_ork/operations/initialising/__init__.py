"""`init`: find what the user has and how the project is tested, and write a configuration."""
