"""mini-ork from Python: `run`, `resume`, `verify`, `certify` and `publish`.

A call blocks until its work ends. It prints nothing and leaves the process's directory and environment alone, so
threads can work in several projects at once. `cwd` is the project, and relative paths start there. A verdict is a
result, never an exception; bad input raises MiniOrkError.
"""

import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, get_args

from mini_ork.config.findings import FindingsError
from mini_ork.config.kickoff import NO_KICKOFF, load_kickoff, parse_kickoff
from mini_ork.context import current_folder, git_root, in_folder
from mini_ork.errors import ExtensionError, GitError, MiniOrkError, Taken
from mini_ork.events import Event, Listener
from mini_ork.operations import certify as certifying
from mini_ork.operations import publish as publishing
from mini_ork.operations import verify as verifying
from mini_ork.operations.publish import Delivery, DeliveryStatus, Way
from mini_ork.operations.run import resume_run, run_recipe
from mini_ork.runtime.options import Options, context_for, project_folder
from mini_ork.runtime.reopen import Again
from mini_ork.runtime.result import RunResult
from mini_ork.vcs.trees import Conflict
from mini_ork.workflow.outcome import RunStatus, Verdict

__all__ = [
    "CommonOptions", "Conflict", "Delivery", "DeliveryStatus", "Event", "ExtensionError", "FindingsError", "GitError",
    "MiniOrkError", "RunResult", "RunStatus", "Taken", "Verdict", "Way", "certify", "publish", "resume", "run",
    "verify",
]  # fmt: skip

StrPath = str | os.PathLike[str]
Sandbox = Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"]


class CommonOptions(TypedDict, total=False):
    """The keywords that every function takes."""

    cwd: StrPath | None  # The project; the current folder by default.
    on_event: Listener | None  # Gets one event at a time, in the threads that do the work.
    stop: threading.Event | None  # Set it to interrupt the work, as Ctrl-C would.
    sandbox: Sandbox | None


def run(
    recipe: StrPath | None = None,
    *,
    message: str | None = None,
    kickoff: StrPath | None = None,
    parameters: Mapping[str, Any] | None = None,
    lane: str | None = None,
    budget: float | None = None,
    jobs: int | None = None,
    outdated_tests: Sequence[str] = (),
    dry_run: bool = False,
    **common: Unpack[CommonOptions],
) -> RunResult:
    """Run a recipe, by name or path, on a `message` or a `kickoff` file. With no recipe, the best match is run."""
    if message is not None and kickoff is not None:
        raise MiniOrkError("the task is given twice", "give one of message and kickoff")
    chosen = Options(jobs=jobs, lane=lane, budget=budget, outdated_tests=outdated_tests, dry_run=dry_run)
    with _call(common, chosen._replace(parameters=parameters or {})) as options:
        task = NO_KICKOFF if message is None else parse_kickoff(message, Path("message"))
        if kickoff is not None:
            task = load_kickoff(current_folder() / kickoff)
        return run_recipe(_name(recipe), task, options)


def resume(
    run: str, *, note: str | None = None, budget: float | None = None, **common: Unpack[CommonOptions]
) -> RunResult:
    """Go on with a run that stopped. A `note` gives the work one more round, with that advice."""
    with _call(common, Options(budget=budget)) as options:
        return resume_run(run, options, Again(note=note))


def verify(
    base: str | None = None,
    head: str | None = None,
    *,
    recipe: StrPath | None = None,
    parameters: Mapping[str, Any] | None = None,
    outdated_tests: Sequence[str] = (),
    **common: Unpack[CommonOptions],
) -> RunResult:
    """Judge `head`, or the working tree, since it left `base`, or the default branch. No model is called."""
    with _call(common, Options(parameters=parameters or {}, outdated_tests=outdated_tests)) as options:
        return verifying.verify(base, head, _name(recipe), options)


def certify(
    base: str | None = None,
    head: str | None = None,
    *,
    issue: str | None = None,
    test: str | None = None,
    lane: str | None = None,
    budget: float | None = None,
    outdated_tests: Sequence[str] = (),
    **common: Unpack[CommonOptions],
) -> RunResult:
    """Verify and challenge a change, and write a certificate. `issue` is the text that says what it is for."""
    with _call(common, Options(lane=lane, budget=budget, outdated_tests=outdated_tests)) as options:
        return certifying.certify(base, head, issue, test, options)


def publish(
    run: str,
    way: Way | Literal["branch", "merge", "push", "pr"] = Way.BRANCH,
    *,
    remote: str | None = None,
    **common: Unpack[CommonOptions],
) -> Delivery:
    """Deliver a PROVEN run. One that needs a person's approval comes back as `DeliveryStatus.WAITING`."""
    if way not in list(Way):
        raise MiniOrkError(f"{way!r} is no way to publish", f"use one of {', '.join(Way)}")
    if remote and way not in (Way.PUSH, Way.PR):
        raise MiniOrkError(f"publishing by {way} uses no remote", "give remote only with push or pr")
    with _call(common, Options()) as options:
        return publishing.publish(run, Way(way), options, remote=remote)


@contextmanager
def _call(common: CommonOptions, options: Options) -> Iterator[Options]:
    """Check the keywords, and enter the project as a command does."""
    if unknown := common.keys() - CommonOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    options = options._replace(
        cwd=Path(common.get("cwd") or current_folder()),
        listener=_guarded(common.get("on_event")),
        stop=common.get("stop"),
        sandbox=common.get("sandbox"),
    )
    _check(options)
    folder = project_folder(options)
    with in_folder(folder):
        options = options._replace(cwd=folder)
        if root := git_root(folder):
            publishing.settle_merges(root, context_for(options), strict=True)
        yield options


def _check(options: Options) -> None:
    if options.budget is not None and not options.budget >= 0:
        raise MiniOrkError(f"the budget is {options.budget}", "give USD of 0 or more, or math.inf for no cap")
    if options.jobs is not None and options.jobs < 1:
        raise MiniOrkError(f"jobs is {options.jobs}", "give 1 or more")
    if options.sandbox not in (None, *get_args(Sandbox)):
        raise MiniOrkError(f"no sandbox is named {options.sandbox!r}", f"use one of {', '.join(get_args(Sandbox))}")
    if isinstance(options.outdated_tests, str):
        raise TypeError("outdated_tests takes a list of tests, not one string")


def _guarded(on_event: Listener | None) -> Listener | None:
    """A callback needs no lock of its own, and a fault in it is logged, since it says nothing about the work."""
    if on_event is None:
        return None
    lock = threading.RLock()

    def listener(event: Event) -> None:
        with lock:
            try:
                on_event(event)
            except Exception:
                logging.getLogger("mini_ork").exception("on_event raised for a %s event", event.kind)

    return listener


def _name(recipe: StrPath | None) -> str | None:
    return None if recipe is None else os.fspath(recipe)
