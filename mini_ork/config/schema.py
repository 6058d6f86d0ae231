"""Checks a document against a shipped JSON Schema, and reports each cause once, with its place and a fix."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.config.document import Document, KeyPath, load_document
from mini_ork.config.findings import Finding, FindingsError, Span, close_matches, either, quote, suggestion, sure_match
from mini_ork.resources import SCHEMAS

if TYPE_CHECKING:
    from jsonschema_rs import Draft202012Validator, Validator


Schema = dict[str, Any]

_RECIPE_FILES = ("task_class", "workflow", "artifact_contract")


Located = tuple[KeyPath, Finding]

_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "more than",
    "exclusiveMaximum": "less than",
}
_TRUTHS = {"yes": "true", "on": "true", "true": "true", "no": "false", "off": "false", "false": "false"}


class SchemaFault(NamedTuple):
    """One cause of a validation error."""

    path: KeyPath
    keyword: str  # The schema keyword that failed.
    detail: dict[str, Any]
    value: Any
    schema: Schema  # The one that holds the keyword.
    message: str  # The validator's own words.
    in_key: bool = False


@cache
def load_schema(name: str) -> Schema:
    schema: Schema = json.loads((SCHEMAS / f"{name}.schema.json").read_bytes())
    return schema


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
    """Each finding with the path of the value at fault. For an unknown or missing key, it ends in that key."""
    validator = _validator(name)
    # The raw values count too, because an unknown key is a mistake even when it has no value.
    same = document.raw == document.data
    if validator.is_valid(document.data) and (same or validator.is_valid(document.raw)):
        return []

    raw_errors = () if same else validator.iter_errors(document.raw)
    return _explain(document, name, validator.iter_errors(document.data), raw_errors)


def schemas_at(name: str, path: KeyPath) -> list[Schema]:
    """The parts of a shipped schema that describe the value at `path`, with each alternative."""
    root = load_schema(name)
    parts = list(_alternatives(root, root))
    for step in path:
        parts = [each for part in parts for each in _alternatives(root, _child(part, step))]
    return parts


def _child(schema: Schema, step: str | int) -> Any:
    if isinstance(step, int):
        return schema.get("items")
    return schema.get("properties", {}).get(step, schema.get("additionalProperties"))


def _alternatives(root: Schema, schema: Any) -> Iterator[Schema]:
    if part := _resolved(root, schema):
        yield part
        for branch in (*part.get("anyOf", ()), *part.get("oneOf", ()), part.get("then"), part.get("else")):
            yield from _alternatives(root, branch)


def users_validator(schema: Any) -> "Validator":
    """A validator for a schema that a recipe holds. Nothing that it refers to is fetched or read."""
    from jsonschema_rs import validator_for

    return validator_for(schema, retriever=_refuse)


@cache
def _validator(name: str) -> "Draft202012Validator":
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator(load_schema(name), retriever=_refuse)


def _refuse(uri: str) -> None:
    raise LookupError(f"a schema must be self-contained, but one refers to {uri}")


def _explain(document: Document, name: str, errors: Iterable[Any], raw_errors: Iterable[Any]) -> list[Located]:
    """The validator's errors as findings, one for each cause, in file order."""
    root = load_schema(name)
    faults = list(_causes(errors, root))
    unknown = [fault for fault in (*faults, *_causes(raw_errors, root)) if fault.keyword == "additionalProperties"]
    missing = {(*fault.path, fault.detail["property"]): fault for fault in faults if fault.keyword == "required"}
    found = list(_unknown_keys(document, name, unknown, missing))
    found += [(path, _missing_key(document, root, fault)) for path, fault in missing.items()]
    found += [(fault.path, _value_finding(document, fault)) for fault in _one_for_each_value(faults)]
    return sorted(found, key=lambda located: located[1].span[1:3])


def _causes(errors: Iterable[Any], root: Schema) -> Iterator[SchemaFault]:
    for error in errors:
        keyword, detail = error.kind.name, error.kind.as_dict()
        path = tuple(error.instance_path)
        schema = _follow(root, error.evaluation_path[:-1])
        if keyword == "not" and schema["not"] == {}:
            # How the schemas forbid a key: with propertyNames, the validator copies the mapping for each bad one.
            yield SchemaFault(path, keyword, detail, path[-1], schema, error.message, in_key=True)
        elif keyword in ("anyOf", "oneOf") and all(detail.get("context") or [None]):
            yield from _intended_branch([list(_causes(branch, root)) for branch in detail["context"]], path, schema)
        else:
            yield SchemaFault(path, keyword, detail, error.instance, _resolved(root, schema), error.message)


def _intended_branch(branches: list[list[SchemaFault]], path: KeyPath, schema: Schema) -> list[SchemaFault]:
    """The faults of the alternative that the author most nearly wrote."""
    mismatches = [[fault for fault in branch if fault.keyword == "type" and fault.path == path] for branch in branches]
    if fitting := [branch for branch, mismatch in zip(branches, mismatches, strict=True) if not mismatch]:
        return min(fitting, key=_distance)
    types = [name for mismatch in mismatches for name in mismatch[0].detail["types"]]
    return [mismatches[0][0]._replace(detail={"types": types}, schema=schema)]


def _distance(faults: list[SchemaFault]) -> tuple[int, int]:
    """A key that the alternative has never heard of says more against it than any other fault."""
    foreign = [
        key
        for fault in faults
        for key in fault.detail.get("unexpected", ())
        if not close_matches(key, fault.schema.get("properties", ()))
    ]
    return len(foreign), len(faults)


def _one_for_each_value(faults: list[SchemaFault]) -> Iterable[SchemaFault]:
    chosen: dict[KeyPath, SchemaFault] = {}
    for fault in sorted(faults, key=lambda fault: fault.keyword != "type"):
        if fault.keyword not in ("additionalProperties", "required"):
            chosen.setdefault(fault.path, fault)
    return chosen.values()


def _unknown_keys(
    document: Document, name: str, unknown: list[SchemaFault], missing: dict[KeyPath, SchemaFault]
) -> Iterator[Located]:
    """A required key that was only misspelt is taken out of `missing`."""
    by_path = {(*fault.path, key): fault for fault in unknown for key in fault.detail["unexpected"]}
    for path, fault in by_path.items():
        key = str(path[-1])
        unused = [known for known in fault.schema.get("properties", ()) if known not in fault.value]
        sure, home = sure_match(key, unused), _where_allowed(key, name)
        meant = sure or (None if home else next(iter(close_matches(key, unused)), None))
        message = f"unknown key {quote(key)}"
        if meant and missing.pop((*fault.path, meant), None):
            message += f", where the required key {quote(meant)} is missing"
        fix = f"did you mean {quote(meant)}?" if meant else _unknown_key_fix(key, home, fault.schema)
        yield path, Finding(document.key_span(*path), "unknown-key", message, fix, replacement=sure)


def _unknown_key_fix(key: str, home: str | None, schema: Schema) -> str:
    if home and not schema.get("properties", {}).get(key):
        return f"{quote(key)} belongs {home}; move it, or remove it"
    if ":" in key:
        return "put a space after the colon"
    known = [
        known for known, part in schema.get("properties", {}).items() if part is True or not part.get("deprecated")
    ]
    note = f", or keep it as a note named {quote('x-' + key)}" if "^x-" in schema.get("patternProperties", ()) else ""
    return f"remove it{note}" + (f"; the keys here are {', '.join(known)}" if known else "")


def _missing_key(document: Document, root: Schema, fault: SchemaFault) -> Finding:
    key = fault.detail["property"]
    wanted = _resolved(root, fault.schema.get("properties", {}).get(key))
    hint = f"one of {_options(wanted['enum'])}" if "enum" in wanted else _description(wanted)
    span = _first_line(document, (*fault.path, key))
    message = f"the required key {quote(key)} is missing from {_subject(document, fault.path)}"
    return Finding(span, "missing-key", message, f"set {quote(key)}" + (f": {hint}" if hint else ""))


def _first_line(document: Document, path: KeyPath) -> Span:
    """The key at `path` if it is written without a value, else its mapping's key, else that mapping's first key."""
    span = document.key_span(*path)
    if span.line == span.end_line:
        return span
    mapping = document.raw
    for step in path[:-1]:
        mapping = mapping[step]
    return document.key_span(*path[:-1], *list(mapping)[:1])


def _value_finding(document: Document, fault: SchemaFault) -> Finding:
    span = document.key_span(*fault.path) if fault.in_key else document.span(*fault.path)
    subject = _subject(document, fault.path)
    if fault.keyword == "type":
        return _wrong_type(span, subject, fault, document.literal(*fault.path))
    if fault.keyword == "enum":
        return _not_an_option(span, subject, fault)
    return Finding(span, "bad-value", *_complaint(subject, fault))


def _wrong_type(span: Span, subject: str, fault: SchemaFault, literal: str) -> Finding:
    types = [name for name in _TYPE_WORDS if name in fault.detail["types"]]
    wanted = either([_TYPE_WORDS[name] for name in types] or ["empty"])
    message = f"{subject} must be {wanted}, not {_shown(fault.value)}"
    replacement = _retyped(fault.value, literal, types)
    if replacement:
        fix = f"write {replacement}"
    elif fault.value is None:
        fix = "give it a value, or remove it"
    elif "array" in types:
        fix = 'write a list: [a, b], or each item on its own line after "- "'
    elif "string" in types and isinstance(fault.value, dict):
        fix = 'if it is text that holds ": " or braces, put it in quotes'
    elif "object" in types:
        fix = 'write "key: value" pairs, with a space after each colon'
    else:
        fix = f"write {wanted}" + (f": {hint}" if (hint := _description(fault.schema)) else "")
    return Finding(span, "wrong-type", message, fix, replacement=replacement)


def _retyped(value: Any, literal: str, types: list[str]) -> str | None:
    """The same scalar, written so that YAML reads it as the type wanted."""
    if isinstance(value, int | float) and "string" in types:
        return f'"{literal}"'
    if not isinstance(value, str):
        return None
    if "boolean" in types:
        return _TRUTHS.get(value.lower())
    digits = value.replace(".", "", 1) if "number" in types else value
    return value if {"integer", "number"} & set(types) and digits.isascii() and digits.isdigit() else None


def _not_an_option(span: Span, subject: str, fault: SchemaFault) -> Finding:
    options = fault.detail["options"]
    words = [option for option in options if isinstance(option, str)]
    written = fault.value if isinstance(fault.value, str) else ""
    message = f"{subject} must be {_options(options)}, not {_shown(fault.value)}"
    fix = suggestion(written, words) or f"write one of {_options(options)}"
    return Finding(span, "bad-value", message, fix, replacement=sure_match(written, words))


def _complaint(subject: str, fault: SchemaFault) -> tuple[str, str]:
    if fault.keyword in _BOUNDS:
        bound = f"{_BOUNDS[fault.keyword]} {fault.detail['limit']}"
        return f"{subject} must be {bound}, not {quote(fault.value)}", f"write a number that is {bound}"
    if fault.keyword in ("minLength", "minItems", "minProperties") and not fault.value:
        return f"{subject} is empty", "fill it in, or remove it if it is optional"
    fix = _description(fault.schema) or "change it, or remove it"
    if fault.in_key:
        return f"{quote(fault.value)} cannot be a key here", fix
    if fault.keyword in ("pattern", "not"):
        return f"{subject} cannot be {_shown(fault.value)}", fix
    return f"{subject} is not allowed: {fault.message[-200:]}", fix


def _subject(document: Document, path: KeyPath) -> str:
    """Names no index, so that a fault repeated by aliases reads the same each time."""
    if not path:
        return document.file.name
    return f"an item of {_subject(document, path[:-1])}" if isinstance(path[-1], int) else quote(path[-1])


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "empty" if value is None else quote(value)


def _options(options: list[Any]) -> str:
    return either(quote(option) for option in options if option is not None)


def _description(schema: Schema) -> str:
    text: str = schema.get("description", "").removesuffix(".")
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def _follow(root: Schema, steps: Iterable[str | int]) -> Schema:
    """The part of `root` at the end of an evaluation path."""
    part: Any = root
    for step in steps:
        if step == "$ref":
            part = _follow(root, part["$ref"].split("/")[1:])
        else:
            part = part[int(step)] if isinstance(part, list) else part[str(step)]
    return part if isinstance(part, dict) else {}


def _resolved(root: Schema, schema: Any) -> Schema:
    """The schema together with what it refers to."""
    if not isinstance(schema, dict):
        return {}
    return _follow(root, schema["$ref"].split("/")[1:]) | schema if "$ref" in schema else schema


def _where_allowed(key: str, name: str) -> str | None:
    """Where `key` is allowed, in words: in schema `name` if anywhere there, else in another file of the recipe."""
    if places := _places(name).get(key):
        return either(f"under {place}" if place else "at the top level" for place in places)
    for other in _RECIPE_FILES if name in _RECIPE_FILES else ():
        if places := _places(other).get(key):
            return f"in {other}.yaml" + (f", under {places[0]}" if places[0] else "")
    return None


@cache
def _places(name: str) -> dict[str, list[str]]:
    places: dict[str, list[str]] = {}
    for key, place in dict.fromkeys(_keys(load_schema(name), load_schema(name), "", ())):
        places.setdefault(key, []).append(place.removeprefix("."))
    return places


def _keys(root: Schema, schema: Any, place: str, followed: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if not isinstance(schema, dict) or schema.get("$ref") in followed:
        return
    followed += (schema["$ref"],) if "$ref" in schema else ()
    schema = _resolved(root, schema)
    for key, child in schema.get("properties", {}).items():
        yield key, place
        yield from _keys(root, child, f"{place}.{key}", followed)
    yield from _keys(root, schema.get("items"), f"{place}[]", followed)
    yield from _keys(root, schema.get("additionalProperties"), f"{place}.NAME", followed)
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _keys(root, branch, place, followed)
