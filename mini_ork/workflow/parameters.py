"""How a recipe refers to its parameters, and how their values are written in prompts and variables."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

PLACEHOLDER = re.compile(r"\{\{ *parameters\.([^\s{}]+) *\}\}")
ITEM = re.compile(r"\{\{ *item(?:\.([^\s{}]+))? *\}\}")
VARIABLE_PREFIX = "MINI_ORK_PARAM_"


def parameter_named(value: object) -> str | None:
    """NAME, if the whole value is "{{parameters.NAME}}"."""
    found = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else None


def variable_name(name: str) -> str:
    return VARIABLE_PREFIX + name.upper().replace("-", "_")


def as_text(value: Any) -> str:
    """Text as it is, null as no text, and any other value as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def variables(values: Mapping[str, Any]) -> dict[str, str]:
    return {variable_name(name): as_text(value) for name, value in values.items()}


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A JSON value with each text in it changed, other than keys. What `change` returns is not looked into."""
    if isinstance(value, Mapping):
        return {key: map_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def filled(value: Any, values: Mapping[str, Any]) -> Any:
    """A JSON value in which each text that is wholly the placeholder of one of `values` has become that value."""
    return map_texts(value, lambda text: values.get(parameter_named(text) or "", text))
