"""The packages that a project names in its root folder, and the versions at which it holds them."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from mini_ork.errors import MiniOrkError

Manager = Literal["npm", "pip", "uv"]
Files = Mapping[str, str]  # The text of each dependency file, by path.
NPM_LOCKS = ("npm-shrinkwrap.json", "package-lock.json")
NPM_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies")
REQUIREMENTS = re.compile(r"([^/]*(requirements|constraints)[^/]*|requirements/[^/]+)\.(txt|in)")
_READ_BY_MANAGERS = ("package.json", *NPM_LOCKS, ".npmrc", "pyproject.toml", "uv.lock", "uv.toml", ".python-version")
_OTHER_NODE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "Yarn", "bun.lock": "Bun", "bun.lockb": "Bun"}
_OTHER_MANAGERS = {
    **_OTHER_NODE_MANAGERS,
    "poetry.lock": "Poetry",
    "pdm.lock": "PDM",
    "Pipfile": "Pipenv",
    "go.mod": "Go",
    "Cargo.toml": "Cargo",
    "pom.xml": "Maven",
    "build.gradle": "Gradle",
    "build.gradle.kts": "Gradle",
    "Gemfile": "Bundler",
    "composer.json": "Composer",
}
_NPM_RANGE = re.compile(r"([~^]?)(\d+\.\d+\.\d+)")


class Package(NamedTuple):
    name: str
    manager: Manager
    version: str
    allowed: str = ""  # Python: the project's bounds, which an upgrade keeps to. npm: its operator, such as "^".
    is_locked: bool = True  # If not, `version` is the lowest that the project accepts.


class Declared(NamedTuple):
    packages: list[Package]
    skipped: dict[str, str]  # Why a package, or a whole file, cannot be upgraded.


def is_dependency_file(path: str) -> bool:
    return path in _READ_BY_MANAGERS or path in _OTHER_MANAGERS or bool(REQUIREMENTS.fullmatch(path))


def digests(files: Files) -> dict[str, str]:
    """Line ends do not count, since git may convert them."""
    return {path: hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest() for path, text in files.items()}


def read_declared(files: Files) -> Declared:
    found = Declared([], {path: f"{name} is not supported" for path, name in _OTHER_MANAGERS.items() if path in files})
    files = {path: text.removeprefix("\ufeff") for path, text in files.items()}
    try:
        if "package.json" in files and found.skipped.keys().isdisjoint(_OTHER_NODE_MANAGERS):
            _read_npm(files, found)
        if "uv.lock" in files and "pyproject.toml" in files:
            _read_uv(files, found)
        else:
            _read_requirements(files, found)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        message = f"one of {', '.join(sorted(files))} is malformed: {error}"
        raise MiniOrkError(message, "run the project's package manager, and mend what it reports") from error
    return found


def same_name(one: str, other: str) -> bool:
    return canonicalize_name(one) == canonicalize_name(other)


def requirements_in(text: str) -> Iterator[Requirement]:
    return _parsed(re.sub(r"(^|\s)(#|--hash|\\$).*", "", line) for line in text.removeprefix("\ufeff").splitlines())


def pin_of(requirement: Requirement) -> str | None:
    exact = (each.version for each in requirement.specifier if each.operator == "==" and "*" not in each.version)
    return next(exact, None)


def _parsed(lines: Iterable[object]) -> Iterator[Requirement]:
    for line in lines:
        try:
            requirement = Requirement(str(line))
        except InvalidRequirement:  # An option, a path, or a reference to another file or group.
            continue
        requirement.name = canonicalize_name(requirement.name)
        yield requirement


def _bounds(name: str, requirements: Iterable[Requirement]) -> str:
    own = (each for each in requirements if each.name == name and not pin_of(each))
    return ",".join(sorted({str(bound) for each in own for bound in each.specifier}))


def _read_npm(files: Files, found: Declared) -> None:
    manifest = json.loads(files["package.json"])
    ranges = {name: wanted for section in NPM_SECTIONS for name, wanted in manifest.get(section, {}).items()}
    if manifest.get("workspaces") or any(each.startswith(("file:", "link:", ".")) for each in ranges.values()):
        found.skipped["package.json"] = "workspaces and dependencies on local paths are not supported"
        return
    lock = json.loads(next((files[name] for name in NPM_LOCKS if name in files), "{}"))
    for name, wanted in ranges.items():
        entry = lock.get("packages", {}).get(f"node_modules/{name}") or lock.get("dependencies", {}).get(name, {})
        version = entry.get("version", "")
        plain = _NPM_RANGE.fullmatch(wanted)
        if plain and _NPM_RANGE.fullmatch(version or plain[2]):
            found.packages.append(Package(name, "npm", version or plain[2], plain[1], is_locked=bool(version)))
        else:
            found.skipped[name] = f'"{wanted}" is not a release in the form 1.2.3, ^1.2.3 or ~1.2.3'


def _read_uv(files: Files, found: Declared) -> None:
    data, locked = tomllib.loads(files["pyproject.toml"]), tomllib.loads(files["uv.lock"]).get("package", [])
    project, uv = data.get("project", {}), data.get("tool", {}).get("uv", {})
    own_sources = uv.keys() & {"workspace", "sources", "index", "index-url", "extra-index-url", "override-dependencies"}
    computed = {"dependencies", "optional-dependencies"}.intersection(project.get("dynamic", ()))
    if own_sources or computed:
        cause = f"tool.uv.{min(own_sources)}" if own_sources else f"dynamic {min(computed)}"
        found.skipped["uv.lock"] = f"pyproject.toml has {cause}, which is not supported"
        return
    groups = [
        project.get("dependencies", []),
        uv.get("dev-dependencies", []),
        *project.get("optional-dependencies", {}).values(),
        *data.get("dependency-groups", {}).values(),
    ]
    requirements = list(_parsed(line for group in groups for line in group))
    for name in sorted({each.name for each in requirements}):
        if versions := [each["version"] for each in locked if each["name"] == name and "registry" in each["source"]]:
            found.packages.append(Package(name, "uv", max(versions, key=Version), _bounds(name, requirements)))


def _read_requirements(files: Files, found: Declared) -> None:
    texts = {path: text for path, text in files.items() if REQUIREMENTS.fullmatch(path)}
    requirements = [each for text in texts.values() for each in requirements_in(text)]
    hashed = {each.name for text in texts.values() if "--hash" in text for each in requirements_in(text)}
    if "pyproject.toml" in files and not texts:
        found.skipped["pyproject.toml"] = "no uv.lock or requirements file holds its packages at a version"
    for name in sorted({each.name for each in requirements}):
        pins = {pin for each in requirements if each.name == name and (pin := pin_of(each))}
        if name in hashed:
            found.skipped[name] = "it is pinned with hashes, which only the tool that wrote them can renew"
        elif len(pins) == 1:
            found.packages.append(Package(name, "pip", pins.pop(), _bounds(name, requirements)))
        else:
            found.skipped[name] = "it is pinned at several versions" if pins else "it is not pinned with =="
