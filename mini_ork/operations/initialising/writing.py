"""Write the configuration files that a home lacks."""

import os
from pathlib import Path
from typing import NamedTuple

from mini_ork.context import git_root
from mini_ork.dispatch.vault import provider_entries
from mini_ork.operations.initialising import pages
from mini_ork.operations.initialising.lanes import Lane, find_lanes
from mini_ork.operations.initialising.project import Survey, survey
from mini_ork.state.home import private_folder


class Initialised(NamedTuple):
    files: dict[Path, bool]  # Whether each was written, or was there already.
    names: list[str]  # The lanes that providers.yaml now has.
    added: list[Lane]
    left_out: list[Lane]  # Found, but providers.yaml was there already and lacks them.
    project: Survey | None  # None when project.yaml was there already.


def initialise(home: Path, root: Path, server: Lane | None) -> Initialised:
    providers, agents, project = (home / "config" / f"{name}.yaml" for name in ("providers", "agents", "project"))
    lanes = [*([server] if server else []), *find_lanes(home)]
    entries = provider_entries(home) if providers.exists() else {lane.name: lane.settings for lane in lanes}
    found = survey(root) if git_root(root) else Survey()
    private_folder(home, "runs")
    texts = (pages.providers_page(lanes), pages.agents_page(list(entries)), pages.project_page(found))
    files = {file: _create(file, text) for file, text in zip((providers, agents, project), texts, strict=True)}
    left_out = [lane for lane in lanes if not any(_reach(entry) == _reach(lane.settings) for entry in entries.values())]
    return Initialised(
        files, list(entries), lanes if files[providers] else [], left_out, found if files[project] else None
    )


def _reach(settings: dict[str, object]) -> tuple[object, object]:
    return settings.get("kind"), settings.get("base_url")


def _create(file: Path, text: str) -> bool:
    if os.path.lexists(file):
        return False
    file.parent.mkdir(exist_ok=True)
    with file.open("x", encoding="utf-8", errors="replace") as stream:
        stream.write(text)
    return True
