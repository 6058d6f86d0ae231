"""Rules for how parameters are used: each name is declared, each one is used, and a child gets what it takes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mini_ork.compiler.data import DataFlow, schema_fault
from mini_ork.compiler.load import YamlValue, is_file, load
from mini_ork.compiler.recipe import Mode, NodeSpec
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.data import described
from mini_ork.compiler.rules.files import Mentions
from mini_ork.compiler.rules.names import Hints
from mini_ork.compiler.shapes import Shape, shape_of
from mini_ork.config.findings import Finding, FindingsError, Severity, quote, sure_match
from mini_ork.config.parameters import value_fault
from mini_ork.config.recipes import find_child
from mini_ork.config.text import read_text
from mini_ork.workflow.parameters import ITEM, PLACEHOLDER, VARIABLE_PREFIX, parameter_named, variable_name

_VARIABLE = re.compile(rf"\$\{{?({VARIABLE_PREFIX}\w+)")
_DECLARE = "declare it under parameters"
_READ_BY_SHIPPED_VERIFIER = {"find_flaky": "runs"}


def check_parameter_uses(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    uses = _Uses(resolved)
    unknown = list(uses.in_workflow())
    yield from unknown
    if not unknown and uses.in_prompts() and resolved.complete:  # A misspelt name is one mistake, not two.
        yield from uses.unused(Mentions(resolved, home))
    flow = DataFlow(resolved)
    for spec in resolved.graph.nodes.values():
        if spec.type == "subgraph" and spec.node.recipe and not spec.at.faulty:
            yield from _child(spec, resolved, flow, home)


def _texts(at: YamlValue) -> Iterator[YamlValue]:
    """Each text in a value, at any depth."""
    if at.text is not None:
        yield at
    for inner in (*at.items(), *at.entries().values()):
        yield from _texts(inner)


class _Uses:
    def __init__(self, resolved: Resolved) -> None:
        self._resolved = resolved
        self._declared = resolved.recipe.parameters
        self._used: set[str] = set()
        self._hints = Hints()

    def in_prompts(self) -> bool:
        """Note the names in prompts, and say whether all are declared. `check_prompts` reports those that are not."""
        files = filter(is_file, (self._resolved.recipe.folder / prompt for prompt in self._resolved.prompts))
        try:
            self._used.update(name for file in files for name in PLACEHOLDER.findall(read_text(file)))
        except FindingsError:
            return False
        return self._used <= self._declared.keys()

    def in_workflow(self) -> Iterator[Finding]:
        recipe = self._resolved.recipe
        conditions = [edge.at["condition"] for edge in recipe.edges if edge.tested]
        for at in (condition["parameter"] for condition in conditions):
            if at.text and not self._use(at.text):
                yield self._hints.unknown(at, "unknown-parameter", self._words(at.text)[0], self._declared, _DECLARE)
        holders = [condition["match"] for condition in conditions]
        holders += [spec.at[key] for spec in recipe.nodes for key in ("partition_key", "parameters")]
        for at in (text for holder in holders if holder.present for text in _texts(holder)):
            if (name := parameter_named(at.data)) and not self._use(name):
                yield at.error("unknown-parameter", *self._words(name))
            elif not name and (found := PLACEHOLDER.search(at.data)):
                fix = "only a whole value is filled in; make it one, and join the texts in a prompt or a command"
                yield at.error("unknown-parameter", f"nothing fills in {found[0]} inside a longer text", fix)
        for spec in recipe.nodes:
            yield from self._in_command(spec.at["run"])

    def unused(self, mentions: Mentions) -> Iterator[Finding]:
        # A script may build a variable's name, and a handler gets every value.
        wholesale = (f'{VARIABLE_PREFIX}"', f"{VARIABLE_PREFIX}'", f"{VARIABLE_PREFIX}{{", f"{VARIABLE_PREFIX}$")
        read = {_READ_BY_SHIPPED_VERIFIER.get(each.verifier.name) for each in self._resolved.verifiers.references}
        left = [name for name in self._declared if name not in self._used and name not in read]
        if not left or not all(map(mentions.lack, (*wholesale, ".parameters"))):
            return
        for name in left:
            at = self._resolved.recipe.files.workflow["parameters"][name]
            if mentions.lack(variable_name(name)) and not at.faulty:
                message = f"no prompt, command, script, condition or child in the recipe uses {quote(name)}"
                fix = f"use it as {{{{parameters.{name}}}}} or ${variable_name(name)}, or remove it"
                yield Finding(at.key_span, "unused-parameter", message, fix, Severity.WARNING)

    def _in_command(self, at: YamlValue) -> Iterator[Finding]:
        """Warnings, since a shell line may set the variable itself, or mean the braces for another program."""
        if not at.text:
            return
        variables = [variable_name(name) for name in self._declared]
        for name in dict.fromkeys(_VARIABLE.findall(at.text)):
            if name not in variables:
                fix = self._hints.nearest(name, variables, _DECLARE)
                yield at.warning("unknown-parameter", f"no parameter sets ${name}", fix)
        for found in PLACEHOLDER.finditer(at.text):
            message = f"nothing is pasted into a shell line, so {found[0]} stays as it is"
            yield at.warning("unknown-parameter", message, f'write "${variable_name(found[1])}"')

    def _use(self, name: str) -> bool:
        self._used.add(name)
        return name in self._declared

    def _words(self, name: str) -> tuple[str, str]:
        return f"no parameter is named {quote(name)}", self._hints.nearest(name, self._declared, _DECLARE)


def _child(spec: NodeSpec, resolved: Resolved, flow: DataFlow, home: Path | None) -> Iterator[Finding]:
    name, hints = spec.node.recipe or "", Hints()
    folder = find_child(name, resolved.recipe.folder, home)
    if folder is None or (declared := load(folder, []).workflow["parameters"]).faulty:
        return
    schemas = {key: at.raw for key, at in declared.entries().items()}
    given = spec.node.parameters
    missing = [key for key, schema in schemas.items() if key not in given and "default" not in schema]
    for key, value in given.items():
        at = spec.at["parameters"][key]
        if key not in schemas:
            sure, fix = sure_match(key, schemas), hints.nearest(key, schemas, "remove it")
            missing = [other for other in missing if other != sure]
            message = f"{name} has no parameter named {quote(key)}"
            yield Finding(at.key_span, "unknown-parameter", message, fix, replacement=sure)
        elif not schema_fault(schemas[key]) and (fault := _argument_fault(at, value, schemas[key], spec, flow)):
            message = f"the parameter {quote(key)} of {name} {fault[0]}"
            yield at.error("wrong-parameter", message, fault[1] or "give a value that fits the child's schema")
    for key in _not_in_kickoff(missing, spec, resolved):
        message = f"{name} needs the parameter {quote(key)}"
        yield spec.at["recipe"].error("missing-parameter", message, f"add it to this node: parameters: {{{key}: ...}}")


def _argument_fault(at: YamlValue, value: Any, schema: Any, spec: NodeSpec, flow: DataFlow) -> tuple[str, str] | None:
    """Why the child can never take the value, and a fix if there is a better one than the usual."""
    texts = [text.data for text in _texts(at)]
    if spec.mode is not Mode.PARTITIONED and any(map(ITEM.fullmatch, texts)):
        return "is given an item, but this node has none", "set dispatch_mode: partitioned and a partition_key"
    if not any(ITEM.fullmatch(text) or PLACEHOLDER.search(text) for text in texts):
        fault = value_fault(value, schema)
        words = [word for word in shape_of(schema).values or () if isinstance(word, str)]
        return (fault, Hints().nearest(str(value), words, "")) if fault else None
    shape: Shape | None = None
    if name := parameter_named(value):
        shape = flow.parameter(name)
    elif at.text and (found := ITEM.fullmatch(at.text)) and (listed := flow.certain_list(spec)):
        shape = listed.element.at(found[1]) if found[1] else listed.element
        if found[1] and shape.is_empty():
            return f"is given {value}, which no item has", Hints().nearest(found[1], listed.element.keys, "")
    if shape and not shape.is_empty() and not shape.may_match(schema):
        return f"takes {described(shape_of(schema))}, which {value} never fits: it is {described(shape)}", ""
    return None


def _not_in_kickoff(names: list[str], spec: NodeSpec, resolved: Resolved) -> list[str]:
    """A kickoff of the node's own can give parameters too. What one that a node writes will hold is not known."""
    if not names or not spec.node.kickoff:
        return names
    from mini_ork.config.kickoff import load_kickoff

    file = resolved.recipe.folder / spec.node.kickoff
    try:
        return [name for name in names if name not in load_kickoff(file).parameters] if is_file(file) else []
    except FindingsError:
        return []
