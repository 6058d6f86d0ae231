"""`mini-ork init`: write a project's first configuration."""
