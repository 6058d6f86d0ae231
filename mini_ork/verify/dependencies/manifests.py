"""What manifests and lock files say of dependencies, apart from versions, scripts, tool settings and layout."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

NODE_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
NODE_OVERRIDES = ("overrides", "resolutions", "pnpm")
PNPM_WORKSPACE_KEYS = ("packages", "catalog", "catalogs", "overrides", "patchedDependencies")
_SETUP_KEYWORDS = ("install_requires", "tests_require", "extras_require")


class PythonManifest(NamedTuple):
    """What one of Python's requirement, project or lock files calls for."""

    groups: Mapping[str, list[str]] = {}  # Lines of requirements. The group "" is always installed.
    pins: Mapping[str, list[str]] = {}  # A lock file's versions, by package, each with its markers.
    sources: object = None  # Indexes, repositories and code that computes requirements.
    ranges: object = None  # Poetry's own notation, which only its lock file makes exact.


def ecosystem_of(path: str) -> str | None:
    return next((ecosystem for pattern, ecosystem, _ in _READERS if pattern.search(path)), None)


def read_manifest(path: str, content: bytes | None) -> Any:
    """Equal for two files that call for the same packages. None if it calls for none; its text if it is malformed."""
    if content is None:
        return None
    reader = next(reader for pattern, _, reader in _READERS if pattern.search(path))
    text = content.decode("utf-8-sig", errors="replace")
    try:
        said = reader(text)
    except (ValueError, SyntaxError, TypeError, AttributeError, KeyError, configparser.Error, YAMLError):
        return text
    return None if not said or said == PythonManifest() else said


def _only(table: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: table[key] for key in keys if table.get(key)}


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines())
    return sorted(filter(None, lines))


def _groups(main: list[str], extra: Mapping[str, Any]) -> dict[str, list[str]]:
    listed = {
        name: sorted(line for line in lines if isinstance(line, str)) for name, lines in {**extra, "": main}.items()
    }
    return {name: lines for name, lines in listed.items() if lines}


def _requirements(text: str) -> PythonManifest:
    return PythonManifest(_groups([], {"file": _lines(text)}))


def _pyproject(text: str) -> PythonManifest:
    data = tomllib.loads(text)
    project, tools = data.get("project", {}), data.get("tool", {})
    uv, poetry, pdm = (tools.get(name, {}) for name in ("uv", "poetry", "pdm"))
    extra = {
        **{f"extra {name}": lines for name, lines in project.get("optional-dependencies", {}).items()},
        **{f"group {name}": lines for name, lines in data.get("dependency-groups", {}).items()},
        **{f"pdm {name}": lines for name, lines in pdm.get("dev-dependencies", {}).items()},
        "uv dev": uv.get("dev-dependencies", []),
        **{f"poetry {name}": list(each.get("dependencies", {})) for name, each in poetry.get("group", {}).items()},
        "poetry dev-dependencies": list(poetry.get("dev-dependencies", {})),
    }
    main = [*project.get("dependencies", []), *(poetry.get("dependencies", {}).keys() - {"python"})]
    sources = _only(uv, "sources", "index", "index-url", "extra-index-url", "override-dependencies")
    sources |= _only(poetry, "source") | _only(pdm, "source")
    return PythonManifest(
        _groups(main, extra), {}, sources or None, _only(poetry, "dependencies", "dev-dependencies", "group") or None
    )


def _setup_cfg(text: str) -> PythonManifest:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    extras = parser["options.extras_require"] if parser.has_section("options.extras_require") else {}
    main = parser.get("options", "install_requires", fallback="")
    return PythonManifest(_groups(_lines(main), {name: _lines(lines) for name, lines in extras.items()}))


def _setup_py(text: str) -> PythonManifest:
    nodes = list(ast.walk(ast.parse(text)))
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    given, computed = {}, []
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in _SETUP_KEYWORDS:
            value = assigned.get(ast.unparse(node.value), node.value)
            try:
                given[node.arg] = ast.literal_eval(value)
            except ValueError:
                names = [each.id for each in ast.walk(value) if isinstance(each, ast.Name) and each.id in assigned]
                computed += [ast.unparse(each) for each in (value, *(assigned[name] for name in names))]
    extra = {"tests_require": given.get("tests_require", []), **given.get("extras_require", {})}
    return PythonManifest(_groups(given.get("install_requires", []), extra), {}, computed or None)


def _python_lock(text: str) -> PythonManifest:
    pins: dict[str, list[str]] = {}
    sources = []
    for package in tomllib.loads(text).get("package", []):
        source = package.get("source", {}) | _only(package, "git", "url", "revision")
        if source.keys() <= {"registry"}:
            markers = " or ".join(f"({each})" for each in package.get("resolution-markers", ()))
            pins.setdefault(package["name"], []).append(package["version"] + (f"; {markers}" if markers else ""))
        elif source.keys().isdisjoint({"editable", "virtual"}):  # Those are the project's own.
            sources.append(source)
    return PythonManifest({}, pins, sources or None)


def _package_json(text: str) -> object:
    return _only(json.loads(text), *NODE_SECTIONS, *NODE_OVERRIDES, "workspaces")


def _package_lock(text: str) -> object:
    data = json.loads(text)
    if "packages" not in data:
        return data.get("dependencies")
    installed = {path: entry for path, entry in data["packages"].items() if "node_modules/" in path}
    return {path: _only(entry, "version", "resolved", "integrity") for path, entry in installed.items()}


def _yaml(text: str) -> Any:
    return YAML(typ="safe").load(text) or {}


def _cargo(text: str) -> object:
    data = tomllib.loads(text)
    tables = ("dependencies", "dev-dependencies", "build-dependencies", "target", "patch", "replace")
    return _only(data, *tables) | _only({"shared": data.get("workspace", {}).get("dependencies")}, "shared")


def _cargo_lock(text: str) -> object:
    return [_only(each, "name", "version", "source") for each in tomllib.loads(text)["package"] if "source" in each]


def _go(text: str) -> object:
    lines = (" ".join(line.partition("//")[0].split()) for line in text.splitlines())
    return sorted(line for line in lines if line and not line.startswith(("module ", "go ")))


def _pom(text: str) -> object:
    root = ElementTree.fromstring(text)
    properties = {each.tag.rpartition("}")[2]: each.text or "" for each in root.iterfind("{*}properties/*")}
    named = (each for tag in ("dependency", "parent") for each in root.iterfind(f".//{{*}}{tag}"))
    said = " ".join(word for each in named for word in " ".join(each.itertext()).split())
    return re.sub(r"\$\{(.*?)\}", lambda found: properties.get(found[1], found[0]), said)


def _gradle(text: str) -> object:
    return sorted(re.findall(r"[\w.-]+:[\w.-]+:[\w.${}+-]+|\blibs\.[\w.]+", text))


_TABLE: tuple[tuple[str, str, Callable[[str], object]], ...] = (
    (r"([^/]*(requirements|constraints)[^/]*|requirements/[^/]+)\.(txt|in)", "python", _requirements),
    (r"pyproject\.toml", "python", _pyproject),
    (r"setup\.cfg", "python", _setup_cfg),
    (r"setup\.py", "python", _setup_py),
    (r"(uv|poetry|pdm)\.lock", "python", _python_lock),
    (r"package\.json", "node", _package_json),
    (r"(package-lock|npm-shrinkwrap)\.json", "node", _package_lock),
    (r"pnpm-lock\.yaml", "node", lambda text: _yaml(re.sub(r"(?m)^ +deprecated: [^|>\n].*", "", text))),
    (r"pnpm-workspace\.yaml", "node", lambda text: _only(_yaml(text), *PNPM_WORKSPACE_KEYS)),
    (r"yarn\.lock", "node", lambda text: [line for line in text.splitlines() if line and line[0] != "#"]),
    (r"go\.(mod|sum)", "go", _go),
    (r"Cargo\.toml", "cargo", _cargo),
    (r"Cargo\.lock", "cargo", _cargo_lock),
    (r"pom\.xml", "maven", _pom),
    (r"build\.gradle(\.kts)?|gradle\.lockfile", "gradle", _gradle),
    (r"libs\.versions\.toml", "gradle", tomllib.loads),
)
_READERS = [(re.compile(f"(^|/)({name})$"), ecosystem, reader) for name, ecosystem, reader in _TABLE]
