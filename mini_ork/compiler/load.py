"""The first two stages: read a recipe's three files, and check each against its schema."""

from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.part import Part, Source
from mini_ork.compiler.paths import is_file, normal, stays_inside
from mini_ork.config.document import load_document
from mini_ork.config.extensions import misspelt_extension
from mini_ork.config.findings import Finding, FindingsError, Span
from mini_ork.config.schema import check_schema_paths

SCHEMAS = ("task_class", "workflow", "artifact_contract")


class Files(NamedTuple):
    task_class: Part
    workflow: Part
    contract: Part


def load(folder: Path, findings: list[Finding]) -> Files:
    task_class = _load(folder, "task_class", None, findings)
    return Files(
        task_class,
        _load(folder, "workflow", task_class["default_workflow"], findings),
        _load(folder, "artifact_contract", task_class["artifact_contract_ref"], findings),
    )


def _load(folder: Path, schema: str, reference: Part | None, findings: list[Finding]) -> Part:
    written = (reference.text if reference else None) or f"{schema}.yaml"
    source = Source(normal(written), folder / normal(written))
    if reference and not stays_inside(written):
        findings.append(reference.error("path-escape", f'"{written}" is outside the recipe', "name a file inside it"))
    elif not is_file(source.file):
        findings.append(misspelt_extension(source.file) or _missing(source, reference))
    else:
        source = _read(source, schema, findings)
    return source.root


def _read(source: Source, schema: str, findings: list[Finding]) -> Source:
    try:
        document = load_document(source.file)
    except FindingsError as error:
        findings.extend(error.findings)
        return source
    faults = check_schema_paths(document, schema)
    findings.extend(finding for _, finding in faults)
    return source._replace(document=document).with_faults(path for path, _ in faults)


def _missing(source: Source, reference: Part | None) -> Finding:
    span = reference.span if reference and reference.present else Span(source.file)
    return Finding(span, "missing-file", f"the recipe has no {source.name}", f"create {source.name}")
