"""What the compiler concludes from a schema is never contradicted by a value that the real validator accepts."""

import random
from collections import Counter

import pytest
from jsonpointer import resolve_pointer

from mini_ork.compiler.shapes import shape_of
from mini_ork.config.output_schemas import for_server
from mini_ork.config.schema import users_validator
from mini_ork.planning.form import lists_in

KEYS = ["a", "b", "0"]
SCALARS = [None, True, False, 0, 1, 1.0, 2.5, 7, "", "a", "bb"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object", "object"]
ABSENT = object()


def value(rng, depth=3):
    kind = rng.random() if depth else 0
    if kind < 0.35:
        return rng.choice(SCALARS)
    if kind < 0.6:
        return [value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return {key: value(rng, depth - 1) for key in rng.sample(KEYS, rng.randint(0, 3))}


def schema(rng, depth=2, refers=True):
    def inner():
        return schema(rng, depth - 1, refers) if rng.random() < 0.9 else rng.random() < 0.5

    makers = {
        "type": lambda: sorted(set(rng.sample(TYPES, rng.randint(1, 2)))),
        "enum": lambda: [value(rng, rng.randint(0, 1)) for _ in range(3)],
        "const": lambda: value(rng, 0),
        "required": lambda: rng.sample(KEYS, 1),
        **dict.fromkeys(["minimum", "maximum", "minItems", "maxItems", "minLength"], lambda: rng.randint(0, 2)),
    }
    if depth:
        makers |= {
            "properties": lambda: {key: inner() for key in rng.sample(KEYS, 2)},
            "patternProperties": lambda: {"^a": inner()},
            "additionalProperties": lambda: rng.random() < 0.4 and inner(),
            **dict.fromkeys(["items", "not"], inner),
            **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], lambda: [inner(), inner()]),
        }
    if refers:
        makers["$ref"] = lambda: "#/definitions/part"
    usual = [key for key in ("type", "properties", "additionalProperties") if key in makers and rng.random() < 0.5]
    return {key: makers[key]() for key in [*usual, *rng.sample(sorted(makers), rng.randint(0, 2))]}


def test_no_conclusion_is_contradicted():
    rng, claims = random.Random(1), Counter()
    values = [*SCALARS, *(value(rng) for _ in range(250))]
    for _ in range(1200):
        whole = schema(rng) | {"definitions": {"part": schema(rng, 1, refers=False)}}
        whole |= {"$schema": "http://json-schema.org/draft-07/schema#"} if rng.random() < 0.2 else {}
        valid, shape = list(filter(users_validator(whole).is_valid, values)), shape_of(whole)
        assert not (valid and shape.is_empty()), whole
        most = shape.most_items("a")
        for found in (next(lists_in(each, "a"), None) for each in valid):
            assert found is None or (most is not None and len(found) <= most), whole
        steps, match = rng.choices(KEYS, k=rng.randint(0, 2)), schema(rng, 1, refers=False)
        for step in steps:
            shape = shape.at(step)
        reached = [resolve_pointer(each, "".join(f"/{step}" for step in steps), ABSENT) for each in valid]
        present = [each for each in reached if each is not ABSENT]
        answers = set(map(users_validator(match).is_valid, present))
        for claim, made, contradicted in [
            ("impossible", shape.is_empty(), present),
            ("present", not shape.optional, len(present) < len(reached)),
            ("never", not shape.may_match(match), True in answers),
            ("always", shape.always_matches(match), False in answers),
        ]:
            assert not (made and contradicted), (claim, whole, steps, match)
            claims[claim] += bool(made and valid)
    assert min(claims.values()) > 50, claims


def test_references_that_loop_or_multiply_are_given_up_on():
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
    assert not shape_of({"$ref": "#/$defs/d0", "$defs": doubling}).at("a").is_empty()
    tree = {"type": "object", "properties": {"next": {"$ref": "#"}}, "additionalProperties": False}
    assert shape_of(tree).at("next").at("next").at("other").is_empty()
    assert for_server(tree) is None


def test_a_server_gets_closed_objects_without_bounds_or_references():
    row = {"properties": {"n": {"type": ["integer", "null"], "minimum": 1}, "k": {"oneOf": [{"const": "x"}]}}}
    rows = {"type": "array", "maxItems": 3, "items": {"$ref": "#/$defs/row"}}
    form = for_server({"type": "object", "properties": {"rows": rows}, "required": ["rows"], "$defs": {"row": row}})
    properties = {
        "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "k": {"anyOf": [{"type": "string", "enum": ["x"]}]},
    }
    item = {"type": "object", "properties": properties, "required": [], "additionalProperties": False}
    assert form["properties"] == {"rows": {"type": "array", "items": item}}


@pytest.mark.parametrize("part", [{"type": "object"}, {"type": "array"}, {}, {"enum": [[1]]}])
def test_a_form_that_would_shut_out_good_replies_is_not_sent(part):
    assert for_server({"type": "object", "properties": {"free": part}}) is None
