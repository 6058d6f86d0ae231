"""Runs a project's command in one checkout, with the project's own tools and on that checkout's code."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mini_ork.verify.environment import GUEST as GUEST
from mini_ork.verify.environment import redirecting
from mini_ork.verify.report import CANNOT_START

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LACKING = re.compile(
    r"No module named [\w'.]+|Cannot find (?:module|package) '[^']+'|(?<!\S)\S+: (?:command )?not found"
    r"|Failed to spawn: \S+"
    r"|No rule to make target \S+|Missing script: \S+|could not determine executable|unrecognized arguments: \S+"
    r"|no matching package named \S+|failed to (?:download|initialize build cache)|missing go\.sum entry"
)
# The environment is borrowed from the user, so nothing may sync it or cache in it.
_QUIET = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "UV_NO_SYNC": "1",
    "UV_NO_CACHE": "1",
    "npm_config_update_notifier": "false",
    "npm_config_yes": "false",
    "pnpm_config_verify_deps_before_run": "false",
    "NO_COLOR": "1",
    "CI": "1",
}


class Ran(NamedTuple):
    code: int
    output: str
    seconds: float = 0.0
    timed_out: bool = False

    def lacks(self) -> set[str]:
        """Signs that a tool or a dependency is not installed."""
        if self.code in CANNOT_START:
            return {"cannot start"}
        return set(_LACKING.findall(self.output)) if self.code else set()


class Toolchain(NamedTuple):
    checkout: Path
    repo: Path
    folder: str = "."

    @property
    def cwd(self) -> Path:
        return self.checkout / self.folder

    def run(self, line: str, extra: Mapping[str, str] | None = None, limit: float | None = None) -> Ran:
        if not self.cwd.is_dir():
            return Ran(CANNOT_START[-1], f"There is no folder {self.folder}.")
        line = re.sub(r"\bPYTHONPATH=", 'PYTHONPATH="$MINI_ORK_GUEST":', line)
        # A file, not a pipe: a server that the tests leave running would hold a pipe open.
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            env = {**self.environment(), **(extra or {})}
            argv, started = ["bash", "-c", line], time.monotonic()
            process = subprocess.Popen(
                argv, cwd=self.cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )
            timed_out = _outlasts(process, limit)
            code, seconds = process.wait(), time.monotonic() - started
            log.seek(0)
            output = self.plain(log.read())
        print(f"$ {line}\n(in {self.cwd}, exit {code})\n{output}", file=sys.stderr, flush=True)
        return Ran(code, output, seconds, timed_out)

    def plain(self, text: str) -> str:
        """Without colours or the checkout's own path, so that two checkouts' words compare."""
        return _COLOUR.sub("", text).replace(f"file://{self.checkout}/", "").replace(f"{self.checkout}/", "")

    def search_path(self) -> str:
        python = [venv / "bin"] if (venv := self._venv()) else []
        node = (self.checkout / up / "node_modules/.bin" for up in self._upward())
        return _joined(*python, *node, os.environ.get("PATH", os.defpath))

    def environment(self) -> dict[str, str]:
        venv = self._venv()
        sources = [self.cwd] if (self.cwd / "src/__init__.py").exists() else [self.cwd / "src", self.cwd]
        return {
            **redirecting(os.environ, self.checkout, [self.repo]),
            **_QUIET,
            **({"VIRTUAL_ENV": str(venv), "UV_PROJECT_ENVIRONMENT": str(venv)} if venv else {}),
            "PATH": self.search_path(),
            "MINI_ORK_GUEST": str(GUEST),
            "MINI_ORK_SOURCES": _joined(*sources),
        }

    def _upward(self) -> list[Path]:
        return [Path(self.folder), *Path(self.folder).parents]

    def _venv(self) -> Path | None:
        roots = (self.checkout, self.repo)
        places = [root / up / name for up in self._upward() for root in roots for name in (".venv", "venv")]
        places += [Path(active)] if (active := os.environ.get("VIRTUAL_ENV")) else []
        # A checkout's folder holds links to the real one.
        return next(((place / "bin").resolve().parent for place in places if (place / "bin/python").exists()), None)


def _outlasts(process: subprocess.Popen[bytes], limit: float | None) -> bool:
    """Waits, then ends what is left of it, so that one run's server cannot answer for the next."""
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    try:
        waiter.join(limit)
        return waiter.is_alive()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _joined(*paths: Path | str) -> str:
    return os.pathsep.join(str(path) for path in paths if path)
