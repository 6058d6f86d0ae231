"""The provider kinds that are not agent CLIs: HTTP APIs, executables and scripts."""
