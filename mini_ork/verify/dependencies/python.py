"""Python: a copy of the project's environment, brought to the tree's requirements with wheels only."""

import json
import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mini_ork.vcs.files import NODE_MODULES, parents
from mini_ork.vcs.provision import Provision
from mini_ork.verify.dependencies.installer import PYTHON_SETTINGS, Installer, NotInstalled, Supply
from mini_ork.verify.dependencies.manifests import PythonManifest

_DESCRIBE = (
    "import importlib.metadata as m, json, platform, sys; print(json.dumps([sys.prefix, sys.base_prefix, "
    "platform.python_version(), [[d.metadata['Name'], d.version, d.requires or []] for d in m.distributions()][::-1]]))"
)
_INDEX_OPTION = re.compile(r"(-i|-f|--index-url|--extra-index-url|--find-links|--trusted-host|--no-index)[\s=]*(\S*)")
_LOCAL_WHEEL = re.compile(r"(?!.*\.\./)\w*\.?[\w/.+-]+\.whl")
_ONLY_REFERS = re.compile(r"(-r|-c|--requirement|--constraint|file:)[\s=]*[\w./-]+|(-e\s*)?\.(\[.*\])?")


class Environment(NamedTuple):
    prefix: Path
    is_virtual: bool
    version: str
    versions: dict[str, str]
    requires: dict[str, list[str]]

    def applying(self, lines: Iterable[str]) -> Iterator[Requirement]:
        markers = {"python_full_version": self.version, "python_version": self.version.rpartition(".")[0], "extra": ""}
        for requirement in filter(None, map(_parse, lines)):
            if not requirement.marker or requirement.marker.evaluate(markers):
                yield requirement

    def meets(self, requirement: Requirement) -> bool:
        version = self.versions.get(requirement.name)
        return version is not None and requirement.specifier.contains(version, prereleases=True)


class InstallPlan(NamedTuple):
    install: set[str]
    constraints: set[str]
    wheels: set[str]  # Paths in the tree.
    remove: set[str]


def supply(installer: Installer, changed: list[str]) -> Supply:
    provisions = installer.workspace.provisions
    venvs = {path for path, each in provisions.items() if each.linked and not path.endswith(NODE_MODULES)}
    by_folder = {path.rpartition("/")[0]: path for path in sorted(venvs, reverse=True)}
    served = defaultdict(list)
    for path in changed:
        nearest = next((by_folder[up] for up in (*parents(path), "") if up in by_folder), ".venv")
        served[nearest].append(path)
    made = (_environment_for(installer, venv, paths) for venv, paths in served.items())
    return Supply(tuple(filter(None, made)))


def _environment_for(installer: Installer, venv: str, changed: list[str]) -> Provision | None:
    """None if the installed packages will do."""
    provided = installer.workspace.provisions.get(venv)
    active = provided.origin / venv if provided else installer.env.get("VIRTUAL_ENV")
    python = shlex.quote(f"{active}/bin/python") if active else "python3"
    old = _describe(installer, python)
    plan = _plan(installer, changed, old)
    if not (plan.install or plan.wheels or plan.remove):
        return None

    def commands(checkout: Path) -> None:
        target = checkout / venv
        if target.parent.resolve() != target.parent or os.path.lexists(target):
            raise NotInstalled(f"the change puts something in the place of {venv}")
        if old.is_virtual:
            _copy_venv(old.prefix, target)
        else:
            line = f"{python} -I -m venv --system-site-packages --without-pip {shlex.quote(str(target))}"
            installer.offline(line, writable=[checkout])
        _apply(installer, plan, checkout, target, "pip" in old.versions)

    facts = [venv, old, [sorted(part) for part in plan], _index_options(installer, Path())]
    return Provision(installer.install_once(facts, commands).root, venv, linked=True)


def _describe(installer: Installer, python: str) -> Environment:
    output = installer.offline(f"{python} -I -c {shlex.quote(_DESCRIBE)}").stdout
    prefix, base, version, found = json.loads(output.splitlines()[-1])
    versions = {str(canonicalize_name(name)): number for name, number, _ in found if name}
    requires = {str(canonicalize_name(name)): lines for name, _, lines in found if name}
    return Environment(Path(prefix), prefix != base, version, versions, requires)


def _parse(line: str) -> Requirement | None:
    """None for anything but a package from the index."""
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return None
    requirement.name = canonicalize_name(requirement.name)
    return None if requirement.url or line.endswith((".whl", ".zip", ".gz", ".tgz", ".tar", ".bz2")) else requirement


def _plan(installer: Installer, changed: list[str], old: Environment) -> InstallPlan:
    plan, dropped = InstallPlan(set(), set(), set(), set()), set()
    for path in changed:
        now = installer.manifest(installer.tree, path) or PythonManifest()
        if not isinstance(now, PythonManifest):
            raise NotInstalled(f"{path} cannot be read")
        for before in (
            each if isinstance(each, PythonManifest) else PythonManifest()
            for each in installer.installed_manifests(path)
        ):
            if now.sources != before.sources:
                raise NotInstalled(f"{path} changes where packages come from, or computes its requirements")
            if now.ranges != before.ranges and not any(each.endswith("poetry.lock") for each in changed):
                raise NotInstalled(f"{path} changed, and poetry.lock did not")
            _add_requirements(plan, path, before, now, old)
            _add_pins(plan, before, now, old)
            # Tools are often installed without being declared, so only what the code itself required is removed.
            required = before.groups.get("file" if PurePosixPath(path).name == "requirements.txt" else "", [])
            dropped |= {each.name for each in old.applying(required)}
    declared = [installer.manifest(installer.tree, path) for path in installer.manifests(installer.tree, "python")]
    readable = [each for each in declared if isinstance(each, PythonManifest)]
    if plan.install and any(isinstance(each.sources, dict) and each.sources.keys() - {"sources"} for each in readable):
        raise NotInstalled("pyproject.toml names an index or overrides of its own")
    kept = {name for each in readable for name in _names(each, old)}
    needed = [*kept, "pip", "pytest", *(each.name for each in old.applying(plan.install))]
    for name in needed:  # Grows as it is walked.
        needed += {each.name for each in old.applying(old.requires.get(name, ()))} - set(needed)
    plan.remove.update((dropped & old.versions.keys()) - set(needed))
    return plan


def _names(manifest: PythonManifest, old: Environment) -> set[str]:
    lines = [*manifest.pins, *(line for group in manifest.groups.values() for line in group)]
    return {each.name for each in old.applying(lines)}


def _add_requirements(
    plan: InstallPlan, path: str, before: PythonManifest, now: PythonManifest, old: Environment
) -> None:
    for group, lines in now.groups.items():
        earlier = before.groups.get(group, [])
        # An extra or a file for building the docs is no part of this environment, unless it was installed.
        names = {each.name for each in old.applying(earlier)}
        is_optional = not earlier and not re.search(r"test|dev|(^|/)requirements\.txt", f"{path} {group}")
        if group and (is_optional or len(names - old.versions.keys()) > len(names) / 2):
            continue
        for line in lines:
            if line not in earlier and _LOCAL_WHEEL.fullmatch(line):
                plan.wheels.add(str(PurePosixPath(path).parent / line))
            elif line not in earlier and not _parse(line) and not _ONLY_REFERS.fullmatch(line):
                raise NotInstalled(f"`{line}` in {path} is not a package from the index")
            for requirement in old.applying([line]):
                if line not in earlier and (requirement.extras or not old.meets(requirement)):
                    plan.install.add(str(requirement))
                elif old.meets(requirement):
                    plan.constraints.add(f"{requirement.name}{requirement.specifier}")


def _add_pins(plan: InstallPlan, before: PythonManifest, now: PythonManifest, old: Environment) -> None:
    def versions_in(manifest: PythonManifest, name: str) -> list[str]:
        """A lock file may hold a version for each Python or platform."""
        pins = old.applying(f"{name}=={pin}" for pin in manifest.pins.get(name, ()))
        return [each.version for pin in pins for each in pin.specifier]

    for name in now.pins:
        versions, installed = versions_in(now, name), old.versions.get(canonicalize_name(name))
        if not versions:
            continue
        is_outdated = installed is not None and installed not in versions and versions != versions_in(before, name)
        pin = _parse(f"{name}=={versions[0]}") if len(versions) == 1 else None
        if is_outdated and not pin:
            raise NotInstalled(f"the lock file gives {name} no single version")
        if pin and (is_outdated or installed in (None, versions[0])):
            (plan.install if is_outdated else plan.constraints).add(str(pin))


def _index_options(installer: Installer, checkout: Path) -> list[str]:
    """Those in the base's requirements files."""
    words: list[str] = []
    for path in installer.manifests(installer.trusted_tree, "python"):
        manifest = installer.manifest(installer.trusted_tree, path)
        lines = manifest.groups.get("file", []) if isinstance(manifest, PythonManifest) else []
        for option, value in (found.groups() for found in map(_INDEX_OPTION.fullmatch, lines) if found):
            is_folder = option in ("-f", "--find-links") and "://" not in value
            words += filter(None, [option, str((checkout / path).parent / value) if is_folder else value])
    return words


def _copy_venv(source: Path, target: Path) -> None:
    target.mkdir(parents=True)
    shutil.copy2(source / "pyvenv.cfg", target)
    for name in ("bin", "lib", "lib64", "share"):
        if (source / name).is_symlink():
            (target / name).symlink_to((source / name).readlink())
        elif (source / name).is_dir():
            shutil.copytree(source / name, target / name, symlinks=True)
    for script in (target / "bin").iterdir():
        if script.is_file() and not script.is_symlink() and (text := script.read_bytes()).startswith(b"#!"):
            script.write_bytes(text.replace(os.fsencode(source), os.fsencode(target)))


def _apply(installer: Installer, plan: InstallPlan, checkout: Path, venv: Path, has_pip: bool) -> None:
    """One command downloads, since any later start of that Python runs the new packages' .pth files."""
    python = str(venv / "bin/python")
    if has_pip or not shutil.which("uv", path=installer.env.get("PATH")):
        if not has_pip:
            installer.offline(shlex.join([python, "-I", "-m", "ensurepip"]), writable=[checkout])
        pip = [python, "-I", "-m", "pip", "--disable-pip-version-check", "--no-input"]
        install, uninstall = [*pip, "install"], [*pip, "uninstall", "--yes"]
    else:
        install = ["uv", "pip", "install", "--python", python, "--no-cache"]
        uninstall = ["uv", "pip", "uninstall", "--python", python]
    if plan.remove:
        installer.offline(shlex.join([*uninstall, *sorted(plan.remove)]), writable=[checkout])
    if plan.install or plan.wheels:
        (venv / "constraints.txt").write_text("\n".join(sorted(plan.constraints)), encoding="utf-8")
        options = ["--only-binary", ":all:", "-c", str(venv / "constraints.txt"), *_index_options(installer, checkout)]
        if plan.install:
            installer.download(shlex.join([*install, *options, *sorted(plan.install)]), None, checkout, PYTHON_SETTINGS)
        if plan.wheels:  # The change wrote their metadata, which can name any address.
            wheels = [str(checkout / path) for path in sorted(plan.wheels)]
            installer.offline(shlex.join([*install, *options, "--no-index", *wheels]), writable=[checkout])
