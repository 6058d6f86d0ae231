"""Finds a project's test and type-check commands from its files, package by package."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from mini_ork.config.project import Task

Detector = Callable[[Path], str | None]
PYTHON = (".py", ".pyi")
JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".vue", ".svelte")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "requirements.txt", "mypy.ini")
NOT_SOURCE = {"node_modules", "venv", "site-packages", "target", "build", "dist", "__pycache__"}
_AUDIT = re.compile(r"(npx )?(aud|(npm|pnpm|yarn)(@[^;&|]+)? audit)( [^;&|]*)?")
_PYTHON_TEST = re.compile(r"((conf)?tests?|test_.*|.*_test)\.py")
_LINT = re.compile(r"npm run (-\S+ )*lint( [^;&|]*)?")
TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|spec|testdata)/"
    r"|(^|/)(test[_-][^/]*|(conftest|tests?)\.\w+)$|[._-](test|spec)\.\w+$|Tests?\.(java|kt|cs|php)$"
    # Recorded results, wherever they are kept.
    r"|(^|/)(goldens?|expected|snapshots|fixtures|test[_-]data)([_-](files|outputs?|results))?/"
    r"(?!.*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|sh|c|h|cpp)$)"
    r"|\.(snap|snapshot|ambr|golden|expected|approved)(\.(txt|json|html|xml|csv|ya?ml|md|out))?$"
    r"|(^|[/_-])(golden|expected)([_-][^/]*)?\.(txt|json|html|xml|csv|ya?ml|out)$"
)


@cache
def is_test_path(path: str) -> bool:
    return bool(TEST_PATH.search(path))


def find_tests(root: Path, paths: Sequence[str]) -> list[Task]:
    """The test commands of the packages that hold `paths`. Given every tracked file, those of the whole project."""
    return _find(root, paths, {PYTHON: _python_tests, JAVASCRIPT: _node_tests, **_compiled("test", "test")}, _make_test)


def find_typechecks(root: Path, paths: Sequence[str]) -> list[Task]:
    detectors = {PYTHON: _python_checker, JAVASCRIPT: _node_checker}
    return _find(root, paths, detectors | _compiled("build -o /dev/null", "check --message-format short"))


def same_languages(root: Path, paths: Sequence[str]) -> list[str]:
    """Every source file of the project that is in the language of one of `paths`."""
    languages = (PYTHON, JAVASCRIPT, *_compiled("", ""))
    used = tuple(suffix for each in languages if any(path.endswith(each) for path in paths) for suffix in each)
    return [name for name in source_files(root) if name.endswith(used)]


def source_files(root: Path) -> list[str]:
    found: list[str] = []
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in NOT_SOURCE and not name.startswith(".")]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(root).parts)
        found += (prefix + name for name in names)
    return found


def script_behind(command: str, folder: Path) -> str:
    """The package.json script, Makefile rule or shell script that a command runs, if it runs one."""
    if called := re.search(r"\b(?:npm|pnpm|yarn)(?:\s+(?:run|run-script|-\S+))*\s+([\w:.-]+)", command):
        return _scripts(folder).get(called[1], "")
    if called := re.search(r"\bmake(?:\s+-\S+)*\s+([\w.-]+)", command):
        rule = re.search(rf"(?m)^{re.escape(called[1])}\s*:(?!=).*(\n\t.*)*", text_of(folder / "Makefile"))
        return rule[0] if rule else ""
    if (called := re.match(r"(?:(?:ba)?sh\s+)?([\w./-]+)", command)) and not is_test_path(called[1]):
        return text_of(folder / called[1])
    return ""


def _find(
    root: Path, paths: Sequence[str], by_language: dict[tuple[str, ...], Detector], *last: Detector
) -> list[Task]:
    """Each path takes the nearest folder above it with a command for its language."""

    @cache
    def nearest(folder: Path, detectors: tuple[Detector, ...]) -> tuple[Task, ...]:
        package = folder == Path() or not is_test_path(f"{folder}/")
        commands = [command for detect in detectors if package and (command := detect(root / folder))]
        commands = commands or [command for detect in last if package and (command := detect(root / folder))]
        if commands or folder == Path():
            return tuple(Task(folder.as_posix(), command) for command in commands)
        return nearest(folder.parent, detectors)

    known = [(path, (each,)) for path in paths for suffixes, each in by_language.items() if path.endswith(suffixes)]
    any_language = [(path, tuple(by_language.values())) for path in paths]
    wanted = {(path.rpartition("/")[0], detectors) for path, detectors in known or any_language}
    return sorted({task for folder, detectors in wanted for task in nearest(Path(folder), detectors)})


def text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""


def _scripts(folder: Path) -> dict[str, str]:
    try:
        return {name: str(line) for name, line in json.loads(text_of(folder / "package.json"))["scripts"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _is_package(folder: Path, *manifests: str) -> bool:
    return any((folder / name).exists() for name in (".git", *manifests))


def _python_settings(folder: Path) -> str:
    return "\n".join(text_of(folder / name) for name in _PYTHON_SETTINGS)


def _python_tests(folder: Path) -> str | None:
    if not _is_package(folder, *_PYTHON_SETTINGS):
        return None
    tests = [Path(file) for file in source_files(folder) if _PYTHON_TEST.fullmatch(file.rpartition("/")[2])]
    if not tests:
        return None
    names_pytest = re.search(r"(?<!/)pytest", _python_settings(folder))  # A folder in a path is not the tool.
    plain = None if names_pytest else unittest_command(folder, tests)
    return plain or "python3 -m pytest"


def unittest_command(folder: Path, tests: Sequence[Path]) -> str | None:
    """A command that finds all of the tests, if they need nothing but unittest."""
    texts = [text_of(folder / file) for file in tests]
    if not all("unittest" in text and not re.search(r"(?m)pytest|^def test|^class Test\w*:", text) for text in texts):
        return None
    pattern = "" if all(file.name.startswith("test") for file in tests) else " -p '*test*.py'"
    for start in (Path(), Path(os.path.commonpath([file.parent for file in tests]))):
        between = {up for file in tests for up in file.relative_to(start).parents[:-1]}
        if all((folder / start / up / "__init__.py").exists() for up in between):
            return "python3 -m unittest discover" + (f" -s {shlex.quote(str(start))}" if start.parts else "") + pattern
    return None


def _node_tests(folder: Path) -> str | None:
    if "no test specified" not in _scripts(folder).get("test", "no test specified"):
        return "npm test --ignore-scripts" if _only_adds_an_audit(_scripts(folder)) else "npm test"
    files = map(Path, source_files(folder)) if _is_package(folder, "package.json") else ()
    tests = (file for file in files if file.suffix in JAVASCRIPT and is_test_path(file.as_posix()))
    return "node --test" if any("node:test" in text_of(folder / file) for file in tests) else None


def _only_adds_an_audit(scripts: dict[str, str]) -> bool:
    """An audit asks the registry, so it fails in the sandbox. Hooks are dropped only if no test can depend on one."""
    before = [line for name, line in scripts.items() if name.startswith("pretest")]
    after = [line for name, line in scripts.items() if name.startswith("posttest")]
    return bool(after) and all(map(_AUDIT.fullmatch, after)) and all(map(_LINT.fullmatch, before))


def _make_test(folder: Path) -> str | None:
    return "make test" if script_behind("make test", folder) else None


def _compiled(go: str, cargo: str) -> dict[tuple[str, ...], Detector]:
    return {
        (".go",): lambda folder: f"go {go} ./..." if (folder / "go.mod").is_file() else None,
        (".rs",): lambda folder: f"cargo {cargo}" if (folder / "Cargo.toml").is_file() else None,
    }


def _python_checker(folder: Path) -> str | None:
    settings = _python_settings(folder) + "\n" + text_of(folder / ".mypy.ini")
    if section := re.search(r"(?ms)^\[(?:tool\.)?mypy\](.*?)(?=^\[|\Z)", settings):
        return "mypy" if re.search(r"(?m)^(files|packages|modules)\s*=", section[1]) else "mypy ."
    return "pyright" if "[tool.pyright]" in settings or (folder / "pyrightconfig.json").is_file() else None


def _node_checker(folder: Path) -> str | None:
    if name := next((name for name in ("typecheck", "type-check", "check-types") if name in _scripts(folder)), None):
        return f"npm run {name}"
    return "tsc --noEmit --pretty false" if (folder / "tsconfig.json").is_file() else None
