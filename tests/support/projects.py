"""A user's project, with recipes in it, driven through the real command line."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from mini_ork.folders import project_storage
from support.repos import git, make_repo

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
MINI_ORK = [sys.executable, "-m", "mini_ork"]


def node(name, type=None, **keys):
    """A model node gets a prompt, and a verifier node the script of its own name."""
    type = type or name
    if type == "verifier":
        keys.setdefault("verifier_ref", f"verifiers/{name}.sh")
    elif type in ("planner", "researcher", "implementer", "reviewer", "reflector", "eval"):
        keys.setdefault("prompt_ref", "prompts/any.md")
    return {"name": name, "type": type, **keys}


def edge(source, target, edge_type="depends_on", **keys):
    return {"from": source, "to": target, "edge_type": edge_type, **keys}


def chain(*names):
    return [edge(source, target) for source, target in pairwise(names)]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Project:
    def __init__(self, path, files=None):
        self.path = make_repo(path, files or {"app.txt": "broken\n"})
        self.home = self.path / ".mini-ork"

    @property
    def worktrees(self):
        return project_storage(self.home) / "worktrees"

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(content) if isinstance(content, str) else json.dumps(content, indent=1))
        return file

    def signal(self, name):
        """A file, not yet there, that commands can watch for: its folder is granted."""
        (folder := self.path.parent / "signals").mkdir(exist_ok=True)
        self.write(".mini-ork/config/project.yaml", json.dumps({"sandbox": {"read": [str(folder)]}}))
        return folder / name

    def recipe(self, nodes, edges=(), verifiers=None, name="job", files=None, **more):
        """`verifiers` maps each name to its shell text. `workflow`, `contract` and `task_class` add keys."""
        verifiers = {"check": "true"} if verifiers is None else verifiers
        folder = f"recipes/{name}"
        contract = {"task_class": "job", "expected_artifact": "composite", "failure_policy": "request_changes"}
        contract["success_verifiers"] = [f"verifiers/{each}.sh" for each in verifiers]
        workflow = {"task_class": "job", "nodes": nodes, "edges": list(edges)}
        everything = {
            "task_class.yaml": {"name": "job", **more.get("task_class", {})},
            "workflow.yaml": {**workflow, **more.get("workflow", {})},
            "artifact_contract.yaml": {**contract, **more.get("contract", {})},
            "prompts/any.md": "Do your part.\n",
            **{f"verifiers/{each}.sh": f"{text}\n" for each, text in verifiers.items()},
            **(files or {}),
        }
        for file, content in everything.items():
            self.write(f"{folder}/{file}", content)
        return self.path / folder

    def script(self, replies):
        """Every lane answers from these replies."""
        self.write(".mini-ork/config/replies.json", {"replies": {"*": ["done"], **replies}})
        self.lane({"kind": "scripted", "script": "replies.json"})

    def lane(self, settings):
        self.write(".mini-ork/config/providers.yaml", {"providers": {"main": settings}})
        self.write(".mini-ork/config/agents.yaml", {"default_lane": "main"})

    def cli(self, *args, env=None, cwd=None, input=None):
        command = [*MINI_ORK, *map(str, args)]
        environment = {**os.environ, **(env or {})}
        return subprocess.run(
            command, cwd=cwd or self.path, env=environment, input=input, capture_output=True, text=True, timeout=600
        )

    def spawn(self, *args, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*MINI_ORK, *map(str, args)], cwd=self.path, **{**streams, **options})

    def run(self, *args, recipe="job", kickoff="Fix the app", **options):
        return Ran(self.cli("run", recipe, f"--message={kickoff}", "--json", *args, **options))

    def resume(self, ran, *args, **options):
        return Ran(self.cli("run", "--resume", getattr(ran, "run_id", ran), "--json", *args, **options))

    def sql(self, query, *parameters):
        with closing(sqlite3.connect(self.home / "state.db", timeout=30)) as db, db:
            return db.execute(query, parameters).fetchall()

    def git(self, *args):
        return git(self.path, *args).strip()


class Ran:
    """The result of `run --json`, with its keys as attributes."""

    def __init__(self, process):
        assert process.stdout.startswith("{"), process.stderr
        vars(self).update(json.loads(process.stdout))
        self.code, self.stderr = process.returncode, process.stderr
        self.dir = self.run_dir and Path(self.run_dir)

    def __repr__(self):
        return f"Ran({self.status}, {self.verdict}, {self.cause})\n{self.stderr}"

    @property
    def ending(self):
        return self.code, self.status, self.verdict

    @property
    def results(self):
        return {each["name"]: each["result"] for each in self.verifiers}

    @property
    def attempts(self):
        return {name: each["attempts"] for name, each in self.nodes.items()}

    def text(self, path):
        return (self.dir / path).read_text()
