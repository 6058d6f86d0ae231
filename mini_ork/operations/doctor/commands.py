"""The project's setup, test and typecheck commands, run as a run would, in a worktree that is thrown away."""

import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import Project, Task
from mini_ork.dispatch.process import Launcher, base_environment
from mini_ork.errors import MiniOrkError
from mini_ork.operations.doctor.diagnosis import Diagnosis, Status, failure
from mini_ork.operations.initialising.project import project_files
from mini_ork.runtime.desk import WorktreeDesk
from mini_ork.runtime.setting_up import set_up
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.discovery import find_tests, find_typechecks
from mini_ork.verify.registry import Bound
from mini_ork.verify.runner import ScriptContext, run_verifier
from mini_ork.workflow.outcome import Result
from mini_ork.workflow.plan import Verifier

_PROBE = Bound(Verifier("doctor"), Path(__file__).with_name("probe.py"), shipped=True)


def check_commands(root: Path, base: str, project: Project, home: Path, launch: Launcher) -> Iterator[Diagnosis]:
    with tempfile.TemporaryDirectory(prefix="mini-ork-doctor-") as name:
        run_id, folder = f"doctor-{secrets.token_hex(4)}", Path(name).resolve()
        workspace = Workspace(root, folder / "worktree", run_id, base, project.copy, borrow=not project.setup)
        (run_dir := folder / "run").mkdir()
        subject = ScriptContext(workspace.path, run_dir, base_environment(project.env), root, project, Kickoff("", ""))
        try:
            yield from _in_worktree(workspace, subject._replace(launch=launch), home)
        except MiniOrkError as error:
            yield failure("setup", error)
        finally:
            workspace.forget()


def _in_worktree(workspace: Workspace, subject: ScriptContext, home: Path) -> Iterator[Diagnosis]:
    project = subject.project
    if project.setup:
        set_up(project, workspace, home, subject.launch)
        yield Diagnosis("setup", Status.OK, ", ".join(f"`{task.command}`" for task in project.setup))
    workspace.open()
    desk, paths = WorktreeDesk(workspace, workspace.base_tree), project_files(workspace.path)
    if not (tests := project.test or find_tests(desk.path, paths)):
        yield Diagnosis("test", Status.NOTE, "no tests were found", "set `test` in project.yaml, if there are some")
    for key, tasks in {"test": tests, "typecheck": project.typecheck or find_typechecks(desk.path, paths)}.items():
        yield from (_probe(key, task, desk, subject) for task in tasks)


def _probe(key: str, task: Task, desk: WorktreeDesk, subject: ScriptContext) -> Diagnosis:
    only = subject.project._replace(test=(task,) * (key == "test"), typecheck=(task,) * (key == "typecheck"))
    desk.reset()
    subject = subject._replace(env=desk.environment(subject.env, desk.path))
    answer = run_verifier(
        _PROBE, subject._replace(project=only, base=desk.path, readable=desk.borrowed, fresh=desk.base)
    )
    name, withheld = key if task.path == "." else f"{key} {task.path}", answer.report.get("withheld", ())
    notes = withheld or answer.report.get("notes", ())  # A confirmed cause replaces the guesses.
    lines = answer.report.get("detail", answer.outcome.detail).splitlines()
    detail = f"`{task.command}`{':' * bool(withheld)} " + "\n".join(line for line in lines if line not in withheld)
    if answer.outcome.result is not Result.PASS:
        return Diagnosis(name, Status.FAILED, detail, "\n".join(notes) or f"mend `{key}` in project.yaml")
    return Diagnosis(name, Status.NOTE if answer.report.get("already_failing") else Status.OK, detail)
