"""The git command line, kept apart from the caller's environment and the repository's hooks."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from mini_ork.context import environ
from mini_ork.errors import NO_SPACE, DiskFull, GitError

# Who the user is, where their settings are and how they reach a remote. Other GIT_ variables redirect git's work.
_INHERITED = (
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_CEILING_DIRECTORIES",
    "GIT_EXEC_PATH",
    "GIT_ASKPASS",
    "GIT_SSH",
    "GIT_SSL_",
)
_FIXED = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=",  # before git 2.36, "false" names a program to run
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.filesRefLockTimeout=10000",
    "core.packedRefsTimeout=10000",
    "reftable.lockTimeout=10000",
    "submodule.recurse=false",
    "gc.auto=0",
)
_DRIVERS = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver)$"
USERS_CHECKOUT = "MINI_ORK_USERS_CHECKOUT"  # Beside GIT_WORK_TREE: where filters and merge drivers are to run.


def git_bytes(
    cwd: Path,
    *args: str,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    settings: Iterable[str] = (),
    codes: tuple[int, ...] = (0,),
    hold: tuple[int, ...] = (),
    detach: bool = False,
) -> bytes:
    """Git's output. `codes` are the exit codes that mean success; `hold` are descriptors that git keeps open.

    With `detach`, a signal to our process group does not reach git.
    """
    if env and "GIT_WORK_TREE" in env:
        settings = (*_users_own_drivers(env), *settings)
    options = [word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)]
    inherited = {k: v for k, v in environ().items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}
    try:
        done = subprocess.run(
            ["git", "--no-pager", "-C", str(cwd), *options, *args],
            input=os.fsencode(stdin),
            env={**inherited, **_FIXED, **(env or {})},
            capture_output=True,
            pass_fds=hold,
            start_new_session=detach,
        )
    except OSError as error:
        raise GitError(f"cannot start git: {error.strerror}", "install git 2.30 or later, on PATH") from error
    if done.returncode not in codes:
        said = done.stderr.decode(errors="replace").strip()
        if NO_SPACE in said or "Out of diskspace" in said or (cwd.is_dir() and _is_full(cwd)):
            raise DiskFull(cwd)
        raise GitError(f"git {args[0]} failed in {cwd}: {said}")
    return done.stdout


def _users_own_drivers(env: Mapping[str, str]) -> list[str]:
    """Settings that start each filter and merge driver in the user's checkout, as if git had been run there.

    Git would start them in the other work tree, where a model may have written their scripts, modules or settings.
    """
    git_dir = Path(env["GIT_DIR"])
    checkout = shlex.quote(env.get(USERS_CHECKOUT) or str(git_dir.parent))
    temporary = shlex.quote(env["GIT_WORK_TREE"]).replace("%", "%%")
    found = git(git_dir, "config", "-z", "--get-regexp", _DRIVERS, env={"GIT_DIR": str(git_dir)}, codes=(0, 1))
    settings = []
    for key, _, command in (entry.partition("\n") for entry in split_z(found)):
        # git-lfs takes a file's size from the file of that name in its current folder, and may then cut it short.
        folder = '"$GIT_DIR"' if key.startswith("filter.lfs.") else '"$GIT_WORK_TREE"'
        start = f"export GIT_WORK_TREE={checkout}; unset GIT_INDEX_FILE; cd {folder} || exit; "
        if not key.endswith(".process"):  # Git expands placeholders in the others.
            start = start.replace("%", "%%")
        if key.startswith("merge."):  # Its three files are named from the work tree.
            command = re.sub("%.", lambda mark: f"{temporary}/{mark[0]}" if mark[0][1] in "OAB" else mark[0], command)
        settings.append(f"{key}={start + command if command else ''}")
    return settings


def _is_full(folder: Path) -> bool:
    """Git does not always say why it could not write."""
    disk = os.statvfs(folder)
    return bool(disk.f_blocks) and not disk.f_bavail


def git(
    cwd: Path,
    *args: str,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    settings: Iterable[str] = (),
    codes: tuple[int, ...] = (0,),
    hold: tuple[int, ...] = (),
    detach: bool = False,
) -> str:
    """Git's output without its last newline, decoded as file names are."""
    output = git_bytes(cwd, *args, stdin=stdin, env=env, settings=settings, codes=codes, hold=hold, detach=detach)
    return os.fsdecode(output).removesuffix("\n")


def split_z(output: str) -> list[str]:
    return output.split("\0")[:-1]


def join_z(items: Iterable[str]) -> str:
    return "".join(f"{item}\0" for item in items)


def join_lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)
