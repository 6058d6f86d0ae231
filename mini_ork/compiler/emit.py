"""A lowered plan to the text of its run module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from mini_ork import resources
from mini_ork.compiler.gates import Gates
from mini_ork.compiler.identifiers import Identifiers
from mini_ork.compiler.literals import Code, Printer, group, quote
from mini_ork.compiler.lower import Body, Lowered
from mini_ork.compiler.recipe import Mode
from mini_ork.workflow.plan import ACCEPT, Condition, Gate, Node, Step, Verifier

if TYPE_CHECKING:
    from jinja2 import Template

_FAN_OUT = {Mode.PARTITIONED: ("run.each(", "_item"), Mode.SPECULATIVE: ("run.race(", "_copy")}


class Function(NamedTuple):
    """What the template needs for one `def`."""

    name: str
    origin: str
    before: list[str]
    call: Code
    after: list[str]
    branch: Code | None = None
    chain: dict[str, str] | None = None  # For `accept`: each result's variable, to its verifier's constant.


def emit_module(lowered: Lowered) -> str:
    return _Emitter(lowered).text()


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
    return environment.get_template("run.py.jinja")


def _statement(code: Code, start: str = "", depth: int = 0) -> str:
    return "\n".join(code.labelled(start).lines("    " * depth)).lstrip()


def _origin(body: Body) -> str:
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

    def text(self) -> str:
        plan, record = self.plan, self.printer.record
        contract = record(plan.contract, positional=0)
        nodes = {self.functions[step.name].upper(): record(step.node) for step in plan.steps if step.node}
        functions = [function for step in plan.steps for function in self._functions(step)]
        steps = group("(", (record(step, function=Code(self.functions[step.name])) for step in plan.steps), ")")
        whole = record(plan, positional=0, module=Code("__file__"), contract=Code("CONTRACT"), steps=steps)
        imports = list(map(Code, [*sorted(self.printer.used | {"Outcome", "Run"}), "require_format"]))
        return _template().render(
            format=plan.format,
            imports=group("(", imports, ")")._replace(flat=", ".join(name.flat for name in imports)),
            shared=self.shared,
            contract=contract,
            nodes=nodes,
            functions=functions,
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
                return self._share(value, value.name, f"if {value.pointer or value.path}")
        return None

    def _share(self, value: object, key: object, name: str, suffix: str = "") -> str:
        if key not in self.names:
            self.names[key] = self.identifiers.take(name, suffix).upper()
            self.shared[self.names[key]] = self.printer.record(value)
        return self.names[key]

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

    def _accept(self, body: Body) -> Function:
        variables, verifiers = Identifiers(), self.plan.contract.verifiers
        chain = {variables.take(verifier.name): self.printer.value(verifier).flat for verifier in verifiers}
        call = group("run.conclude(", map(Code, chain), ")")
        before, after = map(self._named, body.gates)
        return Function(ACCEPT, _origin(body), before, call, after, chain=chain)
