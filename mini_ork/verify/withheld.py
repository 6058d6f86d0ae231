"""Confirms on the host, outside the sandbox, that what a command missed is there and was withheld from it."""

import errno
import json
import os
import re
import socket
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork import context
from mini_ork.config.project import Grants
from mini_ork.dispatch.process import Command, Launcher
from mini_ork.vcs.git import git
from mini_ork.verify.obstacles import Clue, Need, add_setting, clues, grant, remedy
from mini_ork.verify.report import clip
from mini_ork.workflow.outcome import Outcome, Result, unverified

_SHOWN = 8
_PRIVATE_HOME = re.compile(r"/.*/mo-\w+/home/(.+)")
_SET_BY_THE_SHELL = ("PWD", "OLDPWD", "SHLVL")
_NO_TERMINAL = "This sandbox cannot open a pseudo-terminal. Install bubblewrap, and use `--sandbox bubblewrap`."
# Landlock lets access(2) succeed, so each is really tried. None leaves a trace.
_PROBE = """\
import json, os, sys, tempfile
def refused(need, name):
    try:
        if need == "terminal":
            os.openpty()
        elif need == "write" and os.path.isdir(name):
            tempfile.TemporaryFile(dir=name).close()
        else:
            os.close(os.open(name, os.O_NONBLOCK | (os.O_WRONLY if need == "write" else os.O_RDONLY)))
    except OSError:
        return True
print(json.dumps([os.environ.get("MINI_ORK_SANDBOX"), [each for each in json.load(sys.stdin) if refused(*each)]]))
"""


class Scene(NamedTuple):
    """How a command was run. `repo` is the user's checkout."""

    command: Command
    launch: Launcher
    repo: Path
    grants: Grants


def excuse(outcome: Outcome, scene: Scene) -> Outcome:
    """A failure that the sandbox caused is no verdict on the work."""
    if outcome.result is not Result.FAIL or not (fixes := _denied(clues(outcome.detail), scene)):
        return outcome
    detail = "\n".join(["The sandbox stopped it.", *_distinct(fixes.values()), "", outcome.detail])
    return unverified("sandbox_denied", clip(detail))


def withheld_from(outputs: Mapping[str, Sequence[str]], scene: Scene, folder: str) -> dict[str, list[str]]:
    """For each test that was stopped, the settings that would let it run.

    They give it what its outputs name and this machine has. Failing that, the first output may name a missing service.
    """
    found = {text: clues(text, folder) for texts in outputs.values() for text in texts}
    distinct = list(dict.fromkeys(clue for each in found.values() for clue in each))
    fixes = _denied(distinct, scene) | {clue: fix for clue in distinct if (fix := _left_behind(clue, scene))}
    stopped = {}
    for test, texts in outputs.items():
        if confirmed := _distinct(fixes[clue] for text in texts for clue in found[text] if clue in fixes):
            stopped[test] = confirmed
        elif likely := remedy(texts[0]):
            stopped[test] = [likely]
    return stopped


def _distinct(fixes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(fixes))[:_SHOWN]


def _left_behind(clue: Clue, scene: Scene) -> str | None:
    """What a worktree lacks, with a sandbox or without."""
    if clue.need is Need.VARIABLE and clue.name not in (*scene.command.env, *_SET_BY_THE_SHELL):
        return add_setting(f"env: [{json.dumps(clue.name)}]") if context.getenv(clue.name) else None
    name = os.path.normpath(clue.name)
    if clue.need is not Need.READ or name.startswith("/") or os.access(scene.command.cwd / _printable(name), os.F_OK):
        return None
    if not os.access(scene.repo / _printable(name), os.F_OK):
        return None
    if name.startswith("../"):
        return _elsewhere((scene.repo / name).resolve(), "A worktree is not beside your checkout")
    ignored = git(scene.repo, "check-ignore", "--", f"./{name}", codes=(0, 1, 128))
    return add_setting(f"copy: [{json.dumps(name)}]") if ignored else None


def _printable(name: str) -> str:
    return name if name.isprintable() else "?"


def _elsewhere(path: Path, why: str) -> str:
    return f"{why}, so name {path} by its full path. {grant(f'read: [{json.dumps(str(path))}]')}"


def _denied(found: Sequence[Clue], scene: Scene) -> dict[Clue, str]:
    """The remedy for each clue that the sandbox accounts for."""
    trials = {clue: trial for clue in found if (trial := _trial(clue, scene))}
    channels = [clue for clue in found if clue.need in (Need.NETWORK, Need.SOCKET, Need.PORT, Need.ANY_PORT)]
    sandbox, refused = _try_inside(list(trials.values()), scene) if trials or channels else (None, set())
    if not sandbox:
        return {}
    unreadable = {trial.name for trial in refused if trial.need is Need.READ}
    fixes = {
        clue: _remedy(clue, trial)
        for clue, trial in trials.items()
        if trial in refused and (trial.need is Need.READ or clue.name not in unreadable)
    }
    return fixes | {clue: grant(setting) for clue in channels if (setting := _closed(clue, sandbox, scene.grants))}


def _trial(clue: Clue, scene: Scene) -> Clue | None:
    """What to try inside the sandbox, if the user can do it outside."""
    if clue.need not in (Need.READ, Need.WRITE):
        return clue if clue.need is Need.TERMINAL else None
    at_home = _PRIVATE_HOME.fullmatch(name := _printable(clue.name))
    path = Path.home() / at_home[1] if at_home else scene.command.cwd / name
    if clue.need is Need.WRITE and not os.access(path, os.F_OK):
        path = path.parent
    allowed = os.access(path, os.R_OK if clue.need is Need.READ else os.W_OK)
    return Clue(clue.need, str(path)) if allowed and (path.is_file() or path.is_dir()) else None


def _try_inside(trials: Sequence[Clue], scene: Scene) -> tuple[str | None, set[Clue]]:
    """The sandbox's name, and the trials that it refuses."""
    argv = [sys.executable, "-I", "-S", "-c", _PROBE]
    finished = scene.launch(scene.command._replace(argv=argv, stdin=json.dumps(trials), timeout=60))
    sandbox, refused = (None, []) if finished.code else json.loads(finished.stdout)
    return sandbox, {Clue(Need(need), name) for need, name in refused}


def _remedy(clue: Clue, trial: Clue) -> str:
    if clue.need is Need.TERMINAL:
        return _NO_TERMINAL
    if _PRIVATE_HOME.fullmatch(clue.name):
        return _elsewhere(Path(trial.name), "The sandbox has an empty home folder")
    return grant(f"{trial.need}: [{json.dumps(trial.name)}]")


def _closed(clue: Clue, sandbox: str, grants: Grants) -> str | None:
    """A server that is not running on the host either may be one that the work broke."""
    if clue.need is Need.SOCKET:
        hidden = clue.name not in grants.sockets and os.access(_printable(clue.name), os.W_OK)
        return f"sockets: [{json.dumps(clue.name)}]" if hidden else None
    if grants.network or clue.name in map(str, grants.ports):
        return None
    if clue.need is Need.NETWORK:
        return "network: true"
    forbidden = clue.need is Need.ANY_PORT and sandbox != "bubblewrap"  # Its loopback is the command's own.
    return f"ports: [{clue.name}]" if forbidden or _in_use(clue.name) else None


def _in_use(port: str) -> bool:
    """Found by binding, so that nothing is sent to a service that was not granted."""
    try:
        socket.create_server(("127.0.0.1", int(port))).close()
    except (OSError, ValueError, OverflowError) as error:
        return getattr(error, "errno", None) == errno.EADDRINUSE
    return False
