"""Read a recipe's three files and check each against its schema. Every value keeps its place in its file.

Paths in a recipe are relative, use `/`, and mean the same on every system.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mini_ork.config import buffers
from mini_ork.config.document import Document, KeyPath, load_document
from mini_ork.config.findings import Finding, FindingsError, Severity, Span
from mini_ork.config.schema import check_schema_paths
from mini_ork.config.text import misspelt_extension

T = TypeVar("T")
RUN_DIR = "${MINI_ORK_RUN_DIR}/"
_UNPORTABLE = re.compile(r"^(/|~|[A-Za-z]:)|[\\\x00-\x1f\ud800-\udfff]")


class RecipeFile(NamedTuple):
    name: str  # Relative to the recipe.
    file: Path
    document: Document | None = None  # None when it could not be read.
    faults: frozenset[KeyPath] = frozenset()  # What the schema refused, and everything that encloses it.

    def with_faults(self, paths: Iterable[KeyPath]) -> RecipeFile:
        return self._replace(faults=frozenset(path[:end] for path in paths for end in range(len(path) + 1)))

    @property
    def root(self) -> YamlValue:
        return YamlValue(self, (), self.document.data if self.document else None)


class YamlValue:
    """A value and its place. One that the schema refused reads as absent, so the rest of the file is still checked."""

    __slots__ = ("data", "path", "source")

    def __init__(self, source: RecipeFile, path: KeyPath, data: Any) -> None:
        self.source = source
        self.path = path
        self.data = data

    def __getitem__(self, key: str) -> YamlValue:
        data = self.data
        return YamlValue(self.source, self.path + (key,), data.get(key) if type(data) is dict else None)  # noqa: RUF005

    @property
    def present(self) -> bool:
        return self.data is not None

    @property
    def faulty(self) -> bool:
        """Whether it has a finding already. Rules skip such a value, so that one mistake is reported once."""
        return self.source.document is None or self.path in self.source.faults

    def read(self, key: str, default: T) -> Any | T:
        """The value under `key`, which has the type that the schema gives it."""
        value = self.data.get(key) if type(self.data) is dict else None
        if value is None or (self.source.faults and (*self.path, key) in self.source.faults):
            return default
        return value

    @property
    def raw(self) -> Any:
        """The value with the nulls that `data` leaves out, for JSON that a recipe's author gives as it is."""
        document = self.source.document
        return reduce(getitem, self.path, document.raw) if document and self.present else None

    @property
    def text(self) -> str | None:
        return self.data if type(self.data) is str and self.path not in self.source.faults else None

    def items(self) -> list[YamlValue]:
        values = self.data if isinstance(self.data, list) else []
        return [YamlValue(self.source, (*self.path, index), value) for index, value in enumerate(values)]

    def entries(self) -> dict[str, YamlValue]:
        return {key: self[key] for key in self.data} if isinstance(self.data, dict) else {}

    @property
    def span(self) -> Span:
        document = self.source.document
        return document.span(*self.path) if document else Span(self.source.file)

    def span_at(self, offset: int | None) -> Span:
        """The place of one character, or of the whole text if the file spells it with escapes or line breaks."""
        span = self.span
        quotes = span.end_column - span.column - len(self.data)
        if offset is None or span.line != span.end_line or quotes not in (0, 2):
            return span
        column = span.column + quotes // 2 + offset
        return span._replace(column=column, end_column=column + 1)

    @property
    def key_span(self) -> Span:
        document = self.source.document
        return document.key_span(*self.path) if document else Span(self.source.file)

    def error(self, rule: str, message: str, fix: str) -> Finding:
        return Finding(self.span, rule, message, fix)

    def warning(self, rule: str, message: str, fix: str) -> Finding:
        return Finding(self.span, rule, message, fix, Severity.WARNING)


def normal(path: str) -> str:
    return posixpath.normpath(path.removeprefix(RUN_DIR))


@lru_cache(maxsize=1024)
def stays_inside(path: str) -> bool:
    """Whether a path names something below the folder that it is relative to."""
    clean = posixpath.normpath(path)
    return not _UNPORTABLE.search(path) and clean.partition("/")[0] not in (".", "..")


def is_plain(path: str) -> bool:
    """Whether a path stays inside and has no variable. Any other path is reported once, and is not looked for."""
    return stays_inside(path) and "${" not in path


def is_file(path: Path) -> bool:
    return buffers.exists(path)


class Files(NamedTuple):
    task_class: YamlValue
    workflow: YamlValue
    contract: YamlValue


def load(folder: Path, findings: list[Finding]) -> Files:
    task_class = _load(folder, "task_class", None, findings)
    return Files(
        task_class,
        _load(folder, "workflow", task_class["default_workflow"], findings),
        _load(folder, "artifact_contract", task_class["artifact_contract_ref"], findings),
    )


def _load(folder: Path, schema: str, reference: YamlValue | None, findings: list[Finding]) -> YamlValue:
    written = (reference.text if reference else None) or f"{schema}.yaml"
    source = RecipeFile(normal(written), folder / normal(written))
    if reference and not stays_inside(written):
        findings.append(reference.error("path-escape", f'"{written}" is outside the recipe', "name a file inside it"))
    elif not is_file(source.file):
        findings.append(misspelt_extension(source.file) or _missing(source, reference))
    else:
        source = _read(source, schema, findings)
    return source.root


def _read(source: RecipeFile, schema: str, findings: list[Finding]) -> RecipeFile:
    try:
        document = load_document(source.file)
    except FindingsError as error:
        findings.extend(error.findings)
        return source
    faults = check_schema_paths(document, schema)
    findings.extend(finding for _, finding in faults)
    return source._replace(document=document).with_faults(path for path, _ in faults)


def _missing(source: RecipeFile, reference: YamlValue | None) -> Finding:
    span = reference.span if reference and reference.present else Span(source.file)
    return Finding(span, "missing-file", f"the recipe has no {source.name}", f"create {source.name}")
