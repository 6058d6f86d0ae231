"""Landlock with seccomp: the command sees the real file system, and is refused whatever was not granted."""

import json
import sys

from mini_ork import resources
from mini_ork.dispatch.sandbox.landlock_guest import landlock_abi
from mini_ork.dispatch.sandbox.policy import SandboxPolicy, environment_without_mounts
from mini_ork.process.command import Command, Finished, run_process

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from mini_ork.dispatch.sandbox.landlock_guest import main; sys.exit(main(*sys.argv[2:]))"
)


def run(command: Command, policy: SandboxPolicy, supervised: bool = True) -> Finished:
    """Without its supervisor, a command can change the attributes of files, and shares /dev/shm with the host."""
    shared_memory = policy.scratch / "shm"
    shared_memory.mkdir()
    writable = [*map(str, policy.write), str(shared_memory) if supervised else "/dev/shm"]
    plan = {
        "abi": landlock_abi(),
        "supervised": supervised,
        "grants": {
            "list": [*map(str, policy.listed), *(str(view.root) for view in policy.views)],
            "file": [f"{view.root}/{name}" for view in policy.views for name in view.files],
            "read": [*map(str, policy.read), "/proc"],
            "write": [*writable, *_DEVICES],
            "connect": [*map(str, policy.sockets)],
        },
        "writable": writable,
        "shared_memory": str(shared_memory),
        "network": policy.network,
        "ports": [*policy.ports, *command.listens],
    }
    file = policy.scratch / "plan.json"
    file.write_text(json.dumps(plan), encoding="utf-8")
    argv = [sys.executable, "-I", "-S", "-c", _START, str(resources.PACKAGE.parent), str(file), *command.argv]
    # joblib would make a folder in /dev/shm.
    env = {"JOBLIB_TEMP_FOLDER": str(shared_memory), **environment_without_mounts(command.env, policy)}
    return run_process(command._replace(argv=argv, env=env))
