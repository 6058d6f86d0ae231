"""The `scripted` kind: replies and edits from a file. It keeps no state, so a resumed run gets the same answers."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mini_ork.config.schema import load_checked
from mini_ork.dispatch.lanes import SettingError
from mini_ork.dispatch.providers import (
    DispatchRequest,
    DispatchResult,
    Failure,
    Price,
    ProviderSpec,
    register_provider_kind,
)
from mini_ork.dispatch.tools.workspace_files import write_files
from mini_ork.process.command import Deadline


def build(name: str, cfg: Mapping[str, Any], *, home: Path, **_: Any) -> ProviderSpec:
    script = home / "config" / Path(cfg["script"]).expanduser()
    if not script.is_file():
        raise SettingError("script", f"there is no file {script}", f"give a path relative to {home / 'config'}")
    replies = load_checked(script, "script").data["replies"]
    return ProviderSpec(
        name, transport=_answer, price=Price(), reports_cost=True, options={"script": script, "replies": replies}
    )


def _answer(request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    turn = _turn(request, spec.options["replies"])
    if turn is None:
        error = f'{spec.options["script"]} has no replies for "{request.node}", "{request.node_type}" or "*"'
        return DispatchResult(failure=Failure.ERROR, error=error)
    seconds = turn.get("seconds", 0)
    Deadline(min(seconds, request.timeout), request.cancel).sleep()
    if seconds > request.timeout:
        return DispatchResult(failure=Failure.TIMEOUT, error=f"no reply in {request.timeout:g} s")
    if request.edits:
        files = turn.get("files", {})
        write_files(request.workspace, {path: None if text is False else text.encode() for path, text in files.items()})
    return _result(turn)


def _turn(request: DispatchRequest, replies: Mapping[str, Any]) -> Mapping[str, Any] | None:
    parts = (f"{request.node}[{part}]" for part in (request.env.get("MINI_ORK_ITEM"), request.item) if part)
    turns = next((replies[key] for key in (*parts, request.node, request.node_type, "*") if key in replies), None)
    turn = turns[min(request.round, len(turns)) - 1] if isinstance(turns, list) else turns
    return {"reply": turn} if isinstance(turn, str) else turn


def _result(turn: Mapping[str, Any]) -> DispatchResult:
    reply = turn.get("reply", "")
    result = DispatchResult(reply if isinstance(reply, str) else json.dumps(reply), cost_usd=turn.get("cost_usd"))
    if "error" in turn:
        return result._replace(failure=Failure(turn["error"]), error=f"scripted failure: {turn['error']}")
    return result


register_provider_kind("scripted", build)
