"""The variables with which a project's command finds the project's tools, and the code of its own checkout."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

GUEST = Path(__file__).with_name("guest")

_NODE_PRELOAD = f'--require="{GUEST}/node/preload.cjs"'  # It does nothing until a test step asks for results.
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# The dependencies are borrowed and there is no network, so nothing may sync them or look for newer ones.
_QUIET = {
    "UV_NO_SYNC": "1",
    "UV_NO_CACHE": "1",
    "npm_config_update_notifier": "false",
    "npm_config_yes": "false",
    "pnpm_config_verify_deps_before_run": "false",
    "NO_COLOR": "1",
    "CI": "1",
}
# pnpm 10 reads only npm's prefix, and npm warns of settings that it does not know.
_PNPM = {"npm_config_manage_package_manager_versions": "false", "npm_config_verify_deps_before_run": "false"}
# Without these, a tool that lacks a package waits for the network before it says so.
OFFLINE = {"GOPROXY": "off", "CARGO_NET_OFFLINE": "true", "MAVEN_ARGS": "--offline"}
# Maven refuses a file that came from a mirror which it does not know, and the user's settings are out of its sight.
MAVEN_OPTION = "-Daether.enhancedLocalRepository.trackingFilename=_untracked"


def redirecting(env: Mapping[str, str], checkout: Path, origins: Iterable[Path]) -> dict[str, str]:
    """`env`, with Python's imports from any of `origins`, or from those that it names already, led to `checkout`."""
    return {
        **env,
        "PYTHONPATH": _prepended([GUEST], env.get("PYTHONPATH", "")),
        "MINI_ORK_CHECKOUT": str(checkout),
        "MINI_ORK_ORIGINS": _prepended(origins, env.get("MINI_ORK_ORIGINS", "")),
    }


def project_environment(env: Mapping[str, str], checkout: Path, folder: str, origins: Iterable[Path]) -> dict[str, str]:
    """`env`, for a command in that folder of `checkout`. The nearest dependency folders come first on PATH."""
    cwd = checkout / folder
    upward = [checkout / up for up in (Path(folder), *Path(folder).parents)]
    venv = _find_venv(upward, env)
    programs = [*([venv / "bin"] if venv else []), *(up / "node_modules/.bin" for up in upward)]
    sources = [cwd] if os.path.lexists(cwd / "src/__init__.py") else [cwd / "src", cwd]
    return {
        **redirecting(env, checkout, origins),
        **_QUIET,
        **(_PNPM if any(os.path.lexists(up / "pnpm-lock.yaml") for up in upward) else {}),
        "MAVEN_OPTS": f"{MAVEN_OPTION} {env.get('MAVEN_OPTS', '')}".strip(),
        **({"VIRTUAL_ENV": str(venv), "UV_PROJECT_ENVIRONMENT": str(venv)} if venv else {}),
        "PATH": _prepended(programs, env.get("PATH", os.defpath)),
        "NODE_OPTIONS": f"{_NODE_PRELOAD} {env.get('NODE_OPTIONS', '')}".strip(),
        "MINI_ORK_NODE_PRELOAD": _NODE_PRELOAD,
        "MINI_ORK_GUEST": str(GUEST),
        "MINI_ORK_SOURCES": _prepended(sources, ""),
    }


def keeping_guest(line: str) -> str:
    """A shell line that sets PYTHONPATH or NODE_OPTIONS would otherwise lose the guests."""
    line = re.sub(r"\bNODE_OPTIONS=", 'NODE_OPTIONS="$MINI_ORK_NODE_PRELOAD "', line)
    return re.sub(r"\bPYTHONPATH=", 'PYTHONPATH="$MINI_ORK_GUEST":', line)


def plain(output: str, checkout: Path) -> str:
    """Without colours or the checkout's own path, so that the output of two checkouts can be compared."""
    inside = _COLOUR.sub("", output).replace(f"file://{checkout}/", "").replace(f"{checkout}/", "")
    return re.sub(rf"{re.escape(str(checkout))}(?![\w.-])", ".", inside)


def _find_venv(folders: list[Path], env: Mapping[str, str]) -> Path | None:
    places = [folder / name for folder in folders for name in (".venv", "venv")]
    if active := env.get("VIRTUAL_ENV"):
        places.append(Path(active))
    # A checkout's folder holds links to the real one.
    return next(
        ((place / "bin").resolve().parent for place in places if os.access(place / "bin/python", os.X_OK)), None
    )


def _prepended(paths: Iterable[Path], others: str) -> str:
    return os.pathsep.join(dict.fromkeys(filter(None, (*map(str, paths), *others.split(os.pathsep)))))
