"""What a JSON Schema says of the values that satisfy it.

A `Shape` may allow more than its schema does, and never less: a keyword that is not understood here is left out. So
"cannot", "always" and "at most" are certain, and "may" only means that nothing rules it out.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from mini_ork.config.output_schemas import referred_to
from mini_ork.config.schema import users_validator

# "fraction" is a number that is not whole, so that no two of these overlap.
KINDS = frozenset({"null", "boolean", "integer", "fraction", "string", "array", "object"})
_NUMBERS = frozenset({"integer", "fraction"})
_MOST_CASES = 64
_MOST_STEPS = 500  # In following one schema's references and alternatives, or in one search for a list.
_DEEPEST = 4  # How far required keys are followed in search of a contradiction.
_DIALECTS = ("2020-12", "2019-09", "draft-07", "draft-06")
_NOTES = {"title", "description", "default", "examples", "$comment"}
_BOUNDS = {
    ("minimum", "maximum"): _NUMBERS,
    ("minLength", "maxLength"): frozenset({"string"}),
    ("minItems", "maxItems"): frozenset({"array"}),
}
# The kinds that a keyword tests. A value of any other kind passes it.
_TESTS = {
    **{keyword: kinds for pair, kinds in _BOUNDS.items() for keyword in pair},
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), _NUMBERS),
    "pattern": frozenset({"string"}),
    "required": frozenset({"object"}),
}
_SELF_CONTAINED = {"type", "enum", "const", *_TESTS}


class _Part(NamedTuple):
    """A schema whose references and alternatives are accounted for elsewhere, and the document that holds it."""

    schema: dict[str, Any]
    root: Any


class _Case:
    """One alternative of a shape: the values that satisfy all of its parts."""

    def __init__(self, parts: tuple[_Part, ...]) -> None:
        self.parts = parts

    def given(self, keyword: str) -> list[Any]:
        return [part.schema[keyword] for part in self.parts if keyword in part.schema]

    @cached_property
    def required(self) -> set[str]:
        return {key for keys in self.given("required") for key in keys}

    @cached_property
    def _typed(self) -> frozenset[str]:
        kinds = KINDS.intersection(*map(_kinds_named, self.given("type")))
        for (low, high), bounded in _BOUNDS.items():
            if max(self.given(low), default=-math.inf) > min(self.given(high), default=math.inf):
                kinds -= bounded
        return kinds

    @cached_property
    def values(self) -> list[Any] | None:
        """None unless they can be listed."""
        lists = [*([value] for value in self.given("const")), *self.given("enum")]
        if not lists and not self._typed <= {"null", "boolean"}:
            return None
        tests = [{key: part.schema[key] for key in _SELF_CONTAINED & part.schema.keys()} for part in self.parts]
        validator = users_validator({"allOf": tests})
        return list(filter(validator.is_valid, min(lists, key=len, default=[True, False, None])))

    @cached_property
    def kinds(self) -> frozenset[str]:
        return self._typed if self.values is None else frozenset(map(_kind_of, self.values))

    def is_empty(self, depth: int) -> bool:
        if self.kinds == {"object"} and depth:
            return any(self.member(key).is_empty(depth - 1) for key in self.required)
        return not self.kinds

    def member(self, key: str | None) -> Shape:
        """The value under a key, if this is an object that has it. None stands for any key that is not listed."""
        shape = ANY
        for schema, root in self.parts:
            if key in schema.get("properties", ()):
                shape &= _expand(schema["properties"][key], root)
            elif "patternProperties" not in schema:
                shape &= _expand(schema.get("additionalProperties", True), root)
        return shape

    def element(self) -> Shape:
        """Any item, if this is an array."""
        shape = ANY
        for schema, root in self.parts:
            if "prefixItems" not in schema:
                shape &= _expand(schema.get("items", True), root)
        return shape

    @property
    def keys(self) -> list[str]:
        listed = (key for keyword in ("properties", "required") for keys in self.given(keyword) for key in keys)
        return list(dict.fromkeys(listed))

    @property
    def max_items(self) -> float:
        return float(min(self.given("maxItems"), default=math.inf))


class Shape:
    """A set of JSON values: those of any of its cases. `optional` says that there may be no value at all."""

    def __init__(self, cases: Iterable[_Case], optional: bool = False) -> None:
        self._cases = list(cases)
        if len(self._cases) > _MOST_CASES:
            self._cases = [_Case(())]
        self.optional = optional

    def __and__(self, other: Shape) -> Shape:
        if len(self._cases) * len(other._cases) > _MOST_CASES:
            return self
        return Shape(_Case(one.parts + two.parts) for one, two in product(self._cases, other._cases))

    def is_empty(self, depth: int = _DEEPEST) -> bool:
        # Alternatives use up the depth, or their number would multiply at each level.
        return all(case.is_empty(depth // len(self._cases)) for case in self._cases)

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(kind for case in self._cases for kind in case.kinds)

    @property
    def values(self) -> list[Any] | None:
        """Every value, or None unless they can be listed."""
        if any(case.values is None for case in self._cases):
            return None
        return list({json.dumps(value): value for case in self._cases for value in case.values or ()}.values())

    @property
    def is_enum(self) -> bool:
        return all(case.given("enum") or case.given("const") for case in self._cases)

    @property
    def keys(self) -> list[str]:
        """The keys that the schema names."""
        return list(dict.fromkeys(key for case in self._of_kind("object") for key in case.keys))

    def at(self, step: str) -> Shape:
        """The value one step of a JSON Pointer further."""
        found = [case.member(step) for case in self._of_kind("object")]
        index = int(step) if step.isascii() and step.isdigit() and len(step) < 10 else None
        if step == "-" or step[:1].isdigit():
            arrays = [case for case in self._of_kind("array") if index is None or index < case.max_items]
            found += [ANY if index is None else case.element() for case in arrays]
            found += [ANY] if "string" in self.kinds else []  # The pointer library indexes any sequence.
        certain = all(case.kinds <= {"object"} and step in case.required for case in self._cases)
        return Shape((case for shape in found for case in shape._cases), self.optional or not certain)

    def may_match(self, schema: Any) -> bool:
        if (values := self.values) is not None:
            return any(map(users_validator(schema).is_valid, values))
        return not (self & shape_of(schema)).is_empty()

    def always_matches(self, schema: Any) -> bool:
        """Whether every value that is there satisfies the schema."""
        if (values := self.values) is not None:
            return all(map(users_validator(schema).is_valid, values))
        if not isinstance(schema, dict):
            return schema is True
        return all(self._implies(keyword, value) for keyword, value in schema.items() if keyword not in _NOTES)

    def most_items(self, key: str, listed_only: bool = False) -> float | None:
        """The longest list that a node partitioned by `key` can find here: None if there is none, inf if unbounded.

        It follows `planning.form.lists_in`. `listed_only` leaves out what keys that the schema does not name may hold.
        """
        if self.has_list(key):
            return max((case.max_items for case in self.at(key)._of_kind("array")), default=0)
        lengths: list[float] = []
        pending = [self]
        for _ in range(_MOST_STEPS):
            if not pending or math.inf in lengths:
                return max(lengths, default=None)
            shape = pending.pop()
            lengths += [
                case.max_items for case in shape._of_kind("array") if case.element()._may_hold(key, listed_only)
            ]
            for case in shape._of_kind("object"):
                if key in case.keys or not (listed_only and case.keys):
                    lengths += [each.max_items for each in case.member(key)._of_kind("array")]
                pending += map(case.member, case.keys if listed_only else [*case.keys, None])
        return math.inf

    def has_list(self, key: str) -> bool:
        """Whether there is always a list under the key."""
        under = self.at(key)
        return not under.optional and under.kinds == {"array"}

    @property
    def max_items(self) -> float:
        return max((case.max_items for case in self._of_kind("array")), default=0)

    @property
    def element(self) -> Shape:
        return Shape(each for case in self._of_kind("array") for each in case.element()._cases)

    def _may_hold(self, key: str, listed_only: bool) -> bool:
        cases = (case for case in self._of_kind("object") if key in case.keys or not (listed_only and case.keys))
        return any(not case.member(key).is_empty() for case in cases)

    def _of_kind(self, kind: str) -> list[_Case]:
        return [case for case in self._cases if kind in case.kinds]

    def _implies(self, keyword: str, value: Any) -> bool:
        if keyword == "type":
            return self.kinds <= _kinds_named(value)
        if keyword not in _TESTS:
            return False
        cases = [case for case in self._cases if case.kinds & _TESTS[keyword]]
        if keyword == "required":
            return all(case.required.issuperset(value) for case in cases)
        if keyword.startswith("min"):
            floor = -math.inf if keyword == "minimum" else 0
            return all(max(case.given(keyword), default=floor) >= value for case in cases)
        if keyword.startswith("max"):
            return all(min(case.given(keyword), default=math.inf) <= value for case in cases)
        return not cases


ANY = Shape([_Case(())])


def shape_of(schema: Any) -> Shape:
    """The shape of a valid schema."""
    if isinstance(schema, dict):
        known = "$schema" not in schema or any(name in schema["$schema"] for name in _DIALECTS)
        if not known or any(map(_changes_scope, schema.values())):
            return ANY
    return _expand(schema, schema)


def _changes_scope(value: Any) -> bool:
    """Whether it holds a schema with a base or a dialect of its own, where keywords can mean something else."""
    if isinstance(value, dict):
        own = any(isinstance(value.get(keyword), str) for keyword in ("$id", "$schema"))
        return own or any(map(_changes_scope, value.values()))
    return isinstance(value, list) and any(map(_changes_scope, value))


def _expand(schema: Any, root: Any, steps: Iterator[int] | None = None, followed: tuple[str, ...] = ()) -> Shape:
    steps = steps or iter(range(_MOST_STEPS))
    if schema is False:
        return Shape([])
    if not isinstance(schema, dict) or next(steps, None) is None:
        return ANY
    shape = Shape([_Case((_Part(schema, root),))])
    if reference := schema.get("$ref"):
        looping = reference in followed or len(followed) > _MOST_CASES
        target = ANY if looping else _expand(referred_to(reference, root), root, steps, (*followed, reference))
        if "draft-0" in root.get("$schema", ""):  # Those drafts ignore all that stands beside a reference.
            return target
        shape &= target
    for part in schema.get("allOf", ()):
        shape &= _expand(part, root, steps, followed)
    for branches in filter(None, map(schema.get, ("anyOf", "oneOf"))):
        shape &= Shape(case for branch in branches for case in _expand(branch, root, steps, followed)._cases)
    return shape


def _kinds_named(types: str | list[str]) -> frozenset[str]:
    names = frozenset([types] if isinstance(types, str) else types)
    return (names - {"number"}) | _NUMBERS if "number" in names else names


def _kind_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "fraction"
    return {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}.get(type(value), "null")
