"""What every ecosystem's installation shares: the files in question, a cached installation, and confined commands.

A command has the network and the user's registry logins, or it runs code. It never has both.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mini_ork.errors import MiniOrkError
from mini_ork.process.command import Command, Finished, Launcher, shell
from mini_ork.vcs import files
from mini_ork.vcs.installation import Installation, drop_unused, install, registry_variables
from mini_ork.vcs.objects import read_blob
from mini_ork.vcs.provision import Provision
from mini_ork.vcs.repository import list_tree
from mini_ork.vcs.storage import open_storage, worktrees_in
from mini_ork.vcs.workspace import Workspace
from mini_ork.verify.dependencies.manifests import ecosystem_of, read_manifest

_SECONDS = 1800.0
# Where package managers keep their registries and logins, in the user's home folder.
NODE_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc")
PYTHON_SETTINGS = (
    *(".netrc", ".pip/pip.conf", ".config/pip/pip.conf", ".config/uv/uv.toml"),
    "Library/Application Support/pip/pip.conf",
)
_SYSTEM_SETTINGS = ("/etc/pip.conf", "/etc/uv", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc")
_ADDRESS = re.compile(r"""(?i)(?:[a-z+]+://|\b(?:https?|github|gitlab|bitbucket|gist|exec):(?=\S)|\bgit@)[^\s"',]+""")


class NotInstalled(MiniOrkError):
    def __init__(self, reason: str) -> None:
        fix = "commit the change to the dependencies by itself, install them, and judge the rest on top of that commit"
        super().__init__(f"the changed dependencies cannot be installed: {reason}", fix)


class Supply(NamedTuple):
    """What a checkout gets in place of the usual."""

    provisions: tuple[Provision, ...] = ()
    variables: Mapping[str, str] = {}
    readable: tuple[Path, ...] = ()
    withdrawn: tuple[str, ...] = ()  # Paths of the usual provisions that it must not get.


@contextmanager
def reaching_registries(command: Command, settings: Iterable[str]) -> Iterator[Command]:
    """The command with the network, the user's registry variables, and a home that holds copies of those `settings`."""
    variables = registry_variables()
    named = [Path(value.removeprefix("file://")) for value in variables.values() if value.startswith(("/", "file:///"))]
    with tempfile.TemporaryDirectory(prefix="mo-install-") as folder:
        home = Path(folder).resolve()
        for name in settings:
            if (Path.home() / name).is_file():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(Path.home() / name, home / name)
        yield command._replace(
            argv=["env", f"HOME={home}", *command.argv],
            env={**command.env, **variables},
            readable=(*command.readable, *named, *map(Path, _SYSTEM_SETTINGS)),
            writable=(*command.writable, home),
            network=True,
        )


class Installer:
    """Installs for one tree. Settings for registries come from `trusted_tree`, which holds no model's work."""

    def __init__(
        self,
        workspace: Workspace,
        tree: str,
        home: Path,
        env: Mapping[str, str],
        launch: Launcher,
        cancel: threading.Event | None,
        log: list[str],
    ) -> None:
        self.workspace, self.tree, self.env = workspace, tree, env
        self.trusted_tree = workspace.installed_tree or workspace.base_tree
        self._home, self._launch, self._cancel, self._log = home, launch, cancel, log

    def files(self, tree: str) -> Mapping[str, str]:
        return list_tree(self.workspace.repository, tree).files

    def read(self, tree: str, path: str) -> bytes | None:
        entry = self.files(tree).get(path)
        return read_blob(self.workspace.repository.root, entry.split()[2]) if entry else None

    def manifest(self, tree: str, path: str) -> Any:
        return read_manifest(path, self.read(tree, path))

    def installed_manifests(self, path: str) -> list[Any]:
        """The versions of a manifest that the installed packages may follow: the base's, and the user's checkout's."""
        said = [self.manifest(self.trusted_tree, path)]
        if not self.workspace.installed_tree:
            file = self.workspace.repository.root / path
            is_link = file.is_symlink()
            content = os.fsencode(file.readlink()) if is_link else file.read_bytes() if file.is_file() else None
            said.append(read_manifest(path, content))
        return said

    def manifests(self, tree: str, ecosystem: str) -> list[str]:
        return [path for path in self.files(tree) if ecosystem_of(path) == ecosystem]

    def refuse_new_addresses(self, paths: Iterable[str], registry: str = "") -> None:
        """A change may name any package on a host that the base uses. It may name no other host."""
        known = {registry}
        for path in self.manifests(self.trusted_tree, ecosystem_of(next(iter(paths))) or ""):
            known.update(_ADDRESS.findall(json.dumps(self.manifest(self.trusted_tree, path), default=str)))
        hosts = {urlsplit(address)[:2] for address in known if address.startswith("http")}
        for path in paths:
            for address in set(_ADDRESS.findall(json.dumps(self.manifest(self.tree, path), default=str))) - known:
                on_known_host = address.startswith("http") and urlsplit(address)[:2] in hosts
                # Cargo.lock only records a crate's registry. Cargo.toml and the settings choose it.
                if not on_known_host and not (path.endswith("Cargo.lock") and address.startswith("registry+")):
                    raise NotInstalled(f"{path} names {address}, which the base does not use")

    def restore_settings(self, checkout: Path, pattern: str) -> None:
        """Put the base's files in place of those that `pattern` finds, before anything runs in `checkout`."""
        ours, theirs = self.files(self.trusted_tree), self.files(self.tree)
        for path in (
            path for path in {*ours, *theirs} if re.search(pattern, path) and ours.get(path) != theirs.get(path)
        ):
            if (checkout / path).parent.resolve() != (checkout / path).parent:
                raise NotInstalled(f"{path} lies behind a link")
            files.delete(checkout / path)
            if (content := self.read(self.trusted_tree, path)) is not None:
                (checkout / path).parent.mkdir(parents=True, exist_ok=True)
                (checkout / path).write_bytes(content)

    def install_once(self, facts: object, commands: Callable[[Path], None]) -> Installation:
        """What `commands` leave in a checkout of the tree. They do not run if they have for the same `facts`."""
        workspace, storage = self.workspace, open_storage(self._home)
        archives = {
            path: entry for path, entry in self.files(self.tree).items() if path.endswith((".tgz", ".whl", ".patch"))
        }
        text = json.dumps([facts, archives, self.env.get("PATH")], sort_keys=True, default=str)
        folder = storage / "installed" / hashlib.sha256(text.encode()).hexdigest()[:16]
        made = install(folder, workspace.repository, workspace.base, self.tree, (), commands)
        workspace.hold(made)
        drop_unused(folder.parent, worktrees_in(storage))
        return made

    def offline(
        self, line: str, cwd: Path | None = None, writable: Iterable[Path] = (), check: bool = True
    ) -> Finished:
        """With no network and no login. Without `cwd`, in an empty folder."""
        with tempfile.TemporaryDirectory(prefix="mo-install-") as empty:
            command = Command(shell(line), cwd or Path(empty), self.env, _SECONDS, writable=tuple(writable))
            return self._run(command, line, check)

    def download(self, line: str, cwd: Path | None, checkout: Path, settings: Iterable[str]) -> Finished:
        """With the network, and copies of those `settings` of the user's home folder. `line` must run no package."""
        with tempfile.TemporaryDirectory(prefix="mo-install-") as empty:
            command = Command(shell(line), cwd or Path(empty), self.env, _SECONDS, writable=(checkout,))
            with reaching_registries(command, settings) as granted:
                return self._run(granted, line, check=True)

    def _run(self, command: Command, line: str, check: bool) -> Finished:
        done = self._launch(
            command._replace(cancel=self._cancel, readable=(*command.readable, *self.workspace.borrowed))
        )
        output = re.sub(r"(?<=://)[^/\s]+@", "", done.stdout + done.stderr)  # A registry's address may hold a login.
        self._log.append(f"$ {line}\n(for dependencies, exit {done.code})\n{output[-4000:]}")
        if done.code and check:
            raise NotInstalled(f"`{line}` exits {done.code}:\n{output[-1500:]}")
        return done
