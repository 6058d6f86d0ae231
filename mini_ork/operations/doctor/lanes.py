"""Each lane: its settings, key, program and price, then one tiny call."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from mini_ork.config.schema import load_checked
from mini_ork.dispatch.calls import DispatchRequest, DispatchResult, Failure, ProviderSpec
from mini_ork.dispatch.lanes import Lanes, load_lanes
from mini_ork.dispatch.providers import dispatch
from mini_ork.errors import MiniOrkError
from mini_ork.operations.doctor.diagnosis import Diagnosis, Status, failure
from mini_ork.process.command import Launcher, base_environment
from mini_ork.secrets.vault import provider_entries
from mini_ork.wording import dollars

_PROMPT = "Reply with the one word OK."
_SECONDS = 90.0
_FIXES = {
    Failure.CONNECTION: "start the server, or correct base_url in providers.yaml",
    Failure.RATE_LIMIT: "wait, or check the account's credit and limits",
    Failure.SERVER: "the provider has trouble: try again, or give the lane a fallback in agents.yaml",
    Failure.TIMEOUT: "check that the model is loaded and answers",
}


def check_lanes(home: Path, launch: Launcher | None) -> Iterator[Diagnosis]:
    """Without a launcher, no lane is called."""
    if not (names := list(provider_entries(home))):
        yield Diagnosis("lanes", Status.FAILED, "there is no lane", f"add one to {home / 'config/providers.yaml'}")
        return
    lanes = load_lanes(home)
    found = [_check(lanes, name, launch) for name in names]
    yield from found
    yield from (fault for fault in _routes(home, lanes) if all(fault.detail != each.detail for each in found))


def _routes(home: Path, lanes: Lanes) -> Iterator[Diagnosis]:
    file = home / "config" / "agents.yaml"
    agents = load_checked(file, "agents").data if file.exists() else {}
    names = [name for name in agents.get("lanes", {}) if not name.startswith("x-")]
    names += filter(None, (agents.get(key) for key in ("default_lane", "frontier_lane", "cheap_lane")))
    if not names:
        yield Diagnosis("agents", Status.NOTE, "no lane is chosen, so runs need --lane", f"set default_lane in {file}")
    for name in dict.fromkeys(names):
        try:
            lanes.chain(name) if name == agents.get("default_lane") else lanes.named(name)
        except MiniOrkError as error:
            yield failure("agents", error)


def _check(lanes: Lanes, name: str, launch: Launcher | None) -> Diagnosis:
    title = f"lane {name}"
    try:
        spec = lanes.named(name)[0]
    except MiniOrkError as error:
        return failure(title, error)
    what = " ".join(filter(None, [spec.kind, spec.model]))
    if spec.price is None and not (spec.subscription or spec.reports_cost):
        fix = "give it `price: {input: USD, output: USD}`, for a million tokens, in providers.yaml"
        return Diagnosis(title, Status.FAILED, f"{what} has no known price, so a capped run refuses it", fix)
    if launch is None or spec.kind == "scripted":
        return Diagnosis(title, Status.OK, f"{what}, not called")
    started, result = time.monotonic(), _call(spec, launch)
    if result.failure:
        return Diagnosis(title, Status.FAILED, f"{result.failure}: {result.error}", _fix(result.failure, spec))
    cost = f" for {dollars(result.cost_usd)}" if result.cost_usd else ""
    return Diagnosis(title, Status.OK, f"{what} answered in {time.monotonic() - started:.1f} s{cost}")


def _call(spec: ProviderSpec, launch: Launcher) -> DispatchResult:
    with tempfile.TemporaryDirectory(prefix="mini-ork-doctor-") as name:
        folder = Path(name).resolve()
        request = DispatchRequest(_PROMPT, "doctor", "researcher", folder, folder, timeout=_SECONDS)
        return dispatch(request._replace(env=base_environment(), launch=launch), spec)


def _fix(cause: Failure, spec: ProviderSpec) -> str:
    if cause is not Failure.AUTH:
        return _FIXES.get(cause, "check the lane's model and other settings in providers.yaml")
    if spec.api_key_env:
        return f"export a valid {spec.api_key_env}, or unset it and run `mini-ork vault set {spec.api_key_env}`"
    return "log in with the agent's own CLI" if spec.subscription else "name its key with api_key_env in providers.yaml"
