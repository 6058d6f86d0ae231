"""The engine's half of the base's results: a folder of the home, which the sandbox hides from every command."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mini_ork import resources
from mini_ork.dispatch.process import Command, Finished
from mini_ork.state.folder import Folder
from mini_ork.vcs.provision import find_copies
from mini_ork.verify.baselines import MARK, readable
from mini_ork.verify.job import Job
from mini_ork.verify.registry import Bound
from mini_ork.verify.trials import stamps

if TYPE_CHECKING:
    from mini_ork.verify.runner import ScriptContext

# Only their first line of output is known to precede the patch's code.
_SCRIPTS = [resources.VERIFIERS / f"{name}.py" for name in ("test", "preserve", "tests_red", "tests_green")]
_KEPT = 20


def launch_remembering(bound: Bound, command: Command, subject: ScriptContext) -> Finished:
    if bound.script not in _SCRIPTS or not command.stdin:
        return subject.launch(command)
    file = subject.cache / _key(subject) if subject.cache and subject.base_tree else None
    known = Folder(file.parent).read(file.name) if file else None
    job = Job.from_json(command.stdin)._replace(baselines=(known or b"").decode(errors="replace"))
    job = job._replace(base_limit=subject.timeout or job.base_limit)
    finished = subject.launch(command._replace(stdin=job.to_json()))
    first, ended, rest = finished.stdout.partition("\n")
    if not first.startswith(MARK):
        return finished
    results = readable(packed := first.removeprefix(MARK))
    if file and ended and subject.clean(results) == results:  # A test that was given a key may have printed it.
        _store(file, packed)
    return finished._replace(stdout=rest)


def _key(subject: ScriptContext) -> str:
    """The verifier adds the command and what is installed."""
    project = subject.project
    env = {name: value for name, value in subject.env.items() if not name.startswith(("MINI_ORK_", "ARTIFACT_PATH"))}
    copies = [stamps(each.origin / each.path) for each in find_copies(subject.repo, project.copy)]
    engine = [file.stat().st_mtime_ns for file in sorted(Path(__file__).parent.rglob("*.py"))]
    facts = [subject.base_tree, env, project.sandbox, project.setup, copies, engine]
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def _store(file: Path, packed: str) -> None:
    with suppress(OSError):  # Without it, the next round only takes longer.
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        Folder(file.parent).write(file.name, packed.encode())
        for old in sorted(file.parent.iterdir(), key=lambda each: each.stat().st_mtime_ns)[:-_KEPT]:
            old.unlink()
