"""Rules for how parameters are declared: their names, their schemas and their defaults."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from mini_ork.compiler.load import YamlValue
from mini_ork.compiler.resolve import Resolved
from mini_ork.config.findings import Finding, quote, suggestion
from mini_ork.config.schema import users_validator
from mini_ork.workflow.parameters import variable_name

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_SAMPLES = {"string": "a", "integer": 1, "number": 1, "boolean": True, "array": ["a"], "object": {}, "null": None}


def check_declarations(resolved: Resolved) -> Iterator[Finding]:
    first: dict[str, str] = {}
    for name, at in resolved.recipe.files.workflow["parameters"].entries().items():
        variable = variable_name(name)
        if not _NAME.fullmatch(name):
            fix = "start with a letter, and use up to 64 ASCII letters, digits, _ and -"
            yield Finding(at.key_span, "bad-parameter", f"{quote(name)} cannot name a parameter", fix)
        elif first.setdefault(variable, name) != name:
            message = f"{quote(first[variable])} and {quote(name)} would both be ${variable}"
            yield Finding(at.key_span, "bad-parameter", message, "rename one of them")
        if not at.faulty:
            yield from _schema(name, at)


def sample_values(schemas: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A value of each parameter's type, to check a condition with before any run has given one."""
    samples = {}
    for name, schema in schemas.items():
        options, kind = schema.get("enum"), schema.get("type")
        usual = options[0] if isinstance(options, list) and options else _SAMPLES.get(str(kind), 1)
        samples[name] = schema.get("default", usual)
    return samples


def _schema(name: str, at: YamlValue) -> Iterator[Finding]:
    from jsonschema_rs import ReferencingError

    from mini_ork.config.parameters import value_fault

    schema = at.raw
    if at["type"].text and at["type"].data not in _SAMPLES:
        fix = suggestion(at["type"].data, _SAMPLES) or f"use one of {', '.join(_SAMPLES)}"
        yield at["type"].error("bad-parameter", f"JSON Schema has no type {quote(at['type'].data)}", fix)
        return
    if isinstance(at["required"].data, bool):
        message = "a parameter is required unless it has a default"
        yield Finding(at["required"].key_span, "bad-parameter", message, 'remove "required"')
        return
    try:
        users_validator(schema)
    except (ReferencingError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        yield at.error("bad-parameter", f"{quote(name)} is no JSON Schema: {cause}", "write it like {type: string}")
        return
    if "default" in schema and (fault := value_fault(schema["default"], schema)):
        message = f"the default of {quote(name)} {fault}"
        yield at["default"].error("bad-parameter", message, "correct it, or remove it to make the parameter required")
