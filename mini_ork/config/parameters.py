"""Check the values given for a recipe's parameters against their schemas, and describe what each one expects."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from mini_ork.config.document import parse_document
from mini_ork.config.findings import either, quote, suggestion
from mini_ork.config.schema import users_validator
from mini_ork.errors import MiniOrkError
from mini_ork.workflow.parameters import as_text

Schemas = Mapping[str, Mapping[str, Any]]
MAX_BYTES = 100_000  # For all values together. Each becomes a variable, and Linux takes none above 128 KiB.
_SHOWN = 200


class Unparsed(str):
    """A value as it was typed after `--set NAME=`. The parameter's schema decides how it is read."""

    __slots__ = ()


def check_values(schemas: Schemas, given: Mapping[str, Any], recipe: str) -> dict[str, Any]:
    """A plain JSON value for every parameter, defaults included. One error names all that is wrong."""
    problems = [_unknown(name, schemas) for name in given if name not in schemas]
    values = {}
    for name, schema in schemas.items():
        if name not in given and "default" not in schema:
            problems.append(f"the parameter {quote(name)} is missing")
            continue
        value = given.get(name, schema.get("default"))
        value = _read(value, schema) if isinstance(value, Unparsed) else value
        if fault := value_fault(value, schema):
            problems.append(f"the parameter {quote(name)} {fault}")
        else:
            values[name] = _plain(value)
    if sum(len(as_text(value).encode()) for value in values.values()) > MAX_BYTES:
        message = f"the parameters take more than {MAX_BYTES:,} bytes"
        raise MiniOrkError(message, "put long data in a file, and give its path")
    if problems:
        raise MiniOrkError("; ".join(problems), _expected(schemas, recipe))
    return values


def value_fault(value: Any, schema: Mapping[str, Any]) -> str | None:
    """Why the value cannot be used, in words that follow its name. None if it can."""
    try:
        value = _plain(value)
        if b"\0" in as_text(value).encode():
            return "holds a NUL character, which no variable can"
    except (TypeError, ValueError, RecursionError):
        return "must be a JSON value, with finite numbers and UTF-8 text"
    error = next(iter(users_validator(dict(schema)).iter_errors(value)), None)
    if error is None:
        return None
    if not error.instance_path and list(error.schema_path) in (["type"], ["enum"]):
        return f"must be {type_words(schema)}, not {quote(value)}"
    place = "".join(f"/{step}" for step in error.instance_path)
    return f"does not fit its schema{f' at {place}' if place else ''}: {error.message[-_SHOWN:]}"


def type_words(schema: Any) -> str:
    """Such as `integer`, `array of string` or `"low" or "high"`."""
    if not isinstance(schema, Mapping):
        return "any value"
    if options := schema.get("enum"):
        return either(map(quote, options))
    kinds = schema.get("type") or ["any value"]
    items = f" of {type_words(schema['items'])}" if "items" in schema else ""
    return either(kind + (items if kind == "array" else "") for kind in ([kinds] if isinstance(kinds, str) else kinds))


def summaries(schemas: Schemas) -> Iterator[tuple[str, str]]:
    """Each parameter's name, with its type, default and description on one line."""
    for name, schema in schemas.items():
        need = f"default {quote(schema['default'])}" if "default" in schema else "required"
        yield name, " ".join([f"({type_words(schema)}; {need})", *schema.get("description", "").split()])


def _plain(value: Any) -> Any:
    """As a resume will read it back: a tuple is a list, a path is text, and 3.0 is 3."""
    return json.loads(json.dumps(value, allow_nan=False, default=_convert), parse_float=_number)


def _convert(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, PathLike):
        return fspath(value)
    raise TypeError


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _read(typed: Unparsed, schema: Mapping[str, Any]) -> Any:
    """The text itself where the schema takes it. Otherwise JSON, or a list or mapping in YAML's brackets."""
    text = str(typed)
    if schema.get("type") == "string" or not value_fault(text, schema):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text.lstrip().startswith(("[", "{")):
        with suppress(MiniOrkError):
            return parse_document(f"value: {text}", Path("--set")).raw["value"]
    return text


def _unknown(name: str, schemas: Schemas) -> str:
    hint = suggestion(str(name), schemas)
    return f"no parameter is named {quote(str(name))}" + (f" ({hint})" if hint else "")


def _expected(schemas: Schemas, recipe: str) -> str:
    if not schemas:
        return f"{recipe} takes no parameters"
    lead = f"give each as --set NAME=VALUE (a list as [a, b]), or under `parameters:`. {recipe} takes:"
    return "\n    ".join([lead, *(f"{name} {summary}" for name, summary in summaries(schemas))])
