"""The JSON Schema of a node's output: check a text against it, and restate it for a model's server."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

from jsonpointer import JsonPointer, JsonPointerException, resolve_pointer

from mini_ork.config.document import KeyPath
from mini_ork.config.schema import users_validator

_SHOWN = 10
_LONGEST_MESSAGE = 300
_MOST_PARTS = 1000  # Of a schema with its references written out.
_DEEPEST = 20
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_COMBINING = {"$ref", "anyOf", "oneOf"}
_STRUCTURAL = _COMBINING | {"properties", "items", "enum", "const"}


class Violation(NamedTuple):
    path: KeyPath
    message: str

    def __str__(self) -> str:
        return f"at {JsonPointer.from_parts(self.path).path}: {self.message}" if self.path else self.message


def violations(schema: Any, value: Any) -> list[Violation]:
    """The first few ways in which a value breaks a schema."""
    try:
        errors = list(islice(users_validator(schema).iter_errors(value), _SHOWN))
    except ValueError as error:  # Such as half of a surrogate pair, or nesting that is too deep.
        return [Violation((), f"it cannot be checked: {error}")]
    return [Violation(tuple(error.instance_path), _shortened(error.message)) for error in errors]


def text_violations(schema: Any, text: str) -> list[Violation]:
    try:
        value = json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return [Violation((), f"it is not JSON ({error})")]
    return violations(schema, value)


def referred_to(reference: object, root: Any) -> Any:
    """What a `$ref` of the form "#/..." names. None for any other."""
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    try:
        return resolve_pointer(root, unquote(reference[1:]))
    except JsonPointerException:
        return None


def for_server(schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """The schema in the subset that servers with constrained decoding share, or None if it has no such form.

    Objects are closed, references are written out, and bounds and patterns are left to the check of the reply.
    """
    try:
        return _Restatement(schema).of(schema, 0)
    except _Unsupported:
        return None


def closed_object(properties: Mapping[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": dict(properties), "required": required, "additionalProperties": False}


class _Unsupported(Exception):
    """The subset would rule out replies that the schema is meant to allow."""


class _Restatement:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._parts = 0

    def of(self, schema: Any, depth: int) -> dict[str, Any]:
        self._parts += 1
        if not isinstance(schema, Mapping) or depth > _DEEPEST or self._parts > _MOST_PARTS:
            raise _Unsupported
        if schema.keys() & {"allOf", "if", "dependentSchemas", "patternProperties", "prefixItems"}:
            raise _Unsupported
        if schema.keys() & _COMBINING and len(schema.keys() & _STRUCTURAL) > 1:
            raise _Unsupported
        note = {"description": schema["description"]} if "description" in schema else {}
        return self._form(schema, depth + 1) | note

    def _form(self, schema: Mapping[str, Any], depth: int) -> dict[str, Any]:
        if "$ref" in schema:
            return self.of(referred_to(schema["$ref"], self._root), depth)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            return {"anyOf": [self.of(branch, depth) for branch in branches]}
        if "const" in schema or "enum" in schema:
            return _choices([schema["const"]] if "const" in schema else schema["enum"])
        types = schema.get("type", "object" if "properties" in schema else [])
        return _any_of([self._typed(name, schema, depth) for name in ([types] if isinstance(types, str) else types)])

    def _typed(self, name: str, schema: Mapping[str, Any], depth: int) -> dict[str, Any]:
        if name == "array":
            return {"type": name, "items": self.of(schema.get("items"), depth)}
        if name != "object":
            return {"type": name}
        properties, required = schema.get("properties", {}), list(schema.get("required", ()))
        if not properties or schema.get("additionalProperties", False) is not False or set(required) - set(properties):
            raise _Unsupported
        # A model writes keys in this order. A run module sorts `properties`, so `required` holds the author's.
        return closed_object(
            {key: self.of(properties[key], depth) for key in dict.fromkeys([*required, *properties])}, required
        )


def _choices(values: list[Any]) -> dict[str, Any]:
    by_type: dict[str, list[Any]] = {}
    for value in values:
        if type(value) not in _TYPE_NAMES:
            raise _Unsupported
        by_type.setdefault(_TYPE_NAMES[type(value)], []).append(value)
    return _any_of([{"type": name, "enum": listed} for name, listed in by_type.items()])


def _any_of(forms: list[dict[str, Any]]) -> dict[str, Any]:
    if not forms:
        raise _Unsupported
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _shortened(message: str) -> str:
    """The validator quotes the value first and gives the reason last, so the middle goes."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} ... {message[-half:]}"


def _refuse_constant(word: str) -> None:
    raise ValueError(f"{word} is no JSON value")
