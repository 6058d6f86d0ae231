"""The MCP tools. Each answers in a few lines of plain text, since an agent pays for every token.

The SDK points the process's standard output at standard error while it serves, so only the protocol is on the wire.
"""

import inspect
import json
import threading
import time
from collections.abc import Callable, Collection
from functools import partial, wraps
from typing import Annotated, Any

import anyio
import anyio.to_thread
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from mini_ork import __version__
from mini_ork.config.findings import render_text, unsilenced
from mini_ork.context import RunContext, current_folder, git_root
from mini_ork.errors import MiniOrkError
from mini_ork.mcp_server.policy import Policy
from mini_ork.operations import background, catalog
from mini_ork.operations.compile import select
from mini_ork.operations.inspecting.changes import changed_files, run_patch
from mini_ork.operations.inspecting.runs import RunDetail, run_detail
from mini_ork.operations.steer import steer
from mini_ork.operations.verify import verify
from mini_ork.runtime import Options, RunResult
from mini_ork.state.db import open_to_read
from mini_ork.state.runs import run_by_id
from mini_ork.verify.report import clip
from mini_ork.wording import counted, dollars, first_few
from mini_ork.workflow.outcome import RunStatus, Verdict

INSTRUCTIONS = (
    "Call verify before you say that a change is done: only PROVEN means that tests showed it. "
    "Approving, publishing and raising a cap are the user's. `mini-ork skill` prints how to write a recipe."
)
LONGEST_WAIT = 50  # Seconds. Some clients give up on a call after 60.
PAGE = 12_000  # Characters of a patch.
DETAIL = 2_000  # Characters of a failure's output.
SHOWN = 20  # Findings, files or nodes.
_LINE = 120  # Characters.
_POLL_SECONDS = 0.1


class Tools:
    """The public methods are the tools, and their docstrings are what the agent reads."""

    def __init__(self, allowed: Collection[str]) -> None:
        self._project = current_folder()
        context = RunContext.from_env()
        if not context.home.is_dir():  # A new home goes where `verify` puts it.
            context = RunContext.from_env(cwd=git_root(self._project))
        self._home, self._db = context.home, context.db
        self._policy = Policy(self._home, allowed)

    async def verify(self, base: str | None = None) -> str:
        """Judge the working tree by the project's tests, with no model. PROVEN: a test went from red to green and
        nothing broke. base: the revision it started from, by default the default branch."""
        stop = threading.Event()
        try:
            return await anyio.to_thread.run_sync(partial(self._verify, base, stop), abandon_on_cancel=True)
        finally:
            stop.set()  # A cancelled call ends its tests.

    def validate(self, path: str | None = None) -> str:
        """Check a recipe, by name or path, without running it. By default, all the project's."""
        targets = select([path] if path else [], self._home)
        findings = unsilenced(dict.fromkeys(targets.check()))
        total = f"{counted(len(targets.recipes), 'recipe')}, {counted(len(findings), 'finding')}"
        return _lines(total, render_text(findings[:SHOWN]))

    def list_recipes(self) -> str:
        """List the recipes and their parameters. A parameter with no default is required."""
        lines = []
        for recipe in catalog.list_recipes(self._home):
            if not recipe.shadowed:
                lines.append(f"{recipe.name}: {clip(' '.join((recipe.problem or recipe.description).split()), 300)}")
                lines += [f"  {name}: {_json(schema)}" for name, schema in recipe.parameters.items()]
        return _lines(*lines)

    def start_run(self, recipe: str, message: str = "", parameters: dict[str, Any] | None = None) -> str:
        """Start a recipe, by name, on the task in message. It works in its own worktree, may spend money, and goes
        on after this call. Follow it with status."""
        self._policy.check_settings()
        self._policy.check_message(message)
        folder, run_id = self._policy.recipe_named(recipe), background.new_run_id()
        process = background.spawn_run(self._home, self._project, folder, message, run_id, parameters=parameters)
        threading.Thread(target=process.wait, daemon=True).start()  # So that it leaves no zombie.
        give_up = time.monotonic() + LONGEST_WAIT
        while self._is_starting(run_id) and time.monotonic() < give_up:
            time.sleep(_POLL_SECONDS)
        if not (self._is_starting(run_id) or self._is_recorded(run_id)):
            log = background.log_file(self._home, run_id)
            raise MiniOrkError(background.refusal(self._home, run_id) or f"the run did not start; see {log}")
        return f"started {run_id}"

    async def status(self, run: str = "last", wait_seconds: Annotated[int, Field(ge=0, le=LONGEST_WAIT)] = 0) -> str:
        """A run's state, verdict, cost and reason for stopping. wait_seconds: first wait this long for it to stop."""
        give_up = time.monotonic() + wait_seconds
        while True:
            run, is_active, text = await anyio.to_thread.run_sync(self._status, run)
            if not is_active or time.monotonic() >= give_up:
                return text
            await anyio.sleep(5 * _POLL_SECONDS)

    def diff(self, run: str = "last", offset: Annotated[int, Field(ge=0)] = 0) -> str:
        """A run's change as a patch, accepted or not. A long one comes in pages."""
        with open_to_read(self._db) as store:
            patch = run_patch(store, self._home, run)
        text, end = patch.decode(errors="replace"), offset + PAGE
        if len(text) <= end:
            return text[offset:] or ("no more" if text else "no change")
        files = "" if offset else f"; files: {first_few([each.path for each in changed_files(patch)], SHOWN)}"
        return f"{text[offset:end]}\n[{len(text) - end} more characters from offset={end}{files}]"

    def steer(self, run: str, note: str) -> str:
        """Give a note to the agents of a run that has not ended."""
        with open_to_read(self._db) as store:
            steered = steer(store, self._home, run, note)
        return "noted" if steered.running else "noted; it is read when the user resumes the run"

    def _verify(self, base: str | None, stop: threading.Event) -> str:
        options = Options(cwd=self._project, home=self._home, db=self._db, stop=stop)
        self._policy.check_settings()
        if base:
            self._policy.check_base(base, options)
        return _verdict_text(verify(base or None, options=options))

    def _status(self, run: str) -> tuple[str, bool, str]:
        """The run's id, whether it is still at work, and the answer."""
        if self._is_starting(run):
            return run, True, f"{run} is waiting to start"
        with open_to_read(self._db) as store:
            detail = run_detail(store, self._home, run)
        return detail.run.run_id, detail.run.status == RunStatus.RUNNING, _status_text(detail)

    def _is_starting(self, run: str) -> bool:
        return background.is_run_id(run) and background.is_live(self._home, run) and not self._is_recorded(run)

    def _is_recorded(self, run_id: str) -> bool:
        with open_to_read(self._db) as store:
            return run_by_id(store, run_id) is not None


def serve(allowed: Collection[str]) -> None:
    tools = Tools(allowed)
    server = MCPServer("mini-ork", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING")
    reading: list[Callable[..., Any]] = [tools.validate, tools.list_recipes, tools.status, tools.diff]
    acting: list[Callable[..., Any]] = [tools.verify, tools.start_run, tools.steer]
    for tool in (*acting, *reading):
        server.add_tool(
            _with_errors_shown(tool),
            description=" ".join((tool.__doc__ or "").split()),
            annotations=ToolAnnotations(read_only_hint=tool in reading, destructive_hint=False),
            structured_output=False,  # Or each answer would be sent twice.
        )
    server.run()


def _with_errors_shown(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK passes on the text of a ToolError only."""

    @wraps(tool)
    async def call(**arguments: Any) -> Any:
        try:
            if inspect.iscoroutinefunction(tool):
                return await tool(**arguments)
            return await anyio.to_thread.run_sync(partial(tool, **arguments))
        except MiniOrkError as error:
            raise ToolError(clip(error.describe(), DETAIL)) from error
        except OSError as error:
            raise ToolError(str(error)) from error

    return call


def _verdict_text(result: RunResult) -> str:
    """The first finding whole, and the others in a line each."""
    findings = [f"{each['file']}:{each['line'] or 1}: {each['message']}" for each in result.places]
    detail, *others = findings or [result.cause["detail"] if result.cause else ""]
    return _lines(
        f"{result.verdict or result.status}: {result.summary}",
        "" if detail == result.summary else clip(detail, DETAIL),
        *(each.partition("\n")[0][:_LINE] for each in others[:SHOWN]),
        f"and {len(others) - SHOWN} more" if len(others) > SHOWN else "",
        *(f"note: {note}" for note in result.notes),
        _questions(result.inbox),
        f"evidence: {result.run_dir}" if result.run_dir and result.verdict != Verdict.PROVEN else "",
    )


def _status_text(detail: RunDetail) -> str:
    run, cause = detail.run, detail.cause
    nodes = [f"{node.name} {node.state}" for node in detail.nodes if node.rounds]
    return _lines(
        " ".join(filter(None, (run.run_id, run.recipe, run.status, run.verdict, dollars(run.cost_usd)))),
        f"nodes: {', '.join(nodes[-SHOWN:])}" if nodes and run.verdict != Verdict.PROVEN else "",
        f"{cause['source']}: {clip(cause['detail'] or cause['reason'], DETAIL)}" if cause else "",
        _questions(detail.inbox),
        f"branch: {run.branch}" if run.branch else "",
        f"artifact: {detail.artifact}" if detail.artifact and not run.branch else "",
    )


def _questions(numbers: Collection[int]) -> str:
    return _lines(*(f"waits for the user: `mini-ork inbox show {number}`" for number in numbers))


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
