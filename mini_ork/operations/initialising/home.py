"""Where a project's home is, or belongs."""

from pathlib import Path

from mini_ork.context import HOME_NAME, RunContext, getenv, git_root


def project_root() -> Path:
    return git_root(Path.cwd()) or Path.cwd()


def project_home() -> Path:
    """The home in use. A new one goes at the git root, where every subfolder finds it."""
    home = RunContext.from_env().home
    return home if home.is_dir() or getenv("MINI_ORK_HOME") else project_root() / HOME_NAME
