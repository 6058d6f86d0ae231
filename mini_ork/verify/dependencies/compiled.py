"""Go, Cargo, Maven and Gradle. They pick exact versions from a shared store, which only has to hold them."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from mini_ork.vcs.files import is_folder, parents
from mini_ork.verify.dependencies.installer import Installer, NotInstalled, Supply
from mini_ork.verify.environment import MAVEN_OPTION

_STORE = "node_modules"  # A name that no tree's rules can keep out of an installation.
_FIXTURE = re.compile(r"(^|/)(testdata|fixtures|resources|vendor)/")
_CARGO_SETTINGS = r"(^|/)(\.cargo(/.*)?|rust-toolchain(\.toml)?|\.tool-versions)$"
_UNRESOLVED = re.compile(r".*(in offline mode|for offline mode|Could not resolve).*")


def supply_go(installer: Installer, changed: list[str]) -> Supply:
    present = installer.files(installer.tree)
    roots = [root for root in _roots(installer, changed, "go.mod") if f"{root}vendor/modules.txt" not in present]
    if _all_succeed(installer, "GOPROXY=off GOTOOLCHAIN=local go list -deps -test ./... >/dev/null", roots):
        return Supply()

    def commands(checkout: Path) -> None:
        # Only from the proxy: a module's path is an address that the change chose.
        line = (
            'proxies=$(GOTOOLCHAIN=local go env GOPROXY); GOPROXY="${proxies//direct/off}" GOTOOLCHAIN=local '
            f"GONOPROXY=none GOVCS='*:off' GOFLAGS=-modcacherw GOMODCACHE={_store(checkout)} go mod download"
        )
        for root in roots:
            installer.download(line, checkout / root, checkout, [".config/go/env"])

    return _fetched(installer, "go", commands, "GOMODCACHE")


def supply_cargo(installer: Installer, changed: list[str]) -> Supply:
    roots = _roots(installer, changed, "Cargo.toml", outermost=True)
    if _all_succeed(installer, "cargo tree --offline >/dev/null", roots):
        return Supply()
    installer.refuse_new_addresses(changed)

    def commands(checkout: Path) -> None:
        installer.restore_settings(checkout, _CARGO_SETTINGS)
        # Cargo reads its settings from its home, and the logins must not stay there.
        store, rustup = _store(checkout), shlex.quote(installer.env.get("RUSTUP_HOME", str(Path.home() / ".rustup")))
        line = (
            f"mkdir -p ~/.cargo {store}/registry && ln -s {store}/registry ~/.cargo/registry && "
            f"CARGO_HOME=~/.cargo RUSTUP_HOME={rustup} cargo fetch"
        )
        for root in roots:
            installer.download(line, checkout / root, checkout, [".cargo/config.toml", ".cargo/credentials.toml"])

    return _fetched(installer, "cargo", commands, "CARGO_HOME")


def supply_maven(installer: Installer, changed: list[str]) -> Supply:
    return _require_resolved(
        installer, f"mvn -o -B -q {MAVEN_OPTION} test-compile", _roots(installer, changed, "pom.xml", outermost=True)
    )


def supply_gradle(installer: Installer, changed: list[str]) -> Supply:
    return _require_resolved(
        installer, "$(test -x gradlew && echo ./gradlew || echo gradle) --offline testClasses", [""]
    )


def _require_resolved(installer: Installer, line: str, roots: list[str]) -> Supply:
    """Their build files are programs, so they cannot be given the network."""
    with installer.workspace.scratch(installer.tree) as checkout:
        for root in roots:
            done = installer.offline(line, checkout.path / root, [checkout.path], check=False)
            if done.code and (found := _UNRESOLVED.search(done.stdout + done.stderr)):
                raise NotInstalled(
                    f"they are not downloaded yet, and that would run the changed build:\n{found[0][:600]}"
                )
    return Supply()


def _roots(installer: Installer, changed: list[str], manifest: str, outermost: bool = False) -> list[str]:
    """The folder of each changed project, as a prefix of paths."""
    present, roots = installer.files(installer.tree), set()
    for path in (path for path in changed if not _FIXTURE.search(path)):
        prefixes = [*(f"{folder}/" for folder in parents(path)), ""]
        if found := [prefix for prefix in prefixes if prefix + manifest in present]:
            roots.add(found[-1] if outermost else found[0])
    return sorted(roots)


def _all_succeed(installer: Installer, line: str, roots: list[str]) -> bool:
    with installer.workspace.scratch(installer.tree) as checkout:
        return not any(
            installer.offline(line, checkout.path / root, [checkout.path], check=False).code for root in roots
        )


def _store(checkout: Path) -> str:
    if os.path.lexists(checkout / _STORE) and not is_folder(checkout / _STORE):
        raise NotInstalled(f"the change puts something in the place of {_STORE}")
    return shlex.quote(str(checkout / _STORE))


def _fetched(installer: Installer, ecosystem: str, commands: Callable[[Path], None], variable: str) -> Supply:
    said = {path: installer.manifest(installer.tree, path) for path in installer.manifests(installer.tree, ecosystem)}
    store = installer.install_once(said, commands).root / _STORE
    return Supply(variables={variable: str(store)}, readable=(store,))
