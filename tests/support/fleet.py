"""A submitter's project, a bare remote and workers' clones, with or without a Temporal server between them."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import pytest

from mini_ork.fleet.claim import Claim, command
from mini_ork.fleet.dispatcher import HandoverPhase
from mini_ork.fleet.run_ref import Ownership
from mini_ork.fleet.submit import on_a_worker
from mini_ork.operations.run import resume_run, run_recipe
from mini_ork.runtime import Options
from mini_ork.runtime.reopen import Again
from support.projects import MINI_ORK, Project, wait_for
from support.repos import git

KEY = "sk-planted-4f9d2c71e8b3a605"


class Clone(Project):
    def __init__(self, remote, path):
        git(remote.parent, "clone", "-q", remote, path)
        self.path, self.home = path, path / ".mini-ork"


class Fleet(ExitStack):
    def __init__(self, folder, files=None):
        super().__init__()
        self.folder, self.remote = folder, folder / "remote.git"
        self.project = Project(folder / "project", files)
        git(folder, "clone", "-q", "--bare", self.project.path, self.remote)
        self.project.git("remote", "add", "origin", str(self.remote))
        self.settings = {"address": "unused"}
        self.project.write(".mini-ork/config/fleet.yaml", self.settings)

    def clone(self, name, server=None, tools=False):
        """Only workers have a lane and its key."""
        clone = Clone(self.remote, self.folder / name)
        clone.write(".mini-ork/config/fleet.yaml", self.settings)
        if server:
            lane = {"kind": "openai-chat", "base_url": server.url, "model": name, "api_key_env": "FLEET_KEY"}
            clone.lane({**lane, "price": {"input": 100, "output": 0}, "tools": tools})
            clone.write(".mini-ork/secrets/vault.json", {"FLEET_KEY": KEY}).chmod(0o600)
        return clone

    def start(self, words, cwd, log, **options):
        """A process that ends with the test."""
        output = self.enter_context((self.folder / log).open("a"))
        process = self.enter_context(subprocess.Popen(words, cwd=cwd, stdout=output, stderr=output, **options))
        self.callback(process.kill)
        return process

    def log(self, name):
        return (self.folder / name).read_text()

    def refs(self, prefix):
        return git(self.remote, "for-each-ref", "--format=%(refname)", prefix).split()

    def everything_in_the_remote(self):
        words = ["git", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(words, cwd=self.remote, capture_output=True, check=True).stdout

    def start_temporal(self, heartbeat_seconds=20):
        if not (program := os.environ.get("TEMPORAL_CLI") or shutil.which("temporal")):
            pytest.skip("needs `temporal` on PATH, or its path in TEMPORAL_CLI")
        port = free_port()
        words = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        alone = {"HOME": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self.server = self.start(words, self.folder, "temporal.log", env=alone)
        wait_for(lambda: "Server:" in self.log("temporal.log"), 120)
        self.settings = {"address": f"127.0.0.1:{port}", "heartbeat_seconds": heartbeat_seconds}
        self.project.write(".mini-ork/config/fleet.yaml", self.settings)

    def start_worker(self, clone, *words):
        log = f"{clone.path.name}.log"
        process = self.start([*MINI_ORK, "worker", *words], clone.path, log)
        wait_for(lambda: " serves " in self.log(log) or process.poll() is not None, 120)
        assert process.poll() is None, self.log(log)
        return process


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class ByHand:
    """A dispatcher in Temporal's place. `script` gets it once a run is handed over, and starts workers' turns."""

    def __init__(self, fleet, script):
        self.fleet, self.script = fleet, script
        self.ticket, self.turns = None, []

    def run(self, kickoff, recipe="job", **choices):
        return run_recipe(str(self.fleet.project.path / "recipes" / recipe), kickoff, *self._placed(choices))

    def resume(self, run_id, again=None, **choices):
        options, placement = self._placed(choices)
        return resume_run(run_id, options, again or Again(), placement)

    def _placed(self, choices):
        self.ticket, self.turns = None, []
        options = Options(cwd=self.fleet.project.path, **choices)
        return options, on_a_worker(options, lambda *_: self)

    def turn(self, clone, attempt=1):
        standing = Ownership(self.ticket.handover, attempt, clone.path.name)
        words = command(Claim(self.ticket.run_id, "origin", "auto", standing))
        self.turns.append(self.fleet.start(words, clone.path, "turns.log", stdin=subprocess.PIPE))
        return self.turns[-1]

    def has_workers(self):
        return True

    def start(self, ticket):
        self.ticket = ticket
        self.script(self)

    def phase(self, ticket):
        if not self.ticket:
            return HandoverPhase.UNKNOWN
        return HandoverPhase.TAKEN if any(each.poll() is None for each in self.turns) else HandoverPhase.CLOSED

    def cancel(self, ticket):
        """As a worker that has frozen would: not at all."""
