"""What the agent kinds share: finding the program, one call in the sandbox, and the meaning of a failure.

A CLI has the network and a login, so nothing that a model wrote may run beside it. It gets a configuration folder that
is deleted after the call, and no shell: the engine runs every command in a sandbox of its own.
"""

import os
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import context
from mini_ork.dispatch.agents.logins import Login
from mini_ork.dispatch.agents.sessions import keep_session, restore_session
from mini_ork.dispatch.agents.stream import Stream
from mini_ork.dispatch.agents.tools import RUN, SERVER, ToolAccess, Toolbox, access_for, serve_tools
from mini_ork.dispatch.backends.http import status_failure
from mini_ork.dispatch.lanes import SettingError
from mini_ork.dispatch.providers import AGENT_PROGRAMS, DispatchRequest, DispatchResult, Failure, ProviderSpec, lane_key
from mini_ork.dispatch.tools.run_files import RunFiles
from mini_ork.process.command import Command, Finished, base_environment, without_relative_paths
from mini_ork.secrets.redaction import Redactor

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CODEX_CERTIFICATES = "CODEX_CA_CERTIFICATE"
_NO_KEY = "no-key"  # For a server that asks for none, since a CLI will not call without one.
_USED_UP = re.compile(r"usage limit|hit your .{0,20}limit|quota|credit balance", re.IGNORECASE)
_GO_ON = "Go on with the task from where you were, and end with the reply that it asks for."
_BEGUN = "Some of the work may be done already: look at the files as they are now."
# How a CLI ends when its session is missing, damaged, or no longer accepted by the server.
_UNUSABLE_SESSION = (Failure.ERROR, Failure.CUT_OFF, Failure.BAD_REQUEST, Failure.OVERFLOW)
_WORDS = {
    Failure.AUTH: r"not logged in|/login|log ?in again|sign in again|unauthorized|api key|ProviderAuthError",
    Failure.RATE_LIMIT: r"rate.?limit|too many requests",
    Failure.SERVER: r"overloaded|high demand|at capacity",
    Failure.CONNECTION: r"connect|error sending request",
}


class Job(NamedTuple):
    """One call to an agent CLI."""

    request: DispatchRequest
    spec: ProviderSpec
    access: ToolAccess
    tool_url: str  # Of the engine's tools; empty when the node gets none.
    folder: Path  # For the CLI's configuration and state. It lasts as long as the call.
    cleanup: ExitStack
    uses_login: bool
    session: str = ""  # The one to resume.

    def link_login(self, login: Login, folder: Path) -> tuple[Path, ...]:
        """Puts a link to the shared login in `folder`, if the lane uses it. Returns what the sandbox must grant."""
        if not (self.uses_login and login.load()):
            return ()
        store = self.cleanup.enter_context(login.shared())
        (folder / login.name).unlink(missing_ok=True)
        (folder / login.name).symlink_to(store / login.name)
        return (store,)


class CliInvocation(NamedTuple):
    arguments: list[str]
    env: dict[str, str]
    folders: Mapping[str, Path]  # The variables that lead it to `Job.folder`.
    login: tuple[Path, ...] = ()  # Where it reads its login, and saves a refreshed one.


class Agent(NamedTuple):
    """How to start one vendor's CLI and read its output."""

    kind: str
    package: str
    login: str  # The command that logs a user in.
    key_variable: str
    addresses: tuple[str, ...]  # The vendor's own, which alone may be sent the saved login.
    instructions: tuple[str, ...]  # The repository's files that it follows: the first that exists.
    invoke: Callable[[Job], CliInvocation]
    stream: Callable[[DispatchRequest, ProviderSpec, Path], Stream]
    session_files: str  # A glob for the files in `Job.folder` that it needs to resume a session.
    drop_login: Callable[[Path], None] = lambda _: None  # Clears those files of any login, before they are kept.
    # Whether it works in the workspace with file tools of its own. They must follow no link out of it, since a link
    # could lead to the login. Any other CLI starts in an empty folder and uses the engine's.
    own_file_tools: bool = False
    needs_shell: bool = False

    def lane(self, name: str, cfg: Mapping[str, Any], home: Path) -> ProviderSpec:
        subscription = cfg.get("billing", "api" if "api_key_env" in cfg else "subscription") == "subscription"
        if subscription and "api_key_env" in cfg:
            fix = "drop api_key_env to work on your login, or drop billing to pay with the key"
            raise SettingError("billing", "calls made with a key are billed, so this lane is no subscription", fix)
        options = {"program": self._find(cfg, home)}
        spec = ProviderSpec(name, transport=self._call, base_url=cfg.get("base_url", ""), options=options)
        return spec._replace(subscription=subscription, home=home)

    def _find(self, cfg: Mapping[str, Any], home: Path) -> str:
        program = cfg.get("command", AGENT_PROGRAMS[self.kind])
        place = home.parent / Path(program).expanduser() if "/" in program else program
        if found := shutil.which(place, path=context.getenv("PATH")):
            return str(Path(found).absolute())
        fix = f"install it with `npm install -g {self.package}`, or give its path, with no arguments, as `command`"
        raise SettingError("command" if "command" in cfg else "kind", f'there is no program "{program}"', fix)

    def _uses_login(self, spec: ProviderSpec) -> bool:
        return not spec.api_key_env and spec.base_url.rstrip("/").removesuffix("/v1") in ("", *self.addresses)

    def _call(self, request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
        assert spec.home
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mo-agent-"))).resolve()
            stream = self.stream(request, spec, folder)
            watched = request._replace(report=stream.report)
            toolbox = Toolbox(watched, spec.home, files=not self.own_file_tools, any_command=self.needs_shell)
            url, token = cleanup.enter_context(serve_tools(toolbox))
            job = Job(request, spec, access_for(request), url, folder, cleanup, self._uses_login(spec))
            result = self._converse(job, stream, token, self._prompt(request, toolbox))
            if request.session and not result.failure:
                with suppress(OSError, sqlite3.Error):  # The next round can do without it.
                    self.drop_login(folder)
                    keep_session(request.session, stream.session, folder, self.session_files, Redactor(spec.home))
        result = result._replace(usage=stream.usage, cost_usd=stream.cost_usd, model=stream.model)
        if result.failure is Failure.AUTH:  # Progress lines keep only the start.
            return result._replace(error=f"{self._login_advice(spec)}, then resume: {result.error}")
        return result

    def _converse(self, job: Job, stream: Stream, token: dict[str, str], prompt: str) -> DispatchResult:
        """Run the CLI until it has answered the prompt and every note. For a note it is stopped, then resumed."""
        request, kept = job.request, job.request.session
        ends_at = time.monotonic() + request.timeout
        session = restore_session(kept, job.folder) if kept else ""
        lead = kept.follow_up if kept and session else prompt
        told = 0
        while True:
            notes = request.notes()
            text = "\n\n".join(filter(None, [lead, *notes[told:], "" if lead else _GO_ON]))
            told = len(notes)
            command = self._command(job._replace(session=session), token, text)
            stream.start(session)
            finished = _launch(request, command._replace(timeout=ends_at - time.monotonic()), stream, told)
            in_time = time.monotonic() < ends_at
            result = self._result(stream, finished, request.timeout)
            if in_time and (finished.timed_out or (not result.failure and request.notes()[told:])):
                session, lead = stream.session, ""
            elif session and result.failure in _UNUSABLE_SESSION and not stream.has_worked:
                for file in job.folder.glob(self.session_files):
                    file.unlink()
                session, lead, told = "", f"{prompt}\n\n{_BEGUN}", 0
            else:
                return result

    def _login_advice(self, spec: ProviderSpec) -> str:
        if spec.api_key_env:
            return f"check the key in {spec.api_key_env}"
        if self._uses_login(spec):
            return f"log in with `{self.login}`"
        return "name the server's key with api_key_env (a saved login is never sent to this base_url)"

    def _command(self, job: Job, token: dict[str, str], prompt: str) -> Command:
        request, call = job.request, self.invoke(job)
        readable = [*_installation(job.spec), *_certificates()]
        writable = [job.folder, *call.login]
        if self.own_file_tools:
            cwd = request.workspace
            readable += [request.workspace, *RunFiles(request).readable(), *request.readable]
            writable += [request.workspace] if job.access.edits else []
        else:
            # A session names its folder, so that must be the same in every round.
            cwd = (request.session.folder.parent if request.session else job.folder) / "empty"
            cwd.mkdir(parents=True, exist_ok=True)
        env = {**self._environment(job), "PWD": str(cwd), **token, **call.env}
        # The sandbox clears the variables that name folders in the home, so these are set inside it.
        folders = (f"{name}={folder}" for name, folder in call.folders.items())
        argv = ["env", *folders, job.spec.options["program"], *call.arguments]
        return Command(
            argv,
            cwd,
            env,
            request.timeout,
            stdin=prompt,
            cancel=request.cancel,
            readable=tuple(readable),
            writable=tuple(writable),
            network=True,
        )

    def _environment(self, job: Job) -> dict[str, str]:
        """Not the node's variables: those of a recipe or a project could hold another key, or reconfigure the CLI."""
        env = without_relative_paths(base_environment((*_PROXIES, *map(str.lower, _PROXIES), _CODEX_CERTIFICATES)))
        direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
        key = {} if job.uses_login else {self.key_variable: lane_key(job.spec) or _NO_KEY}
        # Git runs programs that a repository's configuration names, so the CLI's git finds no repository.
        return {**env, "NO_PROXY": direct, "no_proxy": direct, "GIT_DIR": os.devnull, **key}

    def _prompt(self, request: DispatchRequest, toolbox: Toolbox) -> str:
        notes = []
        for name in self.instructions:
            if text := request.instructions(name):
                notes.append(f"The repository's instructions, from {name}:\n\n{text}")
                break
        if toolbox.tools and not self.own_file_tools:
            notes.append(
                f"The project is at {request.workspace}. Only the tools of the `{SERVER}` MCP server reach it: "
                f"{', '.join(tool.name for tool in toolbox.tools)}. Built-in tools that change files are refused."
            )
        if commands := ", ".join(f"`{line}`" for line in toolbox.commands):
            notes.append(f"To run {commands}, use the `{RUN}` tool of the `{SERVER}` MCP server.")
        if not request.edits and access_for(request).runs:
            notes.append("Whatever a command changes in the project is discarded when it ends.")
        if request.outputs:
            notes.append("You cannot write in the run directory. Put what belongs there in your final reply.")
        return "\n\n".join([request.prompt, *notes])

    def _result(self, stream: Stream, finished: Finished, timeout: float) -> DispatchResult:
        program, result = AGENT_PROGRAMS[self.kind], stream.ending
        if finished.timed_out:
            return result._replace(failure=Failure.TIMEOUT, error=f"{program} did not finish in {timeout:g} s")
        if result.failure is Failure.CUT_OFF:
            said = (finished.stderr or finished.stdout).strip()
            error = f"{program} exited {finished.code} without a reply: {said}".rstrip(": ")
            return failed(result, error) if finished.code else result._replace(error=error)
        if not result.failure and not result.text.strip():
            return result._replace(failure=Failure.EMPTY, error=f"{program} gave an empty reply")
        return result


def _launch(request: DispatchRequest, command: Command, stream: Stream, told: int) -> Finished:
    """Run the CLI once. When there are more notes than it was `told`, it is ended as by a time-out."""

    def may_go_on() -> bool:
        stream.poll()
        return not (stream.can_stop and request.notes()[told:])

    try:
        return request.launch(command._replace(on_stdout=stream.feed, alive=may_go_on))
    finally:
        stream.feed(b"\n")
        stream.poll()


def failed(result: DispatchResult, message: str, status: int | None = None) -> DispatchResult:
    """The result as a failure, of the kind that the CLI's message or HTTP status shows."""
    if _USED_UP.search(message):  # It lasts hours, so another attempt is no use and the next lane is.
        fix = "Fix: resume the run when the allowance is back, or give the lane a fallback in agents.yaml."
        return result._replace(text="", failure=Failure.REFUSED, error=f"{message} {fix}")
    return result._replace(text="", failure=_failure(message, status), error=message)


def _installation(spec: ProviderSpec) -> list[Path]:
    """What the program needs to start. npm keeps the binary in a package beside its launcher's."""
    program = Path(spec.options["program"])
    real = program.resolve()
    folder = next((folder for folder in reversed(real.parents) if folder.name == "node_modules"), real.parent)
    private = (Path.home(), spec.home, Path(tempfile.gettempdir()))
    return [program] if any(path and path.resolve().is_relative_to(folder) for path in private) else [program, folder]


def _certificates() -> list[Path]:
    file = context.getenv(_CODEX_CERTIFICATES)
    return [Path(file)] if file else []


def _failure(message: str, status: int | None) -> Failure:
    if status and status >= 400:
        return status_failure(status)
    return next((kind for kind, words in _WORDS.items() if re.search(words, message, re.IGNORECASE)), Failure.ERROR)
