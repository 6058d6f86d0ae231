"""The home folder of a project's install commands. Package managers keep their caches in it, and not in the user's."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from mini_ork.context import environ

# How package managers reach a registry and log in to it. None of these says where to install.
_REGISTRY_VARIABLE = re.compile(
    r"(?i)(https?|all|no)_proxy|go(proxy|private|noproxy|sumdb|nosumdb)|curl_ca_bundle|netrc|npm_token|node_auth_token"
    r"|(pip|uv|poetry|npm_config|yarn|corepack|cargo)_\w*"
    r"(index|registr|find_links|auth|token|basic|cert|cafile|trusted|tls|proxy|config_file|userconfig)\w*"
)
# Settings and logins, from the user's home folder.
_SETTINGS = (
    *(".netrc", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pip", ".gemrc", ".bundle/config", ".gitconfig", ".ssh"),
    *(".git-credentials", ".cargo/config.toml", ".cargo/credentials.toml", ".gradle/gradle.properties"),
    *(f".config/{tool}" for tool in ("pip", "uv", "pypoetry", "pnpm", "go/env", "git", "gh", "mise")),
    *(f"Library/Application Support/{tool}" for tool in ("pip", "pypoetry", "go/env")),
)
# Packages that tools keep outside a project: their folder, and the variable and value that lead a tool there.
_DOWNLOADS = (
    (".cargo/registry", "CARGO_HOME", "{home}/.cargo"),
    (".cargo/git", "CARGO_HOME", "{home}/.cargo"),
    ("go/pkg/mod", "GOMODCACHE", "{home}/go/pkg/mod"),
    (".m2/repository", "MAVEN_OPTS", "-Dmaven.repo.local={home}/.m2/repository"),
    (".cache/node/corepack", "COREPACK_HOME", "{home}/.cache/node/corepack"),
    (".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", "{home}/.cache/ms-playwright"),
    (".yarn/berry", "YARN_GLOBAL_FOLDER", "{home}/.yarn/berry"),
)
_CACHES = {
    "HOME": "",
    "XDG_CACHE_HOME": ".cache",
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "GOCACHE": ".cache/go-build",
    "GRADLE_USER_HOME": ".gradle",
    "npm_config_cache": ".npm",
    "PNPM_HOME": ".pnpm",
}


def registry_variables() -> dict[str, str]:
    return {name: value for name, value in environ().items() if _REGISTRY_VARIABLE.fullmatch(name)}


class PackageCache:
    def __init__(self, storage: Path) -> None:
        self.path = storage / "packages"

    def prepare(self, toolchains: Mapping[str, Path]) -> dict[str, str]:
        """Link the user's settings and `toolchains` into it. Returns the variables for an install command."""
        self.path.mkdir(exist_ok=True)
        links = {name: Path.home() / name for name in _SETTINGS} | dict(toolchains)
        for name in links.keys() - {folder for folder, _, _ in _DOWNLOADS}:
            if os.access(links[name], os.R_OK) and not os.path.lexists(self.path / name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).symlink_to(links[name])
        caches = {name: str(self.path / folder) for name, folder in _CACHES.items()}
        return caches | {name: value.format(home=self.path) for _, name, value in _DOWNLOADS}

    @property
    def settings(self) -> tuple[Path, ...]:
        """The user's files that it links to. Only an install command may be given them."""
        return tuple(Path.home() / name for name in _SETTINGS)

    @property
    def downloads(self) -> tuple[Path, ...]:
        """The folders of packages that the project's other commands need to read."""
        return tuple(self.path / folder for folder, _, _ in _DOWNLOADS if (self.path / folder).is_dir())

    @property
    def variables(self) -> dict[str, str]:
        """What leads those commands to `downloads`."""
        filled = ((name, value) for folder, name, value in _DOWNLOADS if (self.path / folder).is_dir())
        return {name: value.format(home=self.path) for name, value in filled}
