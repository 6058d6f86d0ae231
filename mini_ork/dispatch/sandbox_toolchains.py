# ruff: noqa: PTH110  # Path.exists raises in a folder that may not be searched.
"""The folders that programs need to read in order to run: the system's, and those that the environment leads to."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from mini_ork import resources

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/sys", "/snap", "/nix/store"),
    *("/opt/homebrew", "/home/linuxbrew/.linuxbrew", "/System", "/Library/Developer", "/Library/Frameworks"),
)
# Where each tool keeps its programs and packages: the variable that moves it, its usual place in the home folder, and
# the parts to take when credentials lie beside them.
_MANAGED = (
    ("PYENV_ROOT", ".pyenv", ""),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""),
    ("", ".local", "bin lib"),
    ("NVM_DIR", ".nvm", ""),
    ("VOLTA_HOME", ".volta", ""),
    ("PNPM_HOME", ".local/share/pnpm", ""),
    ("", ".cache", "node/corepack ms-playwright"),
    ("ASDF_DATA_DIR", ".asdf", ""),
    ("", ".tool-versions", ""),
    ("MISE_DATA_DIR", ".local/share/mise", ""),
    ("RBENV_ROOT", ".rbenv", ""),
    ("RUSTUP_HOME", ".rustup", ""),
    ("CARGO_HOME", ".cargo", "bin registry git"),
    ("GOPATH", "go", "bin pkg/mod"),
    ("", ".m2", "repository"),
)
_NAMING_FOLDERS = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "GOROOT", "GOMODCACHE", "JAVA_HOME", "DOTNET_ROOT", "GEM_HOME", "GEM_PATH"),
    *("ASDF_DIR", "SDKROOT", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "PYTHONPATH", "NODE_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
# These name folders that a tool writes to. Without them it uses the private home folder.
MOVED = ("CARGO_HOME", "GOPATH", "GOCACHE", "UV_CACHE_DIR", "GRADLE_USER_HOME")
_INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jvm.cfg", "include/node", "lib/libpython3.so")


def home_folders(env: Mapping[str, str]) -> dict[str, Path]:
    """Each tool's folder that exists, by its usual path from the home folder."""
    found: dict[str, Path] = {}
    for variable, usual, parts in _MANAGED:
        root = Path(env.get(variable, "").split(os.pathsep)[0] or Path.home() / usual)
        found |= {str(Path(usual, part)): root / part for part in parts.split() or [""]}
    return {usual: place for usual, place in found.items() if os.path.exists(place)}


def toolchains(env: Mapping[str, str], needed: Iterable[Path]) -> set[Path]:
    """`needed` may hold virtual environments, whose interpreters are elsewhere."""
    named = [Path(entry) for name in _NAMING_FOLDERS for entry in env.get(name, "").split(os.pathsep)]
    found = {*_engine(), *named, *home_folders(env).values(), *_from_path(env.get("PATH", os.defpath))}
    found = set(filter(_is_narrow, found))
    return found | set(filter(_is_narrow, (path for each in (*found, *needed) for path in _behind_venv(each))))


def editable_installs(folders: Iterable[Path]) -> set[Path]:
    found: set[Path] = set()
    for packages in (each for folder in folders for each in _site_packages(folder)):
        with suppress(OSError, ValueError, KeyError):
            for file in packages.glob("*.pth"):
                found |= {Path(line) for line in file.read_text(encoding="utf-8").splitlines() if line.startswith("/")}
            for file in packages.glob("*.dist-info/direct_url.json"):
                if (origin := json.loads(file.read_bytes())).get("dir_info", {}).get("editable"):
                    found.add(Path(unquote(origin["url"].removeprefix("file://"))))
    return set(filter(_is_narrow, found))


def _site_packages(folder: Path) -> Iterable[Path]:
    return folder.glob("lib/python*/site-packages") if os.path.exists(folder / "pyvenv.cfg") else ()


def _is_narrow(path: Path) -> bool:
    """No tool is a reason to show the whole home folder or the shared temporary one."""
    if not path.is_absolute() or not os.path.exists(path):
        return False
    real = path.resolve()
    return not any(broad.is_relative_to(real) for broad in _broad_folders(Path.home()))


@cache
def _broad_folders(home: Path) -> list[Path]:
    return [Path(each).resolve() for each in (home / ".local/share", home / ".config", "/tmp", tempfile.gettempdir())]


def _engine() -> list[Path]:
    packages = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    data = (resources.PACKAGE, resources.SCHEMAS, resources.RECIPES)
    return [*_installation(Path(sys.executable).resolve().parent), Path(sys.prefix), *packages, *data]


@cache
def _from_path(search: str) -> frozenset[Path]:
    found: set[Path] = set()
    for folder in filter(_is_narrow, map(Path, search.split(os.pathsep))):
        found.update(_installation(folder))
        if str(folder.resolve()) not in ("/usr/bin", "/usr/sbin"):  # Their thousands of links stay in the system.
            for target in _link_targets(folder):
                found.update((target, *(_installation(target.parent) if target.parent.name == "bin" else ())))
    return frozenset(found)


def _link_targets(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return [Path(entry).resolve() for entry in entries if entry.is_symlink() and entry.is_file()]
    except OSError:
        return []


def _installation(programs: Path) -> list[Path]:
    """A folder of programs, and what belongs with it."""
    prefix = programs.parent
    if programs.name != "bin":
        return [programs]
    if _is_narrow(prefix) and any(os.path.exists(prefix / mark) for mark in _INSTALLATION_MARKS):
        return [prefix]
    return [programs, *(prefix / name for name in ("lib", "lib64", "libexec", "include"))]


def _behind_venv(folder: Path) -> Iterator[Path]:
    """The installation of its interpreter. A command may have written the link, so it must lead to a real Python."""
    with suppress(OSError, RuntimeError):
        python = folder / "bin/python"
        real = python.resolve()
        if real.parent.name == "bin" and real.name.startswith(("python", "pypy")) and real.is_file():
            yield from _installation(real.parent)
            if (named := python.parent / python.readlink()).resolve() == real:
                yield named
