"""What the agent kinds share: finding the program, its environment, one call, and the meaning of a failure."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import context
from mini_ork.dispatch.agents.access import Access, access_for
from mini_ork.dispatch.agents.command_tool import SERVER, TOOL, serve_commands
from mini_ork.dispatch.agents.programs import PROGRAMS
from mini_ork.dispatch.calls import DispatchRequest, DispatchResult, Failure, ProviderSpec
from mini_ork.dispatch.keys import lane_key
from mini_ork.dispatch.lanes import SettingError
from mini_ork.dispatch.process import Command, Finished, base_environment, run_process
from mini_ork.dispatch.wire import status_failure

Event = dict[str, Any]
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_LOGIN = ("XDG_STATE_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")  # The last two lead to the keyring.
_USED_UP = re.compile(r"usage limit|hit your .{0,20}limit|quota|credit balance", re.IGNORECASE)
_WORDS = {
    Failure.AUTH: r"not logged in|/login|log ?in again|sign in again|unauthorized|api key|ProviderAuthError",
    Failure.RATE_LIMIT: r"rate.?limit|too many requests",
    Failure.SERVER: r"overloaded|high demand|at capacity",
    Failure.CONNECTION: r"connect|error sending request",
}


class Job(NamedTuple):
    request: DispatchRequest
    spec: ProviderSpec
    access: Access
    tool_url: str  # Of the project's commands; empty when the node may run none.


class Invocation(NamedTuple):
    arguments: list[str]
    env: dict[str, str]
    # Its own folders, by the variable that names each one's parent. A CLI with these runs in the engine's sandbox.
    state: Mapping[str, Path] | None = None


class Agent(NamedTuple):
    kind: str
    package: str
    login: str  # The command that logs a user in.
    key_variable: str
    variables: tuple[str, ...]  # That lead it to its folder and its certificates.
    login_tokens: tuple[str, ...]  # Variables that hold a login, which a lane with a key does not get.
    invoke: Callable[[Job], Invocation]
    read: Callable[[list[Event]], DispatchResult]  # CUT_OFF when the events stop short of an ending.

    def lane(self, name: str, cfg: Mapping[str, Any], home: Path) -> ProviderSpec:
        subscription = cfg.get("billing", "api" if "api_key_env" in cfg else "subscription") == "subscription"
        if subscription and "api_key_env" in cfg:
            fix = "drop api_key_env to work on your login, or drop billing to pay with the key"
            raise SettingError("billing", "calls made with a key are billed, so this lane is no subscription", fix)
        options = {"program": self._find(cfg, home)}
        spec = ProviderSpec(name, transport=self._call, base_url=cfg.get("base_url", ""), options=options)
        return spec._replace(subscription=subscription, home=home)

    def _find(self, cfg: Mapping[str, Any], home: Path) -> str:
        program = cfg.get("command", PROGRAMS[self.kind])
        place = home.parent / Path(program).expanduser() if "/" in program else program
        if found := shutil.which(place, path=context.getenv("PATH")):
            return str(Path(found).absolute())
        fix = f"install it with `npm install -g {self.package}`, or give its path, with no arguments, as `command`"
        raise SettingError("command" if "command" in cfg else "kind", f'there is no program "{program}"', fix)

    def _call(self, request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
        access = access_for(request, spec.home)
        with serve_commands(request, access.commands) as (url, token):
            finished = self._launch(Job(request, spec, access, url), token)
        result = self._result(finished, request.timeout)
        result = result if spec.reports_cost else result._replace(cost_usd=None)
        if result.failure is Failure.AUTH:
            fix = f"check the key in {spec.api_key_env}" if spec.api_key_env else f"log in with `{self.login}`"
            return result._replace(error=f"{fix}, then resume: {result.error}")  # Progress lines keep only the start.
        return result

    def _launch(self, job: Job, token: dict[str, str]) -> Finished:
        request, program, call = job.request, job.spec.options["program"], self.invoke(job)
        env = {**self._environment(job.spec), "PWD": str(request.workspace), **token, **call.env}
        argv = [program, *call.arguments]
        command = Command(argv, request.workspace, env, request.timeout, _prompt(job), request.cancel)
        if not call.state:
            # It runs git outside any sandbox, and git obeys a .git that the code under test could have replaced.
            return run_process(command._replace(env={**env, "GIT_DIR": os.devnull}))
        # The sandbox gives a command an empty home, so these variables are set inside it.
        argv = ["env", *(f"{name}={folder.parent}" for name, folder in call.state.items()), *argv]
        readable = (Path(program), installation(job.spec), request.run_dir, *request.readable)
        writable = (*call.state.values(), *([request.workspace] if job.access.edits else []))
        return request.launch(command._replace(argv=argv, readable=readable, writable=writable, network=True))

    def _environment(self, spec: ProviderSpec) -> dict[str, str]:
        """Not the node's variables: those of a recipe or a project could hold another key, or reconfigure the CLI."""
        login = () if spec.api_key_env else self.login_tokens
        env = base_environment((*_PROXIES, *map(str.lower, _PROXIES), *_LOGIN, *self.variables, *login))
        direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
        key = {self.key_variable: lane_key(spec)} if spec.api_key_env else {}
        return {**env, "NO_PROXY": direct, "no_proxy": direct, **key}

    def _result(self, finished: Finished, timeout: float) -> DispatchResult:
        program, result = PROGRAMS[self.kind], self.read(list(_events(finished.stdout)))
        if finished.timed_out:
            return result._replace(failure=Failure.TIMEOUT, error=f"{program} did not finish in {timeout:g} s")
        if result.failure is Failure.CUT_OFF:
            said = (finished.stderr or finished.stdout).strip()
            error = f"{program} exited {finished.code} without a reply: {said}".rstrip(": ")
            return failed(result, error) if finished.code else result._replace(error=error)
        if not result.failure and not result.text.strip():
            return result._replace(failure=Failure.EMPTY, error=f"{program} gave an empty reply")
        return result


def installation(spec: ProviderSpec) -> Path:
    """The folder that the program needs to start. npm keeps the binary in a package beside its launcher's."""
    program = Path(spec.options["program"]).resolve()
    return next((folder for folder in reversed(program.parents) if folder.name == "node_modules"), program.parent)


def failed(result: DispatchResult, message: str, status: int | None = None) -> DispatchResult:
    if _USED_UP.search(message):  # It lasts hours, so another attempt is no use and the next lane is.
        fix = "Fix: resume the run when the allowance is back, or give the lane a fallback in agents.yaml."
        return result._replace(text="", failure=Failure.REFUSED, error=f"{message} {fix}")
    return result._replace(text="", failure=_failure(message, status), error=message)


def _failure(message: str, status: int | None) -> Failure:
    if status and status >= 400:
        return status_failure(status)
    return next((kind for kind, words in _WORDS.items() if re.search(words, message, re.IGNORECASE)), Failure.ERROR)


def _prompt(job: Job) -> str:
    notes = []
    if commands := ", ".join(f"`{line}`" for line in job.access.commands):
        notes.append(f"To run {commands}, use the `{TOOL}` tool of the `{SERVER}` MCP server.")
    if job.request.outputs:
        notes.append("You cannot write in the run directory. Put what belongs there in your final reply.")
    return "\n\n".join([job.request.prompt, *notes])


def _events(stdout: str) -> Iterator[Event]:
    for line in stdout.split("\n"):
        with suppress(ValueError):
            if isinstance(event := json.loads(line), dict):
                yield event
