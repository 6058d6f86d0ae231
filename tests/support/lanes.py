"""Homes with lanes in them, and requests to send down those lanes."""

import json

from mini_ork.dispatch.lanes import load_lanes
from mini_ork.dispatch.providers import DispatchRequest
from mini_ork.process.command import base_environment


def configure(project, **files):
    """Writes config/NAME.yaml for each keyword, from text or data, and returns the home."""
    config = project / ".mini-ork" / "config"
    config.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (config / f"{name}.yaml").write_text(content if isinstance(content, str) else json.dumps(content))
    return config.parent


def lane(project, **entry):
    return load_lanes(configure(project, providers={"providers": {"main": entry}})).chain("main")[0]


def request_in(workspace, **fields):
    usual = DispatchRequest("the prompt", "fixer", "implementer", workspace, workspace, timeout=20)
    return usual._replace(env=base_environment(), **fields)
