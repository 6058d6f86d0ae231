"""Rules for typed data: schemas are valid, and conditions, partition keys and scenarios agree with them."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from jsonpointer import JsonPointer

from mini_ork.compiler.data import DataFlow, schema_fault
from mini_ork.compiler.load import RecipeFile, YamlValue
from mini_ork.compiler.recipe import EdgeSpec, Mode, NodeSpec
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.names import Hints, scalar
from mini_ork.compiler.shapes import Shape, shape_of
from mini_ork.config.document import KeyPath, load_document
from mini_ork.config.findings import (
    Finding,
    FindingsError,
    Severity,
    close_matches,
    either,
    quote,
    suggestion,
    sure_match,
)
from mini_ork.config.output_schemas import Violation, text_violations, violations
from mini_ork.config.schema import users_validator
from mini_ork.workflow.parameters import PLACEHOLDER, parameter_named
from mini_ork.workflow.plan import Flow, Output

_SHOWN = 8
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_HOLD_SCHEMAS = ("items", "additionalProperties", "anyOf", "oneOf", "allOf")
_LIMITS = [end + what for end in ("min", "max") for what in ("imum", "Items", "Length", "Properties")]
_KEYWORDS = (*_HOLD_SCHEMAS, *_LIMITS, "type", "properties", "required", "enum", "const", "pattern", "$ref")
_KIND_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "fraction": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}


class Subject(NamedTuple):
    """The data that a condition tests."""

    name: str
    shape: Shape

    def place(self, pointer: str) -> str:
        return f"{pointer} in {self.name}" if pointer else self.name


def check_data(resolved: Resolved) -> Iterator[Finding]:
    flow, hints = DataFlow(resolved), Hints()
    for schema in resolved.recipe.files.workflow["parameters"].entries().values():
        yield from _misspelt_keywords(schema)
    for edge in resolved.recipe.files.workflow["edges"].items():
        yield from _misspelt_keywords(edge["condition"]["match"])
    for spec in resolved.graph.nodes.values():
        yield from _schemas(spec, resolved)
        yield from _conditions(spec, resolved, flow, hints)
        if spec.mode is Mode.PARTITIONED and spec.node.partition_key and resolved.complete:
            yield from _partition_key(spec, flow, hints)
    yield from _scenarios(resolved, flow)


def described(shape: Shape) -> str:
    """Its values if they can be listed, else its types."""
    if values := shape.values:
        return _listed(values)
    kinds = shape.kinds - {"integer"} if "fraction" in shape.kinds else shape.kinds
    return either([words for kind, words in _KIND_WORDS.items() if kind in kinds] or ["nothing"])


def _listed(values: list[Any]) -> str:
    more = [f"{len(values) - _SHOWN} more"] if len(values) > _SHOWN else []
    return either([*map(quote, values[:_SHOWN]), *more])


def _below(at: YamlValue, path: KeyPath) -> YamlValue:
    """The value at the path, or the nearest one above it that is written."""
    for step in path:
        children: dict[Any, YamlValue] = at.entries() or dict(enumerate(at.items()))
        if step not in children:
            break
        at = children[step]
    return at


def _schemas(spec: NodeSpec, resolved: Resolved) -> Iterator[Finding]:
    gives_verdict = resolved.outputs.judges(spec) and len(spec.outputs) == 1
    for declared, output in (each for each in spec.outputs if each.output.schema is not None):
        at = declared["schema"]
        if fault := schema_fault(output.schema):
            yield _invalid(_below(at, fault[0]), fault[1])
            continue
        yield from _misspelt_keywords(at)
        shape = shape_of(output.schema)
        if output.kind != "json":
            yield declared["kind"].error("bad-schema", "an output with a schema is JSON", "write kind: json")
        elif shape.is_empty():
            fix = "list each required key under properties, and see that types, values and bounds agree"
            yield at.error("bad-schema", "no value satisfies this schema", fix)
        elif gives_verdict and shape.at("verdict").is_empty() and shape.at("pass").is_empty():
            fix = "add verdict: {enum: [approve, request_changes]} to its properties"
            yield at.error("bad-schema", "this schema leaves a reviewer no way to give its verdict", fix)


def _invalid(at: YamlValue, cause: str) -> Finding:
    for name in (at.items() or [at]) if at.path[-1] == "type" else ():
        if name.data is None:
            return name.error("bad-schema", "YAML reads this as no value, not as a type's name", 'write "null"')
        if name.text and name.text not in _TYPES:
            return Hints().unknown(name, "bad-schema", f"JSON Schema has no type {quote(name.text)}", _TYPES, "")
    fix = "write it like {type: object, properties: {status: {enum: [ok, broken]}}, required: [status]}"
    return at.error("bad-schema", f"this is no JSON Schema: {cause}", fix)


def _misspelt_keywords(at: YamlValue) -> Iterator[Finding]:
    """JSON Schema ignores a keyword that it does not know, so a misspelt one would check nothing, in silence."""
    for key, inner in at.entries().items():
        if key in ("properties", "$defs", "definitions"):
            parts = list(inner.entries().values())
        else:
            parts = (inner.items() or [inner]) if key in _HOLD_SCHEMAS else []
        for part in parts:
            yield from _misspelt_keywords(part)
        if key not in _KEYWORDS and (near := close_matches(key, _KEYWORDS, cutoff=0.85)):
            message, fix = f"JSON Schema ignores the unknown keyword {quote(key)}", f"did you mean {quote(near[0])}?"
            yield Finding(inner.key_span, "bad-schema", message, fix, Severity.WARNING)


def _is_open(condition: YamlValue) -> bool:
    """Whether its match holds a parameter, and so is known only in a run."""
    return bool(PLACEHOLDER.search(str(condition["match"].data)))


def _subject(edge: EdgeSpec, resolved: Resolved, flow: DataFlow) -> Subject | None:
    at = edge.at["condition"]
    if not edge.tested or at.faulty or edge.flow is Flow.ESCALATE:
        return None
    if not _is_open(at) and schema_fault(at["match"].data):
        return None
    if edge.parameter:
        shape = flow.parameter(edge.parameter)
        return Subject(f"the parameter {edge.parameter}", shape) if shape and not shape.is_empty() else None
    output = resolved.outputs.tested_by(edge)
    shape = flow.shape(edge.source, output) if output else None
    if not output or not shape or shape.is_empty():
        return None
    gathered = resolved.graph.nodes[edge.source].mode is Mode.PARTITIONED
    return Subject(f"{output.path} (gathered from all items)" if gathered else output.path, shape)


def _conditions(spec: NodeSpec, resolved: Resolved, flow: DataFlow, hints: Hints) -> Iterator[Finding]:
    edges = [edge for edge in resolved.graph.leaving[spec.name] if not edge.implied]
    tested = [(edge, _subject(edge, resolved, flow)) for edge in edges if edge.tested]
    found = [_condition(edge.at["condition"], subject, hints) for edge, subject in tested if subject]
    yield from filter(None, found)
    forward = [edge for edge in edges if edge.flow is Flow.FORWARD]
    if resolved.complete and not any(found) and forward and all(edge.tested for edge in forward):
        places = {(subject and subject.name, edge.at["condition"].read("pointer", "")) for edge, subject in tested}
        if len(places) == 1 and (subject := tested[0][1]):
            yield from _unhandled([edge.at["condition"] for edge, _ in tested], subject)


def _condition(at: YamlValue, subject: Subject, hints: Hints) -> Finding | None:
    pointer, shape = at.read("pointer", ""), subject.shape
    steps = JsonPointer(pointer).parts
    for index in range(len(steps)):
        if finding := _pointer_step(at["pointer"], subject.name, steps, index, shape, hints):
            return finding
        shape = shape.at(steps[index])
    match, negate = at["match"].data, at.read("negate", False)
    if _is_open(at) or match in (False, {"not": {}}, {"enum": []}):  # The latter is a dead-edge.
        return None
    place = subject.place(pointer)
    if not shape.may_match(match):
        message = f"this condition is {'always' if negate else 'never'} true: {place} is {described(shape)}"
        message += "" if shape.values else ", and its schema rules out a match"
        return _never_matches(at["match"], message, shape, hints)
    if not shape.optional and shape.always_matches(match):
        message = f"this condition is {'never' if negate else 'always'} true: {place} is {described(shape)}"
        message += "" if shape.values else ", and all that its schema allows will match"
        return at["match"].warning("constant-condition", message, "narrow the match, or remove the condition")
    return None


def _pointer_step(at: YamlValue, name: str, steps: list[str], index: int, shape: Shape, hints: Hints) -> Finding | None:
    """An error if the step cannot exist. A warning if it can, but is not listed and misspells a key that is."""
    step, keys = steps[index], shape.keys
    if step in keys and not shape.at(step).is_empty():
        return None
    keys = [key for key in keys if key != step]
    parent = f"{JsonPointer.from_parts(steps[:index]).path} in {name}" if index else name
    impossible, meant = shape.at(step).is_empty(), sure_match(step, keys)
    mended = JsonPointer.from_parts([*steps[:index], meant or step, *steps[index + 1 :]]).path
    if meant and not impossible:
        message = f"the schema of {parent} does not list {quote(step)}"
        return at.warning("unknown-pointer", message, f"did you mean {quote(mended)}?")
    if not impossible:
        return None
    what = "has no such key" if "object" in shape.kinds else f"is {described(shape)}"
    message = f"{quote(step)} cannot exist: by its schema, {parent} {what}"
    fix = f"did you mean {quote(mended)}?" if meant else hints.nearest(step, keys, "correct the pointer, or the schema")
    return at.error("unknown-pointer", message, fix)._replace(replacement=scalar(mended) if meant else None)


def _never_matches(match: YamlValue, message: str, shape: Shape, hints: Hints) -> Finding:
    words = [value for value in shape.values or () if isinstance(value, str)]
    fix = "correct the match, or the schema"
    for written in (match["const"], *match["enum"].items()):
        if written.text and words:
            return hints.unknown(written, "constant-condition", message, words, fix)
    return match.error("constant-condition", message, fix)


def _unhandled(conditions: list[YamlValue], subject: Subject) -> Iterator[Finding]:
    pointer = conditions[0].read("pointer", "")
    shape = reduce(Shape.at, JsonPointer(pointer).parts, subject.shape)
    left = (shape.is_enum and shape.values) or []
    for at in conditions:
        if _is_open(at):
            return
        matches = users_validator(at["match"].data).is_valid
        left = [value for value in left if matches(value) == at.read("negate", False)]
    if left:
        message = f"no edge is taken when {subject.place(pointer)} is {_listed(left)}"
        fix = "draw an edge for it; if the branch is meant to end there, add # mini-ork: ignore[unhandled-value]"
        yield conditions[0].warning("unhandled-value", message, fix)


def _partition_key(spec: NodeSpec, flow: DataFlow, hints: Hints) -> Iterator[Finding]:
    at, sources = spec.at["partition_key"], flow.sources(spec)
    key = spec.node.partition_key or ""
    if name := parameter_named(key):
        shape = flow.parameter(name)
        if shape and "array" not in shape.kinds:
            message = f"the parameter {quote(name)} is {described(shape)}, not a list"
            yield at.error("not-a-list", message, "give it type: array, or name another")
        return
    typed = [source for source in sources if source.output.schema is not None]
    if not typed or any(source.shape.most_items(key, listed_only=True) is not None for source in typed):
        return
    certain = all(source.shape.most_items(key) is None for source in sources)
    lists = [name for each in sources for name in each.shape.keys if "array" in each.shape.at(name).kinds]
    lists += [name for each in sources for under in each.shape.keys for name in each.shape.at(under).element.keys]
    holder = next((source for source in sources if key in source.shape.keys), None)
    if holder:
        message = f"{quote(key)} in {holder.output.path} is {described(holder.shape.at(key))}, not a list"
    elif certain or sure_match(key, lists):
        message = f"the schema of {either(source.output.path for source in typed)} has no list under {quote(key)}"
    else:
        return
    finding = hints.unknown(at, "not-a-list", message, lists, "name a key whose schema has type: array")
    yield finding if certain else finding._replace(severity=Severity.WARNING, replacement=None)


def _scenarios(resolved: Resolved, flow: DataFlow) -> Iterator[Finding]:
    """Warnings, since a run does not read tests. `mini-ork test` makes them errors, and reports any other fault."""
    for file in sorted(
        file for pattern in ("*.yaml", "*.yml") for file in resolved.recipe.folder.glob(f"tests/[!.]{pattern}")
    ):
        try:
            document = load_document(file)
        except FindingsError:
            continue
        for scenario in RecipeFile(file.name, file, document).root.entries().values():
            for name, entry in scenario["nodes"].entries().items():
                for outcome in entry.items() or [entry]:
                    at = outcome["output"]
                    if name in resolved.graph.nodes and at.present and outcome.read("result", "pass") == "pass":
                        yield from _scripted(at, at.raw, resolved.graph.nodes[name], resolved, flow)


def _scripted(at: YamlValue, value: Any, spec: NodeSpec, resolved: Resolved, flow: DataFlow) -> Iterator[Finding]:
    """A scenario scripts one output for a node. If conditions read several, it is not known which that is."""
    tested = [resolved.outputs.tested_by(edge) for edge in resolved.graph.leaving[spec.name] if edge.tested]
    outputs = list({output.path: output for output in tested or resolved.outputs.of_node[spec.name] if output}.values())
    if len(outputs) != 1 or flow.shape(spec.name, outputs[0]) is None:
        return
    for path, part in _item_outputs(value) if spec.mode is Mode.PARTITIONED else [((), value)]:
        for violation in (text_violations if isinstance(part, str) else violations)(outputs[0].schema, part):
            yield _breach(_below(at, (*path, *violation.path)), violation, outputs[0])


def _item_outputs(gathered: Any) -> list[tuple[KeyPath, Any]]:
    rows = gathered.get("items") if isinstance(gathered, dict) else None
    return [
        (("items", index, "output"), row["output"])
        for index, row in enumerate(rows if isinstance(rows, list) else ())
        if isinstance(row, dict) and "output" in row and row.get("result", "pass") == "pass"
    ]


def _breach(at: YamlValue, violation: Violation, output: Output) -> Finding:
    shape = reduce(Shape.at, map(str, violation.path), shape_of(output.schema))
    words = [value for value in shape.values or () if isinstance(value, str)]
    hints = [suggestion(key, shape.keys) for key in at.entries() if key not in shape.keys]
    hints.append(suggestion(at.text or "", words))
    fix = next(filter(None, hints), "correct it; to script a node that fails, write result: fail")
    return at.warning("bad-scripted-output", f"this breaks the schema of {output.path}: {violation.message}", fix)
