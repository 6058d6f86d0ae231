"""Landlock and Seatbelt: the command sees the real file system, and is refused whatever was not granted."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from mini_ork.dispatch import sandbox_guest
from mini_ork.dispatch.process import Command, Finished, run_process
from mini_ork.dispatch.sandbox_policy import Access, Policy

_DEVICES = ("null", "zero", "full", "random", "urandom", "shm", "ptmx")
# Git stops when it cannot read a repository's configuration, so for that repository it is shown another folder.
_GIT = """\
#!/bin/sh
[ "$1" = -C ] && {{ cd "$2" || exit 128; shift 2; }}
case $1 in init | clone) ;; *)
  found=$(GIT_COMMON_DIR={mirror} {git} rev-parse --absolute-git-dir 2>/dev/null)
  case $found/ in {real}/*) export GIT_COMMON_DIR={mirror} ;; esac ;;
esac
exec {git} "$@"
"""


def run(command: Command, policy: Policy) -> Finished:
    library = find_spec("nono_py")
    plan = {
        "library": str(Path(library.origin).parents[1]) if library and library.origin else "",
        "grants": [*_grants(policy), ("read", "/proc"), *(("write", f"/dev/{name}") for name in _DEVICES)],
        "network": policy.network,
        "ports": [*policy.ports, *command.listens],
    }
    (file := policy.scratch / "plan.json").write_text(json.dumps(plan), encoding="utf-8")
    argv = [sys.executable, "-I", "-S", sandbox_guest.__file__, str(file), *command.argv]
    search = os.pathsep.join([*_git_wrapper(policy), command.env.get("PATH", os.defpath)])
    return run_process(command._replace(argv=argv, env={**command.env, "PATH": search}))


def _grants(policy: Policy) -> Iterator[tuple[str, str]]:
    holed = {folder for path, access in policy.rules.items() if access is Access.HIDDEN for folder in path.parents}

    def around_holes(path: Path, kind: str) -> Iterator[tuple[str, str]]:
        """A grant cannot have exceptions, so a folder with one is granted entry by entry."""
        yield "list" if path in holed else kind, str(path)
        for entry in path.iterdir() if path in holed else ():
            if entry not in policy.rules and not entry.is_symlink():
                yield from around_holes(entry, kind)

    for path, access in policy.rules.items():
        if access is not Access.HIDDEN:
            yield from around_holes(path, access.name.lower())
    yield from (("connect", str(path)) for path in policy.sockets)


def _git_wrapper(policy: Policy) -> list[str]:
    """The folder to put on PATH, if the repository's configuration is hidden."""
    config = min((file for file in policy.stand_ins if file.name == "config"), key=lambda f: len(f.parts), default=None)
    if not config or not (git := shutil.which("git")):
        return []
    mirror, programs = policy.scratch / "git", policy.scratch / "bin"
    mirror.mkdir()
    programs.mkdir()
    for entry in config.parent.iterdir():
        (mirror / entry.name).symlink_to(policy.stand_ins.get(entry, entry))
    places = {"git": git, "mirror": mirror, "real": config.parent}
    script = _GIT.format(**{name: shlex.quote(str(place)) for name, place in places.items()})
    (programs / "git").write_text(script, encoding="utf-8")
    (programs / "git").chmod(0o700)
    return [str(programs)]
