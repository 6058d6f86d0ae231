"""Real git repositories for tests."""

import os
import subprocess
from pathlib import Path


def git(path, *args) -> str:
    """Git as a user runs it, without this machine's settings. Returns stdout, stripped."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *map(str, args)], cwd=path, env=env, capture_output=True)
    assert done.returncode == 0, os.fsdecode(done.stderr)
    return os.fsdecode(done.stdout).strip()


def write_files(path, files: dict) -> None:
    for name, content in files.items():
        file = Path(path, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)


def make_repo(path, files: dict) -> Path:
    """A repository on `main` with one commit of `files` (name to text or bytes). Ignored files stay untracked."""
    path = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    write_files(path, files)
    if not (path / ".git").exists():
        git(path, "init", "-q", "-b", "main")
    git(path, "add", "-A")
    git(path, "-c", "gc.auto=0", "commit", "-q", "--allow-empty", "-m", "Start")
    return path
