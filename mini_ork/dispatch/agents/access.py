"""What a node lets its agent do, before any CLI's way of saying so."""

from pathlib import Path
from typing import NamedTuple

from mini_ork.dispatch.calls import DispatchRequest

READING = ("Read", "Grep", "Glob")
EDITING = ("Edit", "Write")
WEB = ("WebFetch", "WebSearch")


class Access(NamedTuple):
    tools: tuple[str, ...]  # Never a shell: the engine runs the commands.
    commands: tuple[str, ...]
    hidden: tuple[Path, ...]

    @property
    def edits(self) -> bool:
        return any(tool in EDITING for tool in self.tools)


def access_for(request: DispatchRequest, home: Path | None) -> Access:
    """A node's `tools` narrow what its type allows. The web is there only for a node that names it."""
    usual = (*READING, *EDITING, "Bash") if request.edits else READING
    named = {tool.lower() for tool in (usual if request.tools is None else request.tools)}
    tools = [tool for tool in (*usual, *WEB) if tool.lower() in named]
    hidden = _beside(home.resolve(), (request.workspace.resolve(), request.run_dir.resolve())) if home else ()
    return Access(tuple(tool for tool in tools if tool != "Bash"), request.commands if "Bash" in tools else (), hidden)


def _beside(home: Path, needed: tuple[Path, ...]) -> tuple[Path, ...]:
    """The home's entries, less those that hold what the node needs: in a CLI's rules a denial beats a grant."""
    return tuple(entry for entry in sorted(home.glob("*")) if not any(path.is_relative_to(entry) for path in needed))
