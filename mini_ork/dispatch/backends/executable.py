"""The `executable` kind: a program of the user's that reads the prompt on stdin and prints the reply."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mini_ork.dispatch.lanes import SettingError
from mini_ork.dispatch.providers import (
    DispatchRequest,
    DispatchResult,
    Failure,
    Price,
    ProviderSpec,
    lane_key,
    register_provider_kind,
)
from mini_ork.process.command import Command, Finished, without_relative_paths

_INTERPRETERS = {".py": sys.executable, ".sh": "bash"}


def build(name: str, cfg: Mapping[str, Any], *, home: Path, **_: Any) -> ProviderSpec:
    script = _find(cfg["script"], home)
    return ProviderSpec(name, transport=_run, price=Price(), options={"script": script, "argv": _argv(script)})


def _find(script: str, home: Path) -> Path:
    places = [(folder / Path(script).expanduser()).absolute() for folder in (home / "config", home.parent)]
    if found := next((place for place in places if place.is_file()), None):
        return found
    fix = f"give the path of a file, with no arguments: absolute, or relative to {home / 'config'} or {home.parent}"
    raise SettingError("script", f'there is no file "{script}"', fix)


def _argv(script: Path) -> tuple[str, ...]:
    interpreter = _INTERPRETERS.get(script.suffix)
    with script.open("rb") as file:
        names_its_own = file.read(2) == b"#!"
    if os.access(script, os.X_OK) and (names_its_own or not interpreter):
        return (str(script),)
    if not interpreter:
        raise SettingError("script", f"{script} is not executable", f"chmod +x {script}")
    return (interpreter, str(script))


def _run(request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    script, workspace = spec.options["script"], request.workspace
    finished = request.launch(
        Command(
            spec.options["argv"],
            workspace,
            _environment(request, spec),
            request.timeout,
            stdin=request.prompt,
            cancel=request.cancel,
            readable=(script, *request.readable),
            writable=(request.run_dir, workspace) if request.edits else (request.run_dir,),
            network=True,
        )
    )
    return _result(finished, script.name, request.timeout)


def _environment(request: DispatchRequest, spec: ProviderSpec) -> dict[str, str]:
    node = {"MINI_ORK_NODE": request.node, "MINI_ORK_NODE_TYPE": request.node_type}
    key = {spec.api_key_env: lane_key(spec)} if spec.api_key_env else {}
    return {**without_relative_paths(request.env), **node, "MINI_ORK_ROUND": str(request.round), **key}


def _result(finished: Finished, name: str, timeout: float) -> DispatchResult:
    if finished.timed_out:
        return DispatchResult(finished.stdout, Failure.TIMEOUT, f"{name} did not finish in {timeout:g} s")
    if finished.code:
        said = (finished.stderr or finished.stdout).strip()
        return DispatchResult(finished.stdout, Failure.ERROR, f"{name} exited {finished.code}: {said}".rstrip(": "))
    return DispatchResult(finished.stdout)


register_provider_kind("executable", build)
