"""Checks a document against one of the shipped JSON Schemas."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mini_ork.config.catalog import load_schema
from mini_ork.config.document import Document, KeyPath, load_document
from mini_ork.config.findings import Finding, FindingsError

if TYPE_CHECKING:
    from jsonschema_rs import Draft202012Validator, Validator


def load_checked(file: Path, name: str, *, allow_empty: bool = False) -> Document:
    return require_schema(load_document(file, allow_empty=allow_empty), name)


def require_schema(document: Document, name: str) -> Document:
    if findings := check_schema(document, name):
        raise FindingsError(findings)
    return document


def check_schema(document: Document, name: str) -> list[Finding]:
    """In file order. A fault in an anchor is reported once, however many aliases repeat it."""
    return list(dict.fromkeys(finding for _, finding in check_schema_paths(document, name)))


def check_schema_paths(document: Document, name: str) -> list[tuple[KeyPath, Finding]]:
    """Each finding with the path of the value at fault. That of an unknown or missing key ends in the key."""
    validator = _validator(name)
    # The raw values count too, because an unknown key is a mistake even when it has no value.
    same = document.raw == document.data
    if validator.is_valid(document.data) and (same or validator.is_valid(document.raw)):
        return []
    from mini_ork.config.schema_errors import explain

    raw_errors = () if same else validator.iter_errors(document.raw)
    return explain(document, name, validator.iter_errors(document.data), raw_errors)


def users_validator(schema: Any) -> "Validator":
    """For a schema that a recipe holds. Nothing that it refers to is fetched or read."""
    from jsonschema_rs import validator_for

    return validator_for(schema, retriever=_refuse)


@cache
def _validator(name: str) -> "Draft202012Validator":
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator(load_schema(name), retriever=_refuse)


def _refuse(uri: str) -> None:
    raise LookupError(f"a schema must be self-contained, but one refers to {uri}")
