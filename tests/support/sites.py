"""Sites for a real repository, and trees to open in them."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from mini_ork.config.project import Project
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.process.command import base_environment
from mini_ork.runtime.setup import set_up
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.sites import Sites
from support.repos import git, write_files


@contextmanager
def sites_for(repo, project=None, *, confined=False, base="HEAD", path=()):
    """`sites.workspace.base_tree` is the tree of `base`. `path` goes first on PATH, then this Python's folder."""
    project, home = project or Project(), Path(repo) / ".mini-ork"
    env = base_environment(project.env)
    env.pop("VIRTUAL_ENV", None)
    env["PATH"] = os.pathsep.join([*map(str, path), str(Path(sys.executable).parent), env["PATH"]])
    launch = make_launcher("auto" if confined else "none", project, home, Path(repo))
    with tempfile.TemporaryDirectory(prefix="sites-") as folder:
        commit = git(repo, "rev-parse", base)
        workspace = Workspace(Path(repo), Path(folder, "run"), "run", commit, project.copy, not project.setup)
        if project.setup:
            set_up(project, workspace, home, launch)
        yield Sites(workspace, project, home, env, launch)


def patched(sites, patch):
    """The base's tree with `patch`, which maps a path to its new text, or to None to delete it."""
    with sites.workspace.scratch(sites.workspace.base_tree) as checkout:
        for deleted in (file for file, text in patch.items() if text is None):
            (checkout.path / deleted).unlink()
        write_files(checkout.path, {file: text for file, text in patch.items() if text is not None})
        return checkout.snapshot()
