"""Finds out whether tests that stay red or skipped only lack git-ignored data files of the user's checkout.

The files are lent to a fresh checkout of the base, never to one that the patch's code has run in or will see. Nothing
of that run is kept but the names of its tests.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path, PurePosixPath

from mini_ork.dispatch.tools.workspace_files import is_private
from mini_ork.vcs.files import is_litter, parents
from mini_ork.vcs.git import git, split_z
from mini_ork.vcs.provision import Provision, find_copies
from mini_ork.verify.diagnosis import add_setting
from mini_ork.verify.runners.adapter import JAVASCRIPT
from mini_ork.verify.runners.files import NOT_SOURCE
from mini_ork.verify.runners.results import Selection, Status
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Sites

_MOST_FILES = 1000
_MOST_BYTES = 2**20
_BUILT = (".so", ".pyd", ".dylib", ".node", ".wasm", ".o", ".class", ".jar", ".map")
_CODE = (".py", ".pyi", *JAVASCRIPT, ".go", ".rs", *_BUILT)
_LITTER = (".log", ".orig", ".rej", ".bak", ".tmp", ".tsbuildinfo", "~")
_DELICATE = re.compile(r"secret|credential|passw|token|private|account|(?<![a-z])(keys?|auth|local)(?![a-z])", re.I)


def revived_by_ignored_data(sites: Sites, suite: Suite, tree: str, idle: Selection) -> tuple[list[str], str]:
    """Those of the `idle` tests that pass on `tree` only with the files, and the setting that would provide them."""
    repo = sites.workspace.repository.root
    if not (files := ignored_data(repo, sites.project.copy)):
        return [], ""
    revived = _passing(sites, suite, tree, idle, files)
    if revived:
        revived -= _passing(sites, suite, tree, idle, ())
    return sorted(revived), add_setting(f"copy: {json.dumps(_patterns(repo, files))}") if revived else ""


def _passing(sites: Sites, suite: Suite, tree: str, idle: Selection, lent: Sequence[str]) -> set[str]:
    logged = len(sites.log)
    with sites.at(tree) as site, ExitStack() as undo:
        undo.callback(sites.log.__delitem__, slice(logged, None))  # The output may quote the files.
        for name in lent:
            if (target := site.path / name).resolve() == target and not os.path.lexists(target):
                undo.callback(target.unlink, missing_ok=True)
                Provision(sites.workspace.repository.root, name).place(site.path)
        result = suite.run(site, idle, None)
    asked = idle.tests or ()
    return {test.id for test in asked if result.status_of(test) is Status.PASSED}


def ignored_data(repo: Path, copy: Sequence[str] = ()) -> list[str]:
    """Small ignored files inside tracked folders, which `copy` lacks: no code, build output, cache or likely secret."""
    listed = split_z(git(repo, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
    if not (entries := [name.rstrip("/") for name in listed if "/" in name.rstrip("/") and _is_plain(name)]):
        return []
    tracked = {folder for name in split_z(git(repo, "ls-files", "-z")) for folder in parents(name)}
    inside = (name for entry in entries if entry.partition("/")[0] in tracked for name in _files(repo, entry))
    copied = {each.path for each in find_copies(repo, copy)}
    return sorted(set(islice((name for name in inside if name not in copied), _MOST_FILES)))


def _is_plain(name: str) -> bool:
    hidden = any(part.startswith(".") or part in NOT_SOURCE or part.endswith("-info") for part in name.split("/"))
    return not (hidden or name.endswith(_CODE + _LITTER) or is_litter(name) or _may_be_secret(name))


def _may_be_secret(name: str) -> bool:
    return is_private(name) or bool(_DELICATE.search(name))


def _files(repo: Path, name: str) -> Iterator[str]:
    if (path := repo / name).is_symlink() or not _is_plain(name) or not os.access(path, os.R_OK):
        return
    if path.is_file() and path.stat().st_size <= _MOST_BYTES:
        yield name
    elif path.is_dir() and os.access(path, os.X_OK):
        yield from (file for entry in sorted(path.iterdir()) for file in _files(repo, f"{name}/{entry.name}"))


def _patterns(repo: Path, files: Sequence[str]) -> list[str]:
    """A glob stands for several files of a kind, if it takes no other."""
    kinds = defaultdict(list)
    for name in files:
        kinds[name.partition("/")[0], PurePosixPath(name).suffix].append(name)
    found: list[str] = []
    for (_, suffix), names in kinds.items():
        glob = f"{os.path.commonpath(names)}/**/*{suffix}"
        exact = len(names) > 1 and {each.path for each in find_copies(repo, [glob])} == set(names)
        found += [glob] if exact else names
    return found
