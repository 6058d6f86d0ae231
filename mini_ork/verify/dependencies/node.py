"""npm, pnpm and Yarn: a clean install with scripts off. The packages' own scripts then run without the network."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from mini_ork.vcs.files import NODE_MODULES, parents
from mini_ork.vcs.provision import Provision
from mini_ork.verify.dependencies.installer import NODE_SETTINGS, Installer, NotInstalled, Supply
from mini_ork.verify.dependencies.manifests import NODE_OVERRIDES, NODE_SECTIONS, PNPM_WORKSPACE_KEYS

_PROJECT_SETTINGS = r"(^|/)(\.npmrc|\.yarnrc(\.yml)?|\.pnpmfile\.[cm]js|\.corepack\.env|\.yarn/.*|\.tool-versions)$"
_NPM = "--ignore-scripts --no-audit --no-fund"
_INSTALL = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile --ignore-scripts --ignore-pnpmfile --package-import-method=copy",
    "yarn.lock": "yarn install --frozen-lockfile --ignore-scripts --non-interactive",
    "npm-shrinkwrap.json": f"npm ci {_NPM}",
    "package-lock.json": f"npm ci {_NPM}",
}
# A version, a range, a tag, another name for a package, or something of the project's own.
_PLAIN_SPECIFIER = re.compile(r"[^:/]*|npm:(@[\w.-]+/)?[^:/]+|(workspace|catalog|file|link):[^:]*|\.?/?patches/[^:]*")
_KEPT_FIELDS = (
    "name",
    "version",
    "private",
    "bin",
    "workspaces",
    "peerDependenciesMeta",
    *NODE_SECTIONS,
    *NODE_OVERRIDES,
)


def supply(installer: Installer, changed: list[str]) -> Supply:
    provisions: list[Provision] = []
    withdrawn: list[str] = []
    provided = [path for path in installer.workspace.provisions if path.endswith(NODE_MODULES)]
    for root in sorted({_root_of(installer, path) for path in changed}):
        prefix = f"{root}/" if root else ""
        old = [path for path in provided if _root_of(installer, path) == root]
        # A fixture or an example has a manifest too, but nobody has installed it.
        if (old or not root) and f"{prefix}package.json" in installer.files(installer.tree):
            provisions += _install(installer, prefix, [path for path in changed if path.startswith(prefix)])
        withdrawn += old
    return Supply(tuple(provisions), withdrawn=tuple(withdrawn))


def _root_of(installer: Installer, path: str) -> str:
    """The folder in which the package manager runs."""
    present, folders = installer.files(installer.tree), [*parents(path), ""]
    for folder in folders:
        prefix = f"{folder}/" if folder else ""
        manifest = installer.manifest(installer.tree, f"{prefix}package.json")
        is_workspace = f"{prefix}pnpm-workspace.yaml" in present or "workspaces" in (manifest or ())
        if is_workspace or (folder == folders[0] and any(prefix + lock in present for lock in _INSTALL)):
            return folder
    return folders[0]


def _install(installer: Installer, prefix: str, changed: list[str]) -> list[Provision]:
    present = installer.files(installer.tree)
    lock = next((name for name in _INSTALL if prefix + name in present), "")
    line = _INSTALL.get(lock, f"npm install --no-package-lock {_NPM}")
    if lock == "yarn.lock" and (settings := installer.read(installer.trusted_tree, f"{prefix}.yarnrc.yml")) is not None:
        if b"node-modules" not in settings:
            raise NotInstalled("Yarn's Plug'n'Play is not supported")
        line = "yarn install --immutable --mode=skip-build"
    manifests = [path for path in installer.manifests(installer.tree, "node") if path.startswith(prefix)]
    said = {path: installer.manifest(installer.tree, path) for path in manifests}
    _refuse_new_specifiers(installer, changed)

    def commands(checkout: Path) -> None:
        installer.restore_settings(checkout, _PROJECT_SETTINGS)
        for path in manifests:
            _strip_scripts(installer, checkout, path)
        cwd = checkout / prefix
        registry = installer.download("npm config get registry", None, checkout, NODE_SETTINGS).stdout.strip()
        installer.refuse_new_addresses(changed, registry)
        # pnpm writes to its store in both steps, so that cannot be in either's home folder.
        store = f" --store-dir {shlex.quote(str(checkout / '.pnpm-store'))}" if line.startswith("pnpm") else ""
        # A package from a git repository is built as it is fetched, whatever the options say.
        installer.download(f"CI=1 npm_config_git=false {line}{store}", cwd, checkout, NODE_SETTINGS)
        installer.offline(f"pnpm rebuild -r{store}" if store else "npm rebuild", cwd, [checkout])

    made = installer.install_once([line, prefix, said], commands)
    return [each for each in made.provisions if each.linked and each.path.endswith(NODE_MODULES)]


def _refuse_new_specifiers(installer: Installer, changed: list[str]) -> None:
    for path in (path for path in changed if path.endswith(("package.json", "pnpm-workspace.yaml"))):
        now, before = installer.manifest(installer.tree, path) or {}, installer.manifest(installer.trusted_tree, path)
        if not isinstance(now, dict):
            raise NotInstalled(f"{path} cannot be read")
        named = {key: value for key, value in now.items() if key not in ("workspaces", "packages")}
        for specifier in set(_strings(named)) - set(_strings(before)):
            if not _PLAIN_SPECIFIER.fullmatch(specifier):
                raise NotInstalled(f"{path} names {specifier}, which is not a package from the registry")


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for each in value.values():
            yield from _strings(each)


def _strip_scripts(installer: Installer, checkout: Path, path: str) -> None:
    """Leave only what says which packages are wanted. npm runs a linked folder's `prepare` even with scripts off."""
    file, name = checkout / path, path.rpartition("/")[2]
    if file.is_symlink():
        file.unlink()
    elif name == "package.json":
        now, before = (_table(installer.read(tree, path)) for tree in (installer.tree, installer.trusted_tree))
        kept = {key: value for key, value in now.items() if key in _KEPT_FIELDS}
        if isinstance(kept.get("pnpm"), dict):
            kept["pnpm"].pop("configDependencies", None)  # They hold hooks.
        kept |= {key: value for key, value in before.items() if key == "packageManager"}
        file.write_text(json.dumps(kept), encoding="utf-8")
    elif name == "pnpm-workspace.yaml":
        settings = YAML(typ="safe").load(installer.read(installer.trusted_tree, path) or b"") or {}
        kept = {key: value for key, value in settings.items() if key not in PNPM_WORKSPACE_KEYS}
        YAML(typ="safe").dump(kept | (installer.manifest(installer.tree, path) or {}), file)


def _table(content: bytes | None) -> dict[str, Any]:
    """Tests' fixtures hold malformed manifests."""
    with suppress(ValueError):
        if isinstance(data := json.loads(content or b"{}"), dict):
            return data
    return {}
