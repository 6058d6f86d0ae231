"""Answering an agent CLI's hook events.

A prompt records the checkout before the agent acts, and a stop compares with that record. It lies outside the project
and names git objects, so neither a commit nor a moved branch nor an edited setting changes it.
"""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mini_ork.atomic import write_atomically
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.folders import hooks_root
from mini_ork.operations.hooks.settings import CONFIG_CHANGE, PROMPT, STOP, hook_settings
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.turns import copy_index, tree_of_checkout, watch_every_file

SEND_BACKS = 3
_KEPT_SECONDS = 30 * 24 * 3600
_SETTINGS_SOURCES = ("user_settings", "project_settings", "local_settings")
Reply = dict[str, str]


@dataclass
class Turn:
    """What is kept of a session, and of its latest turn."""

    root: str
    home: str
    project_settings: dict[str, str]  # By file name, as the session's first prompt found them.
    hook_settings: dict[str, str] = field(default_factory=dict)
    head: str = ""
    base: str = ""  # The checkout's tree at the prompt.
    judged: str = ""  # The tree that the last stop saw.
    refutation: str = ""  # The findings on that tree, if it was REFUTED.
    summary: str = ""
    send_backs: int = 0
    is_open: bool = False  # The agent has not been let go since the prompt.


def answer(agent: str, event: Mapping[str, Any]) -> Reply:
    """The reply to an event, in the form that Claude Code and Codex share. An empty one lets the agent go on."""
    folder = _state_folder(agent, event["session_id"])
    record = folder / "turn.json"
    turn = Turn(**json.loads(record.read_bytes())) if record.exists() else None
    name = event["hook_event_name"]
    reply: Reply = {}
    if name == PROMPT and not (turn and turn.is_open):  # After an interruption, the work so far is still to be judged.
        turn = _begin(agent, folder, turn or _first_turn(Path(event["cwd"])))
    elif name == STOP and turn:
        reply = _stop(agent, folder, turn)
    elif name == STOP:
        raise MiniOrkError("the start of this turn was not recorded")
    elif name == CONFIG_CHANGE and turn and turn.is_open and event.get("source") in _SETTINGS_SOURCES:
        return {"decision": "block", "reason": "mini-ork keeps the settings as they are until the turn is verified."}
    else:
        return {}
    write_atomically(record, json.dumps(asdict(turn)))
    return reply


def _state_folder(*names: object) -> Path:
    return hooks_root() / hashlib.sha256(ascii(names).encode()).hexdigest()[:24]


def _first_turn(cwd: Path) -> Turn:
    for old in hooks_root().glob("*"):
        if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    home = RunContext.from_env(cwd=cwd).home.resolve()
    return Turn(str(find_repository(cwd).root), str(home), _project_settings(home))


def _project_settings(home: Path) -> dict[str, str]:
    return {file.name: os.fsdecode(file.read_bytes()) for file in home.glob("config/project.y*ml")}


def _begin(agent: str, folder: Path, last: Turn) -> Turn:
    root = Path(last.root)
    repository = find_repository(root)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    copy_index(repository.git_dir / "index", folder / "index")
    watch_every_file(root, folder / "index")
    base = tree_of_checkout(root, folder / "index", Path(last.home))
    hooks, head = hook_settings(agent, root), repository.resolve("HEAD")
    return Turn(last.root, last.home, last.project_settings, hooks, head, base, judged=base, is_open=True)


def _stop(agent: str, folder: Path, turn: Turn) -> Reply:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        copy_index(folder / "index", Path(scratch, "index"))
        tree = tree_of_checkout(Path(turn.root), Path(scratch, "index"), Path(turn.home))
    if tree == turn.base or (tree == turn.judged and not turn.is_open):
        turn.judged = tree
        return _let_go(agent, turn, "")
    if tree == turn.judged:
        findings = turn.refutation  # Of any other verdict, the agent may rightly say that it can do no more.
    else:
        from mini_ork.operations.hooks.judging import judge_turn

        home = _state_folder(turn.root, sorted(turn.project_settings.items()))
        found = judge_turn(Path(turn.root), turn.head, turn.base, tree, home, turn.project_settings)
        findings = found.findings
        turn.judged, turn.summary, turn.refutation = tree, found.summary, findings if found.is_refuted else ""
        if not findings:
            return _let_go(agent, turn, found.summary and f"mini-ork: {found.summary}")
    if not findings or turn.send_backs >= SEND_BACKS:
        sent = f"The agent was sent back {turn.send_backs} of at most {SEND_BACKS} times."
        return _let_go(agent, turn, f"mini-ork: this work is UNPROVEN. {sent} The last verdict: {turn.summary}")
    turn.send_backs += 1
    turn.is_open = True
    reason = f"mini-ork sends this change back ({turn.send_backs} of {SEND_BACKS}).\n\n{findings}"
    return {"decision": "block", "reason": reason}


def _let_go(agent: str, turn: Turn, message: str) -> Reply:
    """End the turn, and tell the user of settings that were edited: the next session will follow them."""
    turn.is_open = False
    now = hook_settings(agent, Path(turn.root))
    edited = [name for name in now if now[name] != turn.hook_settings[name]]
    if _project_settings(Path(turn.home)) != turn.project_settings:
        edited.append("project.yaml")
    if edited:
        message += (
            f"\nmini-ork: the check's settings were edited ({', '.join(edited)}). Review them for the next session."
        )
    return {"systemMessage": message.strip()} if message else {}
