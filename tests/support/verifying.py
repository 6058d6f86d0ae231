"""Runs a verifier on a patch to a real repository, in real checkouts."""

import os
import sys
from pathlib import Path

from mini_ork.analysis.change import Change
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import Project
from mini_ork.process.command import base_environment
from mini_ork.vcs.storage import worktree_folder
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.execution import bind, run_shipped
from mini_ork.verify.sites import Sites
from mini_ork.verify.subject import Subject
from mini_ork.workflow.plan import Verifier
from support.repos import git, write_files


def judge(repo, patch, name="test", project=None, path=(), check="", **kickoff):
    """The shipped verifier's answer. `patch` maps a path to its new text, or to None to delete it."""
    home = repo / ".mini-ork"
    workspace = Workspace(repo, worktree_folder(home, "run"), "run", git(repo, "rev-parse", "HEAD"))
    workspace.open()
    for deleted in (file for file, text in patch.items() if text is None):
        (workspace.path / deleted).unlink()
    write_files(workspace.path, {file: text for file, text in patch.items() if text is not None})
    env = base_environment()
    env.pop("VIRTUAL_ENV", None)
    env["PATH"] = os.pathsep.join([*map(str, path), str(Path(sys.executable).parent), env["PATH"]])
    bound, project = bind(Verifier(name), repo, home), project or Project()
    change = Change(workspace.repository, workspace.base_tree, workspace.snapshot())
    subject = Subject(change, Sites(workspace, project, home, env), project, Kickoff("", "", **kickoff))
    answer = run_shipped(bound._replace(check=check or bound.check), subject)
    workspace.remove()
    return answer


def fingerprint(folder):
    """Every file of the user's checkout, ignored ones too, with its time of change."""
    files = (file for file in folder.rglob("*") if not {".git", ".mini-ork"} & set(file.relative_to(folder).parts))
    return {file: file.lstat().st_mtime_ns for file in files}
