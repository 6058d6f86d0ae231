"""Write a lowered plan as the source of its run module.

A recipe's text enters the module only as a literal made by `quote`, or as a name made by `Identifiers`.
"""

from __future__ import annotations

import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork import resources
from mini_ork.compiler.lower import Lowered, StepBody
from mini_ork.compiler.recipe import Mode
from mini_ork.compiler.resolve import Gates
from mini_ork.workflow.plan import ACCEPT, Condition, Gate, Loop, Node, Route, Step, Verifier

if TYPE_CHECKING:
    from jinja2 import Template

# Names that a run module uses itself.
_RESERVED = {"run", "stop", "outcome", "accept", "plan", "contract", "steps", "require_format", "run_module", "float"}
_LOOK_LIKE_DIGITS = {"i", "l", "o"}
_LONGEST_NAME = 40
WIDTH = 120
_INDENT = "    "
_CHUNK = 60  # A longer string may be split over lines.
_FAN_OUT = {Mode.PARTITIONED: ("run.each(", "_item"), Mode.SPECULATIVE: ("run.race(", "_copy")}
_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "object": "dict[str, typing.Any]",
    "null": "None",
}
_PURPOSES = {
    "planner": "A model plans the work.",
    "researcher": "A model studies the task.",
    "implementer": "A model does the work.",
    "reviewer": "A model reviews the work.",
    "reflector": "A model draws lessons from the run.",
    "eval": "A model scores the work, and cannot stop the run.",
    "verifier": "Runs a verifier.",
    "command": "Runs a shell command.",
    "transform": "Applies a transform.",
    "subgraph": "Runs another recipe.",
    "publisher": "Publishes what was accepted.",
    "rollback": "Undoes the work.",
    "finish": "Ends the run with nothing to do.",
}


class Identifiers:
    """Python names for a recipe's names. Each serves a function, and in upper case that function's constant."""

    def __init__(self) -> None:
        self._taken = {*_RESERVED, *_LOOK_LIKE_DIGITS, *keyword.kwlist}
        self._count: dict[str, int] = {}

    def take(self, text: str, suffix: str = "") -> str:
        # The frozen Unicode tables give the same letters under every Python.
        plain = unicodedata.ucd_3_2_0.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
        words = "_".join(re.findall("[a-z0-9]+", plain))[:_LONGEST_NAME].rstrip("_")
        name = base = (words if words[:1].isalpha() else f"node_{words}".rstrip("_")) + suffix
        while name in self._taken:
            self._count[base] = self._count.get(base, 1) + 1
            name = f"{base}_{self._count[base]}"
        self._taken.add(name)
        return name


class Code(NamedTuple):
    """An expression: on one line where it fits, else `opening`, a line for each part, and `closing`."""

    flat: str
    opening: str = ""
    parts: Sequence[Code] = ()
    closing: str = ""
    separator: str = ","

    def labelled(self, label: str) -> Code:
        return self._replace(flat=label + self.flat, opening=label + self.opening)

    def lines(self, indent: str = "", end: str = "") -> Iterator[str]:
        if not self.parts or len(indent) + len(self.flat) + len(end) <= WIDTH:
            yield indent + self.flat + end
            return
        yield indent + self.opening
        for part in self.parts:
            yield from part.lines(indent + _INDENT, self.separator)
        yield indent + self.closing + end


def group(opening: str, parts: Iterable[Code], closing: str) -> Code:
    listed = list(parts)
    comma = "," if opening == "(" and len(listed) == 1 else ""
    return Code(opening + ", ".join(part.flat for part in listed) + comma + closing, opening, listed, closing)


def quote(text: str) -> str:
    return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'


class Printer:
    """`constant` gives the name of a value that the module defines once. `used` gathers the types to import."""

    def __init__(self, constant: Callable[[object], str | None]) -> None:
        self._constant = constant
        self.used: set[str] = set()

    def value(self, value: Any) -> Code:
        """Recurses only as deep as a value nests, which the YAML reader limits."""
        match value:
            case Code():
                return value
            case Enum():
                self.used.add(type(value).__name__)
                return Code(f"{type(value).__name__}.{value.name}")
            case str():
                return _string(value)
            case tuple() if hasattr(value, "_fields"):
                name = self._constant(value)
                return Code(name) if name else self.record(value)
            case tuple():
                return group("(", map(self.value, value), ")")
            case list():
                return group("[", map(self.value, value), "]")
            case Mapping():
                return group("{", (self.value(value[key]).labelled(f"{quote(key)}: ") for key in sorted(value)), "}")
            case float() if not math.isfinite(value):
                return Code(f'float("{value}")')
        return Code(repr(value))

    def record(self, record: Any, positional: int = 2, **replaced: Code) -> Code:
        """A NamedTuple's constructor call, without the fields that have their default."""
        defaults, parts = record._field_defaults, []
        for index, (field, value) in enumerate(zip(record._fields, record, strict=True)):
            if field not in defaults or value != defaults[field]:
                code = replaced.get(field) or self.value(value)
                parts.append(code if index < positional and field not in defaults else code.labelled(f"{field}="))
        self.used.add(type(record).__name__)
        return group(f"{type(record).__name__}(", parts, ")")


class Function(NamedTuple):
    """What the template needs for one `def`."""

    name: str
    origin: str
    before: list[str]
    call: Code
    after: list[str]
    branch: Code | None = None
    chain: dict[str, str] | None = None  # For `accept`: each result's variable, to its verifier's constant.


class Commented(NamedTuple):
    comment: str  # Names steps by their functions, so that it holds none of a recipe's raw text.
    code: Code


def emit_module(lowered: Lowered) -> str:
    return _Emitter(lowered).text()


def _string(text: str) -> Code:
    flat = quote(text)
    if len(flat) <= _CHUNK:
        return Code(flat)
    chunks, start, width = [], 0, 0
    for end, character in enumerate(text, 1):
        width += len(quote(character)) - 2
        if width >= _CHUNK or (character == " " and width > _CHUNK - 15) or character == "\n" or end == len(text):
            chunks.append(Code(quote(text[start:end])))
            start, width = end, 0
    return Code(flat, "(", chunks, ")", separator="")


def parameters_class(schemas: Mapping[str, Mapping[str, Any]]) -> str:
    """The source of `Parameters`, a TypedDict for `Options(parameters=...)`. Empty for a recipe that has none."""
    if not schemas:
        return ""
    types = {
        name: f"typing.NotRequired[{_annotation(schema)}]" if "default" in schema else _annotation(schema)
        for name, schema in schemas.items()
    }
    if all(name.isidentifier() and not keyword.iskeyword(name) for name in types):
        return "\n".join(["class Parameters(typing.TypedDict):", *(f"{_INDENT}{n}: {t}" for n, t in types.items())])
    fields = group("{", (Code(f"{quote(name)}: {kind}") for name, kind in types.items()), "}")
    return _statement(group("typing.TypedDict(", [Code('"Parameters"'), fields], ")"), "Parameters = ")


def _annotation(schema: Any) -> str:
    if not isinstance(schema, Mapping):
        return "typing.Any"
    options, kinds = schema.get("enum"), schema.get("type", ())
    if options and all(isinstance(option, str | int | None) for option in options):
        return f"typing.Literal[{', '.join(quote(each) if isinstance(each, str) else repr(each) for each in options)}]"
    names = [
        f"list[{_annotation(schema.get('items'))}]" if kind == "array" else _PYTHON_TYPES[kind]
        for kind in ([kinds] if isinstance(kinds, str) else kinds)
    ]
    return " | ".join(names) or "typing.Any"


@cache
def _template() -> Template:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(resources.TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["statement"] = _statement
    environment.filters["comment"] = _comment
    return environment.get_template("run.py.jinja")


def _statement(code: Code, start: str = "", depth: int = 0, end: str = "") -> str:
    return "\n".join(code.labelled(start).lines(_INDENT * depth, end)).lstrip()


def _comment(text: str, depth: int = 0) -> str:
    indent = _INDENT * depth
    width = WIDTH - len(f"{indent}# ")
    return "# " + f"\n{indent}# ".join(textwrap.wrap(text, width) if len(text) > width else [text])


def _origin(body: StepBody) -> str:
    return f"{quote(body.at.source.name)[1:-1]}:{body.at.span.line}"


class _Emitter:
    def __init__(self, lowered: Lowered) -> None:
        self.plan, self.bodies = lowered
        self.identifiers = Identifiers()
        # Nodes choose first, so that their names come through as they are wherever they can.
        nodes = [step.node for step in self.plan.steps if step.node]
        self.functions = {ACCEPT: ACCEPT} | {node.name: self.identifiers.take(node.name) for node in nodes}
        self.printer = Printer(self._constant)
        self.names: dict[object, str] = {}
        self.shared: dict[str, Code] = {}
        self.routes: dict[str, Commented] = {}

    def text(self) -> str:
        plan, record = self.plan, self.printer.record
        contract = record(plan.contract, positional=0)
        nodes = {self.functions[step.name].upper(): record(step.node) for step in plan.steps if step.node}
        functions = [function for step in plan.steps for function in self._functions(step)]
        steps = [
            Commented(self._step_comment(step), record(step, function=Code(self.functions[step.name])))
            for step in plan.steps
        ]
        schemas = (self.printer.value(schema).labelled(f"{quote(name)}: ") for name, schema in plan.parameters.items())
        named = {"module": Code("__file__"), "contract": Code("CONTRACT"), "steps": Code("STEPS")}
        whole = record(plan, 0, **named, parameters=group("{", schemas, "}"))
        imports = list(map(Code, [*sorted(self.printer.used | {"Outcome", "Run"}), "require_format"]))
        return _template().render(
            format=plan.format,
            imports=group("(", imports, ")")._replace(flat=", ".join(name.flat for name in imports)),
            parameters=parameters_class(plan.parameters),
            shared=self.shared,
            contract=contract,
            nodes=nodes,
            functions=functions,
            routes=self.routes,
            steps=steps,
            plan=whole,
        )

    def _constant(self, value: object) -> str | None:
        match value:
            case Node():
                return self.functions[value.name].upper()
            case Gate():
                return self._share(value, value, value.type)
            case Verifier():
                return self._share(value, (Verifier, value.name, value.script), value.name, "_verifier")
            case Condition():
                return self._share(value, value.name, f"if {value.parameter or value.pointer or value.path}")
            case Route():
                return self._route(value)
        return None

    def _share(self, value: object, key: object, name: str, suffix: str = "") -> str:
        if key not in self.names:
            self.names[key] = self.identifiers.take(name, suffix).upper()
            self.shared[self.names[key]] = self.printer.record(value)
        return self.names[key]

    def _route(self, route: Route) -> str:
        """The name of a route's constant, such as RETRY_IMPLEMENTER_THEN_ROLLBACK."""
        if (Route, route) not in self.names:
            stages = [f"retry {loop.target}" for loop in route.retries[:1]]
            stages += ["ask"] if route.ask else []
            stages += route.escalates_to[:1]
            text = " then ".join(stages) or "fail"
            name = self.identifiers.take(text if route.retries or route.ask else f"go to {text}").upper()
            self.names[Route, route] = name
            self.routes[name] = Commented(self._route_comment(route), self.printer.record(route))
        return self.names[Route, route]

    def _route_comment(self, route: Route) -> str:
        stages = [f"go back to {self._loop_words(loop)}" for loop in route.retries]
        if route.ask:
            stages.append("ask a person")
        targets = " and ".join(self.functions[name] for name in route.escalates_to)
        if targets or not route.ask:
            stages.append(f"start {targets}" if targets else "fail the run")
        return f"On a failure: {', then '.join(stages)}."

    def _loop_words(self, loop: Loop) -> str:
        times = "once" if loop.rounds == 1 else f"{loop.rounds} times"
        return f"{self.functions[loop.target]} (at most {times}{', when its condition holds' if loop.when else ''})"

    def _step_comment(self, step: Step) -> str:
        if step.node is None:
            sentences = ["Judges the work by the contract, once nothing else is left to run."]
        else:
            sentences = [_PURPOSES.get(step.node.type, "Calls a registered handler.")]
        if step.standby:
            sentences.append("It runs only after a failure.")
        if step.exclusive:
            sentences.append("No other step runs beside it.")
        for edge in step.edges:
            child = self.functions[edge.to]
            if edge.order_only:
                sentences.append(f"It holds back {child}, which other edges lead to.")
            elif edge.when:
                sentences.append(f"It leads on to {child} only when a condition holds.")
        sentences += [f"A pass goes back to {self._loop_words(loop)}." for loop in step.repeats]
        return " ".join(sentences)

    def _named(self, values: Iterable[object]) -> list[str]:
        return [self.printer.value(value).flat for value in values]

    def _functions(self, step: Step) -> Iterator[Function]:
        body, name = self.bodies[step.name], self.functions[step.name]
        if step.node is None:
            yield self._accept(body)
            return
        node = self.printer.value(step.node)
        call, gates = group("run.dispatch(", [node], ")"), body.gates
        if body.mode in _FAN_OUT:
            opening, suffix = _FAN_OUT[body.mode]
            inner = self.identifiers.take(name, suffix)
            yield Function(inner, _origin(body), self._named(gates.before), call, self._named(gates.after))
            call, gates = group(opening, [node, Code(inner), *map(self.printer.value, body.race)], ")"), Gates()
        before, after = (*gates.before, *body.approvals.before), (*gates.after, *body.approvals.after)
        branch = group("run.branch(", map(Code, ["outcome", *self._named(body.conditions)]), ")")
        yield Function(
            name, _origin(body), self._named(before), call, self._named(after), branch if body.conditions else None
        )

    def _accept(self, body: StepBody) -> Function:
        variables, verifiers = Identifiers(), self.plan.contract.verifiers
        chain = {variables.take(verifier.name): self.printer.value(verifier).flat for verifier in verifiers}
        call = group("run.conclude(", map(Code, chain), ")")
        before, after = map(self._named, body.gates)
        return Function(ACCEPT, _origin(body), before, call, after, chain=chain)
