"""The commands behind the upgrade recipes. Each works in the current folder, and writes JSON to FILE.

    outdated FILE PACKAGES EXCLUDE LEVEL LIMIT    PACKAGES and EXCLUDE are JSON lists of names or globs
    apply FILE PACKAGE VERSION MANAGER

A failure is answered on stdout, as a verifier does.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.version import Version

from mini_ork.errors import MiniOrkError
from mini_ork.upgrades import managers
from mini_ork.upgrades.declared import Files, Package, digests, is_dependency_file, read_declared, same_name

_SUPPORTED = "use it on a package.json, on requirements files with == pins, or on a pyproject.toml with uv.lock"


def list_outdated(files: Files, choice: str, exclusion: str, level: str, most: str) -> dict[str, Any]:
    wanted, excluded, limit = json.loads(choice), json.loads(exclusion), int(most)
    packages, skipped = read_declared(files)
    if not packages:
        causes = "".join(f"\n  {name}: {why}" for name, why in skipped.items())
        raise MiniOrkError(f"the root folder names no package that can be upgraded{causes}", _SUPPORTED)
    names = [*(each.name for each in packages), *skipped]
    if unknown := [pattern for pattern in wanted if not any(_matches(name, [pattern]) for name in names)]:
        raise MiniOrkError(f"the project does not depend on {', '.join(unknown)}", f"choose from {', '.join(names)}")

    def target(package: Package) -> str:
        if package.manager != "npm" and package.name not in managers.installed_in_python():
            skipped[package.name] = "it is not installed where the tests run, so they cannot judge it"
            return package.version
        try:
            return managers.newest(package, level, files)
        except managers.Unavailable as error:
            skipped[package.name] = f"the registry offers no usable release: {error}"
            return package.version

    chosen = [each for each in packages if _matches(each.name, wanted or ["*"]) and not _matches(each.name, excluded)]
    with ThreadPoolExecutor(4) as pool:
        targets = list(pool.map(target, chosen))
    if chosen and all(each.name in skipped for each in chosen):
        causes = "".join(f"\n  {each.name}: {skipped[each.name]}" for each in chosen)
        raise MiniOrkError(f"no package could be checked{causes}", "install the dependencies, or set `setup`")
    outdated = [
        {"package": each.name, "manager": each.manager, "current": each.version, "version": version}
        for each, version in zip(chosen, targets, strict=True)
        if version != each.version
    ]
    # Small steps go first: they seldom fail, so those that fail every night do not use up the limit.
    outdated.sort(key=lambda each: _step(Version(each["current"]), Version(each["version"])))
    skipped |= {each["package"]: f"it is outdated, but past the limit of {limit}" for each in outdated[limit:]}
    return {"outdated": outdated[:limit], "skipped": dict(sorted(skipped.items()))}


def apply_upgrade(files: Files, name: str, version: str, manager: str) -> dict[str, Any]:
    package = _find(name, manager, files)
    if Version(version) <= Version(package.version):
        raise managers.Unavailable(f"{name} is at {package.version} already")
    changed = managers.upgraded(package, version, files)
    reached = _find(name, manager, changed).version
    if Version(reached) <= Version(package.version):
        raise managers.Unavailable(f"{name} stays at {reached}: the project's bounds or other packages hold it there")
    for path, text in changed.items():
        if text != files[path]:
            Path(path).write_bytes(text.encode())
    return {"package": package.name, "from": package.version, "to": reached, "files": digests(changed)}


def _find(name: str, manager: str, files: Files) -> Package:
    packages, skipped = read_declared(files)
    for package in packages:
        if same_name(package.name, name) and manager in ("any", package.manager):
            return package
    causes = [f"{each}: {why}" for each, why in skipped.items() if same_name(each, name) or each in files]
    raise MiniOrkError("\n".join([f"the project holds {name} at no version that can be upgraded", *causes]), _SUPPORTED)


def _step(old: Version, new: Version) -> tuple[bool, bool]:
    return new.major > old.major, new.release[:2] > old.release[:2]


def _matches(name: str, patterns: list[str]) -> bool:
    return any(same_name(name, pattern) or fnmatchcase(name, pattern) for pattern in patterns)


def _dependency_files() -> Files:
    paths = (path for pattern in ("*", "requirements/*") for path in Path().glob(pattern))
    found = (path for path in paths if is_dependency_file(str(path)) and path.is_file() and not path.is_symlink())
    return {str(path): path.read_bytes().decode(errors="replace") for path in sorted(found)}


def main(action: str, output: str, *words: str) -> None:
    try:
        result = (list_outdated if action == "outdated" else apply_upgrade)(_dependency_files(), *words)
    except managers.Unavailable as error:
        print(json.dumps({"verdict": "fail", "detail": str(error)}))
    except MiniOrkError as error:
        print(json.dumps({"verdict": "unverified", "detail": error.detail}))
    else:
        Path(output).write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
