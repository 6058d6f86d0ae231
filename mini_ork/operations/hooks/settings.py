"""Installing the hook in an agent CLI's project settings, and removing it."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.atomic import write_atomically
from mini_ork.config import json_edits
from mini_ork.errors import MiniOrkError
from mini_ork.vcs.repository import find_repository

PROMPT, STOP, CONFIG_CHANGE = "UserPromptSubmit", "Stop", "ConfigChange"
STOP_SECONDS = 3600
_BOM = "\ufeff"


class Agent(NamedTuple):
    files: tuple[str, ...]  # The project's files that can turn hooks off. The hook goes in the first.
    events: tuple[str, ...]
    next_step: str


AGENTS = {
    "claude": Agent(
        (".claude/settings.json", ".claude/settings.local.json"),
        (PROMPT, STOP, CONFIG_CHANGE),
        "Start Claude Code in the repository's root.",
    ),
    "codex": Agent(
        (".codex/hooks.json", ".codex/config.toml"),
        (PROMPT, STOP),
        "Codex runs it once you trust it: start Codex, trust the project, and approve both entries in /hooks.",
    ),
}


class Edited(NamedTuple):
    file: Path
    changed: bool


def install(agent: str, folder: Path) -> Edited:
    """Add the entries that the settings of the repository around `folder` lack."""
    file = _settings_file(agent, folder)
    if not shutil.which("mini-ork"):
        fix = "put it there, as `uv tool install` and `pipx install` do, or activate its environment"
        raise MiniOrkError("mini-ork is not on PATH, where the agent will look for it", fix)
    text = before = _read(file)
    if agent == "codex" and text.startswith(_BOM):
        raise MiniOrkError(f"{file} starts with a byte order mark, which Codex rejects", "save it as plain UTF-8")
    installed = {path[1] for path in _entries(_parse(text, file), agent)}
    for event in (event for event in AGENTS[agent].events if event not in installed):
        if "hooks" not in _parse(text, file):
            text = json_edits.append(text, [], {}, "hooks")
        if event in _parse(text, file)["hooks"]:
            text = json_edits.append(text, ["hooks", event], _group(agent, event))
        else:
            text = json_edits.append(text, ["hooks"], [_group(agent, event)], event)
    if text != before:
        file.resolve().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file.resolve(), text.encode())
    return Edited(file, text != before)


def uninstall(agent: str, folder: Path) -> Edited:
    """Remove the hook's entries, and the file too if it held nothing else."""
    file = _settings_file(agent, folder)
    text = _read(file)
    entries = list(_entries(_parse(text, file), agent))
    for path in reversed(entries):
        text = json_edits.remove(text, path)
    if entries and not _parse(text, file) and not file.is_symlink():
        file.unlink()
    elif entries:
        write_atomically(file.resolve(), text.encode())
    return Edited(file, bool(entries))


def hook_settings(agent: str, root: Path) -> dict[str, str]:
    """What decides whether and how the hook runs, by file, to compare with what the files hold later."""
    found = {}
    for name in AGENTS[agent].files:
        try:
            settings = _parse(_read(root / name), root / name)
            found[name] = json.dumps([settings.get(key) for key in ("hooks", "disableAllHooks", "env")], sort_keys=True)
        except MiniOrkError:
            found[name] = repr((root / name).read_bytes())
    return found


def _settings_file(agent: str, folder: Path) -> Path:
    if agent not in AGENTS:
        fix = "have it run `mini-ork verify`, through a line in AGENTS.md, and check its pull requests in CI"
        raise MiniOrkError(f"{agent} has no hook that can keep it from ending a turn", fix)
    return find_repository(folder).root / AGENTS[agent].files[0]


def _group(agent: str, event: str) -> dict[str, Any]:
    # Both CLIs take exit code 2 as a refusal, so a usage error would block every prompt.
    handler: dict[str, Any] = {"type": "command", "command": f"mini-ork hooks run {agent} || exit 1"}
    if event == STOP:
        handler |= {"timeout": STOP_SECONDS, "statusMessage": "mini-ork is verifying the change"}
    return {"hooks": [handler]}


def _entries(settings: dict[str, Any], agent: str) -> Iterator[list[json_edits.Key]]:
    """The path of each of our handlers, or of its whole group if it is alone there."""
    for event in AGENTS[agent].events:
        for number, group in enumerate(settings.get("hooks", {}).get(event, [])):
            for at, handler in enumerate(group["hooks"]):
                if f"mini-ork hooks run {agent}" in str(handler.get("command")):
                    yield ["hooks", event, number, "hooks", at] if len(group["hooks"]) > 1 else ["hooks", event, number]


def _read(file: Path) -> str:
    """The text with its own line ends and byte order mark. An absent or blank file reads as an empty object."""
    try:
        text = file.read_bytes().decode() if file.exists() else ""
    except UnicodeDecodeError:
        raise MiniOrkError(f"{file} is not UTF-8 text", "save it as UTF-8") from None
    return text if text.removeprefix(_BOM).strip() else "{}\n"


def _parse(text: str, file: Path) -> dict[str, Any]:
    try:
        settings: dict[str, Any] = json.loads(text.removeprefix(_BOM))
    except json.JSONDecodeError as error:
        is_comment = error.doc.startswith(("//", "/*", "#"), error.pos)
        cause = "a comment is not allowed in JSON" if is_comment else f"this is not JSON: {error.msg}"
        fix = "the agent reads strict JSON, with no comments or trailing commas; correct the file, which is unchanged"
        raise MiniOrkError(f"{file}:{error.lineno}:{error.colno}: {cause}", fix) from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(
        _are_groups(hooks.get(each, [])) for each in (PROMPT, STOP, CONFIG_CHANGE)
    ):
        shape = '{"hooks": {"Stop": [{"hooks": [{...}]}]}}'
        raise MiniOrkError(f"{file} does not have the shape of hook settings", f"write it as {shape}")
    return settings


def _are_groups(groups: Any) -> bool:
    return _are_objects(groups) and all(_are_objects(group.get("hooks")) for group in groups)


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)
