"""Asks npm, pip or uv for a package's newest version, and for the files that result from upgrading to it.

These commands have the network. So they see only copies of the dependency files, and build and run no package.
"""

import json
import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from mini_ork.errors import MiniOrkError
from mini_ork.process.command import Command, run_process
from mini_ork.upgrades.declared import REQUIREMENTS, Files, Package, pin_of, requirements_in

_SECONDS = 600.0
_CONFLICT = re.compile(r"ERESOLVE|ETARGET|ResolutionImpossible|No solution found|from versions: \d")
_UNKNOWN = re.compile(r"E404|No solution found|No matching distribution")
_UNREACHABLE = re.compile(r"Retrying \(Retry|Could not fetch URL|\b40[13] (Unauthorized|Forbidden)")
_INDEX_OPTION = re.compile(r"(?m)^(--index-url|--extra-index-url|--find-links|--no-index|-i|-f)\b[ =]*([^\s#]*)")
_LIST_INSTALLED = "import importlib.metadata as m; print(*(d.metadata['Name'] for d in m.distributions()))"


class Unavailable(Exception):
    """The registry answered, and has no such version or none that fits the project's other packages."""


def newest(package: Package, level: str, files: Files) -> str:
    """The highest release within `level` and the project's bounds. It may be the one that the project has."""
    bounds = SpecifierSet(_ceiling(Version(package.version), level))
    with _copy_of(files) as folder:
        if package.manager == "npm":
            said = json.loads(_run(["npm", "view", "--json", "--", package.name, "versions", "dist-tags"], folder))
            offered = [each for each in said["versions"] if re.fullmatch(r"[\d.]+", each)]
            if (latest := said["dist-tags"].get("latest")) in offered:
                bounds &= f"<={latest}"
        elif package.manager == "pip" and _has_pip():
            listing = _run([*_pip(), "index", "versions", *_pip_options(files), package.name], folder)
            offered = re.findall(r"Available versions: (.*)", listing)[0].split(", ")
        else:
            command = ["uv", "pip", "compile", "-", "--no-deps", "--python", _python(), *_pip_options(files)]
            answer = _run(command, folder, f"{package.name}{bounds & package.allowed}")
            offered = [pin for each in requirements_in(answer) if (pin := pin_of(each))]
    if package.manager != "npm":
        bounds &= package.allowed
    return max([package.version, *bounds.filter(offered, prereleases=False)], key=Version)


def upgraded(package: Package, version: str, files: Files) -> dict[str, str]:
    """The dependency files, with the package at that version."""
    edit = {"npm": _with_npm, "pip": _with_pip, "uv": _with_uv}[package.manager]
    return {**files, **edit(package, version, files)}


@cache
def installed_in_python() -> set[str]:
    names = _run([_python(), "-I", "-c", _LIST_INSTALLED], Path.cwd()).split()
    return {canonicalize_name(name) for name in names}


def _ceiling(version: Version, level: str) -> str:
    """Before 1.0, a new minor version may break its users, so it counts as major."""
    if level == "major":
        return ""
    if level == "minor" and version.major:
        return f"<{version.major + 1}"
    return f"<{version.major}.{version.minor + 1}"


def _with_npm(package: Package, version: str, files: Files) -> Files:
    saving = [f"--save-prefix={package.allowed}", "--save-exact=false"] if package.allowed else ["--save-exact"]
    options = ["--package-lock-only", "--save", "--ignore-scripts", "--git=false", "--no-audit", "--no-fund", *saving]
    with _copy_of(files) as folder:
        _run(["npm", "install", *options, "--", f"{package.name}@{version}"], folder, refusal=_CONFLICT)
        return {path: (folder / path).read_bytes().decode() for path in files if path.endswith(".json")}


def _with_pip(package: Package, version: str, files: Files) -> Files:
    texts = {path: _repinned(text, package, version) for path, text in files.items() if REQUIREMENTS.fullmatch(path)}
    required = (each for text in texts.values() for each in requirements_in(text))
    wanted = {str(each) for each in required if each.name in installed_in_python() and not each.url}
    install = [*_pip(), "install"] if _has_pip() else ["uv", "pip", "install", "--python", _python()]
    with _copy_of({}) as folder:
        _run([*install, "--dry-run", *_pip_options(files), *sorted(wanted)], folder, refusal=_CONFLICT)
    return texts


def _with_uv(package: Package, version: str, files: Files) -> Files:
    """uv would build a project to learn a computed version, so the copy has a fixed one, which the lock then loses."""
    manifest = _repinned(files["pyproject.toml"], package, version)
    project = tomllib.loads(manifest).get("project", {})
    fixed = 'version = "0"\n' if "version" in project.get("dynamic", ()) else ""
    static = re.sub(r"(?m)^dynamic\s*=\s*\[[^]]*\]", fixed, manifest, count=1) if fixed else manifest
    # Not `==`: the lock may need an older version for an older Python.
    command = ["uv", "lock", "--no-build", "--python", _python(), "--upgrade-package", f"{package.name}<={version}"]
    with _copy_of({**files, "pyproject.toml": static}) as folder:
        _run(command, folder, refusal=_CONFLICT)
        lock = (folder / "uv.lock").read_text(encoding="utf-8")
    if fixed:
        name = f'name = "{canonicalize_name(project["name"])}"\n'
        lock = lock.replace(name + fixed, name)
    return {"pyproject.toml": manifest, "uv.lock": lock}


def _repinned(text: str, package: Package, version: str) -> str:
    name = "[-_.]+".join(map(re.escape, package.name.split("-")))
    pin = rf"""(?im)((?:^\ufeff?[ \t]*|["']){name}\s*(?:\[[^]]*\])?\s*==\s*){re.escape(package.version)}(?![\w.])"""
    return re.sub(pin, lambda found: found[1] + version, text)


def _python() -> str:
    """The project's interpreter."""
    folders = [Path(".venv").absolute(), Path("venv").absolute(), *filter(None, [os.environ.get("VIRTUAL_ENV")])]
    return shutil.which("python", path=os.pathsep.join(f"{each}/bin" for each in folders)) or "python3"


def _has_pip() -> bool:
    return "pip" in installed_in_python()


def _pip() -> list[str]:
    return [_python(), "-I", "-m", "pip", "--disable-pip-version-check", "--no-input"]


def _pip_options(files: Files) -> list[str]:
    """Wheels only, from the indexes that the requirements files name."""
    words = ["--only-binary", ":all:"]
    for text in (text for path, text in files.items() if REQUIREMENTS.fullmatch(path)):
        for option, value in _INDEX_OPTION.findall(text):
            is_folder = option in ("-f", "--find-links") and "://" not in value
            words += filter(None, [option, str(Path(value).absolute()) if is_folder else value])
    return words


@contextmanager
def _copy_of(files: Files) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, text in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(text.encode())
        yield folder


def _run(argv: Sequence[str], folder: Path, stdin: str = "", refusal: re.Pattern[str] = _UNKNOWN) -> str:
    """`refusal` finds the failures that are about the package, and not about the network or the machine."""
    if not shutil.which(argv[0]):
        raise MiniOrkError(f"{argv[0]} is not installed", "install it, and put it on PATH")
    done = run_process(Command(argv, folder, os.environ, _SECONDS, stdin))
    if not done.code:
        return done.stdout
    said = re.sub(r"(?<=://)[^/\s]+@", "", f"{done.stdout}\n{done.stderr}").strip()  # An address may hold a login.
    if refusal.search(said) and not _UNREACHABLE.search(said):
        raise Unavailable(said[-1500:])
    raise MiniOrkError(f"{Path(argv[0]).name} failed:\n{said[-1500:]}", "check that it can reach its registry")
