"""Data files that only the tests read. Wherever they are kept, rewriting one rewrites a test."""

from pathlib import Path, PurePosixPath

from mini_ork.verify.discovery import is_test_path, same_languages, text_of
from mini_ork.verify.job import Job

_DATA = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".html", ".xml", ".yaml", ".yml", ".out")
_SETTINGS = ("package", "requirements", "tsconfig")


def recorded_results(job: Job) -> list[str]:
    """None when the patch changes no code: the data is then what it mends."""
    outside = [path for path in job.changed if not is_test_path(path)]
    data = [path for path in outside if _is_data(job.base / path)]
    code = {path: text_of(job.base / path) for path in same_languages(job.base, outside)} if data else {}
    tests = [text for path, text in code.items() if is_test_path(path)]
    sources = [text for path, text in code.items() if not is_test_path(path)]
    return [path for path in data if _only_tests_name(PurePosixPath(path), tests, sources)]


def _is_data(file: Path) -> bool:
    return file.suffix in _DATA and not file.name.startswith(_SETTINGS) and file.is_file()


def _only_tests_name(path: PurePosixPath, tests: list[str], sources: list[str]) -> bool:
    """Source may reach a file by its folder, its kind or its bare name."""
    quoted = [f"{edge}{word}" for word in (path.stem, path.parent.name) if word for edge in "\"'`/"]
    ways = (path.name, f"*{path.suffix}", *quoted)
    return any(path.name in text for text in tests) and not any(way in text for text in sources for way in ways)
