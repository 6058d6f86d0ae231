"""The shipped JSON Schemas, and look-ups in them."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from mini_ork.config.findings import either
from mini_ork.resources import SCHEMAS

Schema = dict[str, Any]

_RECIPE_FILES = ("task_class", "workflow", "artifact_contract")


@cache
def load_schema(name: str) -> Schema:
    schema: Schema = json.loads((SCHEMAS / f"{name}.schema.json").read_bytes())
    return schema


def follow(root: Schema, steps: Iterable[str | int]) -> Schema:
    """The part of `root` at the end of an evaluation path."""
    part: Any = root
    for step in steps:
        if step == "$ref":
            part = follow(root, part["$ref"].split("/")[1:])
        else:
            part = part[int(step)] if isinstance(part, list) else part[str(step)]
    return part if isinstance(part, dict) else {}


def resolved(root: Schema, schema: Any) -> Schema:
    """The schema together with what it refers to."""
    if not isinstance(schema, dict):
        return {}
    return follow(root, schema["$ref"].split("/")[1:]) | schema if "$ref" in schema else schema


def home_of(key: str, name: str) -> str | None:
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
    schema = resolved(root, schema)
    for key, child in schema.get("properties", {}).items():
        yield key, place
        yield from _keys(root, child, f"{place}.{key}", followed)
    yield from _keys(root, schema.get("items"), f"{place}[]", followed)
    yield from _keys(root, schema.get("additionalProperties"), f"{place}.NAME", followed)
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _keys(root, branch, place, followed)
