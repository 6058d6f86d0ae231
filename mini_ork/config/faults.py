"""Reduces the schema validator's errors to their causes."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mini_ork.config.catalog import Schema, follow, resolved
from mini_ork.config.document import KeyPath
from mini_ork.config.suggest import close_matches


class Fault(NamedTuple):
    path: KeyPath
    keyword: str  # The schema keyword that failed.
    detail: dict[str, Any]
    value: Any
    schema: Schema  # The one that holds the keyword.
    message: str  # The validator's own words.
    in_key: bool = False


def causes(errors: Iterable[Any], root: Schema) -> Iterator[Fault]:
    for error in errors:
        keyword, detail = error.kind.name, error.kind.as_dict()
        path = tuple(error.instance_path)
        schema = follow(root, error.evaluation_path[:-1])
        if keyword == "not" and schema["not"] == {}:
            # How the schemas forbid a key: with propertyNames, the validator copies the mapping for each bad one.
            yield Fault(path, keyword, detail, path[-1], schema, error.message, in_key=True)
        elif keyword in ("anyOf", "oneOf") and all(detail.get("context") or [None]):
            yield from _intended_branch([list(causes(branch, root)) for branch in detail["context"]], path, schema)
        else:
            yield Fault(path, keyword, detail, error.instance, resolved(root, schema), error.message)


def _intended_branch(branches: list[list[Fault]], path: KeyPath, schema: Schema) -> list[Fault]:
    """The faults of the alternative that the author most nearly wrote."""
    mismatches = [[fault for fault in branch if fault.keyword == "type" and fault.path == path] for branch in branches]
    if fitting := [branch for branch, mismatch in zip(branches, mismatches, strict=True) if not mismatch]:
        return min(fitting, key=_distance)
    types = [name for mismatch in mismatches for name in mismatch[0].detail["types"]]
    return [mismatches[0][0]._replace(detail={"types": types}, schema=schema)]


def _distance(faults: list[Fault]) -> tuple[int, int]:
    """A key that the alternative has never heard of says more against it than any other fault."""
    foreign = [
        key
        for fault in faults
        for key in fault.detail.get("unexpected", ())
        if not close_matches(key, fault.schema.get("properties", ()))
    ]
    return len(foreign), len(faults)
