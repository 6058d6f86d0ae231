# ruff: noqa: PTH110, PTH112  # The methods of Path raise in a folder that may not be searched.
"""What programs need to read in order to run: parts of the system, and what the environment leads to."""

import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from glob import glob
from pathlib import Path

from mini_ork import resources
from mini_ork.dispatch.sandbox import views
from mini_ork.dispatch.sandbox.views import PendingView
from mini_ork.vcs.files import NODE_MODULES

Readable = Path | PendingView  # Shown whole, or in part.

# A prefix also holds etc, var and src, which are where settings, databases and people's projects go.
_PREFIXES = ("", "/usr", "/usr/local", "/opt/homebrew", "/opt/local", "/home/linuxbrew/.linuxbrew")
_IN_A_PREFIX = "bin sbin lib lib32 lib64 libexec include share"
_LIBRARIES = ("lib", "lib64", "libexec", "include")
_IN_HOMEBREW = "Cellar Frameworks opt etc/openssl*/cert.pem etc/openssl*/openssl.cnf etc/ca-certificates"
_IN_ETC = (
    "ld.so.cache ld.so.conf* ld-musl* alternatives passwd group nsswitch.conf shells *-release debian_version "
    "hosts host.conf hostname resolv.conf gai.conf services protocols localtime timezone locale.alias locale.conf "
    "ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies pki/ca-trust pki/java pki/tls/certs "
    "pki/tls/cert.pem pki/tls/openssl.cnf mime.types */mime.types */conf/mime.types magic fonts terminfo xml "
    "python3* perl php php.ini php.d R java java-* maven/m2.conf maven/logging mono ImageMagick-* texmf chromium.d "
    "postgresql-common/user_clusters"
)
_ELSEWHERE = "/sys /snap /nix/store /usr/games /usr/java /usr/*-linux-* /usr/lib*"
_ON_MACOS = (  # Not /System/Volumes, through which all of the user's files can be reached.
    "/System/Library /System/Cryptexes/* /Library/Apple /Library/Developer/CommandLineTools /Library/Frameworks "
    "/Library/Java /Library/Preferences/com.apple.dt.Xcode.plist /var/db/dyld /var/db/timezone /var/select"
)
_XCODE_LINK = Path("/var/db/xcode_select_link")
# Where each tool keeps its programs and packages: the variable that moves it, its usual place in the home folder, and
# the parts to take when credentials lie beside them.
_MANAGED = (
    ("PYENV_ROOT", ".pyenv", ""),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""),
    ("", ".local", "bin lib/python* lib/node_modules lib/*.so*"),
    ("NVM_DIR", ".nvm", "nvm.sh nvm-exec alias versions/*/*/bin versions/*/*/lib versions/*/*/include"),
    ("VOLTA_HOME", ".volta", "bin tools"),
    ("PNPM_HOME", ".local/share/pnpm", ""),
    ("", ".cache", "node/corepack ms-playwright"),
    ("ASDF_DATA_DIR", ".asdf", ""),
    ("", ".tool-versions", ""),
    ("MISE_DATA_DIR", ".local/share/mise", ""),
    ("RBENV_ROOT", ".rbenv", ""),
    ("RUSTUP_HOME", ".rustup", ""),
    ("CARGO_HOME", ".cargo", "bin registry git"),
    ("GOPATH", "go", "bin pkg/mod"),
    ("", ".m2", "repository wrapper/dists"),
    ("GRADLE_USER_HOME", ".gradle", "caches/modules-2 wrapper/dists"),
)
_NAMING_INSTALLATIONS = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "GOROOT", "GOMODCACHE", "JAVA_HOME", "DOTNET_ROOT", "GEM_HOME", "GEM_PATH"),
    *("ASDF_DIR", "SDKROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
# What is taken from each folder of a search path, if it lies in a project.
_SEARCH_PATHS = {
    "LD_LIBRARY_PATH": views.libraries_view,
    "PKG_CONFIG_PATH": views.libraries_view,
    "PYTHONPATH": views.modules_view,
    "NODE_PATH": views.package_view,
}
# These name folders that a tool writes to. Without them it uses the private home folder.
MOVED = ("CARGO_HOME", "GOPATH", "GOCACHE", "UV_CACHE_DIR", "GRADLE_USER_HOME")
_SELF_CONTAINED_MARKS = ("pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jvm.cfg", "Resources/Python.app")
_RUNTIME_MARKS = ("include/node", "lib/python*/os.py")
_QUOTED_PATH = re.compile(r"""['"](/[^'"\n]+)['"]""")


@cache
def system() -> frozenset[Path]:
    """Of the system's folders, those that programs need and that every user may read."""
    patterns = [f"{prefix}/{name}" for prefix in _PREFIXES for name in _IN_A_PREFIX.split()]
    patterns += [f"{prefix}/{name}" for prefix in _PREFIXES[2:] for name in _IN_HOMEBREW.split()]
    patterns += [*(f"/etc/{name}" for name in _IN_ETC.split()), *_ELSEWHERE.split(), *_ON_MACOS.split()]
    found = [Path(match) for pattern in patterns for match in glob(pattern)]  # noqa: PTH207
    found += developer_tools(_XCODE_LINK)
    return frozenset(path for path in found if os.path.exists(path) and path.stat().st_mode & stat.S_IROTH)


def developer_tools(link: Path) -> list[Path]:
    """Where Apple's /usr/bin/git, cc and python3 find the real programs. Xcode's need the rest of its bundle."""
    if not os.path.exists(link):
        return []
    folder = link.resolve()
    return [folder.parent if folder.parent.name == "Contents" else folder]


def home_folders(env: Mapping[str, str]) -> dict[str, Path]:
    """Each tool's folder that exists, by its usual path from the home folder."""
    found: dict[str, Path] = {}
    for variable, usual, parts in _MANAGED:
        root = Path(env.get(variable, "").split(os.pathsep)[0] or Path.home() / usual)
        if os.path.exists(root):
            places = [place for part in parts.split() for place in root.glob(part)] if parts else [root]
            found |= {str(usual / place.relative_to(root)): place for place in places}
    return found


def toolchains(env: Mapping[str, str], needed: Iterable[Path]) -> set[Readable]:
    """What the programs in `env` must read. `needed` may hold virtual environments whose Python is elsewhere."""
    found: set[Readable] = {*_engine(), *_from_path(env.get("PATH", os.defpath))}
    for usual, place in home_folders(env).items():
        if usual == ".local/bin":  # People keep more than programs there.
            found.update(_from_path(str(place)))
        elif _is_narrow(place):
            found.add(place)
    for name in _NAMING_INSTALLATIONS:
        found.update(tool for folder in _entries(env.get(name, "")) for tool in _whole(folder))
    for name, select in _SEARCH_PATHS.items():
        found.update(_searched(PendingView(select, folder)) for folder in _entries(env.get(name, "")))
    folders = [*(each for each in found if isinstance(each, Path)), *needed]
    return found | {tool for folder in folders for tool in _behind_venv(folder)}


def editable_installs(environments: Iterable[Path]) -> set[Readable]:
    """The sources that .pth files lead to, by a path or through the import hook that they load."""
    found: set[Readable] = set()
    for file in (each for folder in environments for each in _pth_files(folder)):
        with suppress(OSError, ValueError):
            text = file.read_text(encoding="utf-8")
            folders = filter(_is_narrow, (Path(line) for line in text.splitlines() if line.startswith("/")))
            found.update(each if _holds_packages(each) else PendingView(views.modules_view, each) for each in folders)
            for hook in re.findall(r"(?m)^import (_\w*editable\w*)", text):
                names = _QUOTED_PATH.findall(file.with_name(f"{hook}.py").read_text(encoding="utf-8"))
                found.update(tool for name in names for tool in _mapped(Path(name)))
    return found


def _pth_files(folder: Path) -> Iterable[Path]:
    if any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta")):
        return folder.glob("lib/python*/site-packages/*.pth")
    return ()


def _mapped(path: Path) -> Iterator[Readable]:
    """A hook names a package's folder, its __init__.py, or a module with or without its suffix."""
    path = path.parent if path.name == "__init__.py" else path
    if os.path.isdir(path):
        yield from [PendingView(views.package_view, path)] if _is_narrow(path) else []
    else:
        yield from filter(_is_narrow, [path if path.suffix in (".py", ".so") else Path(f"{path}.py")])


def _entries(search: str) -> list[Path]:
    return list(filter(_is_narrow, map(Path, search.split(os.pathsep))))


def _holds_packages(folder: Path) -> bool:
    return folder.name.endswith("-packages") or NODE_MODULES in folder.parts


def _searched(part: PendingView) -> Readable:
    is_source = os.path.isdir(part.folder) and views.in_project(part.folder) and not _holds_packages(part.folder)
    return part if is_source else part.folder


def _is_narrow(path: Path) -> bool:
    """Whether the path exists and may be shown for a tool: never the home folder, /tmp or a whole prefix."""
    if not path.is_absolute() or not os.path.exists(path):
        return False
    return os.path.realpath(path) not in _broad_folders(Path.home())


@cache
def _broad_folders(home: Path) -> set[str]:
    in_home = (f"{home}/{name}" for name in (".local/share", ".local/state", ".config", ".cache"))
    folders = [Path(each).resolve() for each in (*in_home, *_PREFIXES[1:], "/etc", "/tmp", tempfile.gettempdir())]
    return {str(each) for folder in folders for each in (folder, *folder.parents)}


@cache
def _engine() -> list[Readable]:
    packages = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    data = (resources.PACKAGE, resources.SCHEMAS, resources.TEMPLATES, resources.RECIPES)
    programs = (Path(sys.executable).resolve().parent, Path(sys.prefix, "bin"), Path(sys.base_prefix, "bin"))
    return [*(tool for folder in programs for tool in _installation(folder)), *packages, *data]


@cache
def _from_path(search: str) -> frozenset[Readable]:
    found: set[Readable] = set()
    covered = tuple(f"{os.path.realpath(folder)}/" for folder in system())
    for folder in _entries(search):
        found.update(_installation(folder))
        if str(folder.resolve()) in ("/usr/bin", "/usr/sbin"):  # Their thousands of links stay in the system.
            continue
        for link in _linked_programs(folder):
            if not (target := os.path.realpath(link)).startswith(covered):
                found.add(link)
                if (home := Path(target).parent).name == "bin" or NODE_MODULES in home.parts:
                    found.update(_installation(home))
    return frozenset(found)


def _linked_programs(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_symlink() and views.is_program(entry.path)]
    return []


def _installation(programs: Path) -> list[Readable]:
    """A folder of programs, and what belongs with it. Only what was installed, and holds nothing else, is whole."""
    prefix, only_programs = programs.parent, PendingView(views.programs_view, programs)
    if NODE_MODULES in programs.parts:
        return [Path(*programs.parts[: programs.parts.index(NODE_MODULES) + 1])]
    if programs.name != "bin" or not _is_narrow(prefix):
        system_wide = programs.parts[1:2] in (("opt",), ("usr",)) and _is_narrow(programs)
        return [programs if system_wide and not views.in_project(programs) else only_programs]
    if any(os.path.exists(prefix / mark) for mark in _SELF_CONTAINED_MARKS):
        return _whole(prefix)
    if any(any(prefix.glob(mark)) for mark in _RUNTIME_MARKS):
        return [prefix / name for name in _IN_A_PREFIX.split()]
    libraries = [prefix / name for name in _LIBRARIES if os.path.isdir(prefix / name)]
    if views.in_project(prefix):
        return [only_programs, *(PendingView(views.package_view, folder) for folder in libraries)]
    return [programs, *libraries] if libraries else [only_programs]


def _whole(prefix: Path) -> list[Readable]:
    """A virtual environment can be made in a project's own root."""
    if views.is_project(prefix):
        return [prefix / name for name in ("pyvenv.cfg", "bin", *_LIBRARIES)]
    return [prefix]


def _behind_venv(folder: Path) -> Iterator[Readable]:
    """The installation of its interpreter. A command may have written the link, so it must lead to a real Python."""
    python = folder / "bin/python"
    if os.path.exists(python):
        real = python.resolve()
        if real.parent.name == "bin" and real.name.startswith(("python", "pypy")) and views.is_program(real):
            yield from (python, *_installation(real.parent))
