"""The names in a recipe's files: what each one stands for, where it is defined, and what else could stand there."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork import resources
from mini_ork.compiler.load import is_file, is_plain, load, normal
from mini_ork.compiler.recipe import Recipe
from mini_ork.compiler.resolve import BUILT_IN_GATES, Resolved
from mini_ork.config.document import Document, KeyPath, load_document
from mini_ork.config.findings import FindingsError, Span, quote
from mini_ork.config.recipes import child_folders, find_child, recipe_names
from mini_ork.config.schema import schemas_at
from mini_ork.config.text import SourceText, read_text
from mini_ork.config.verifiers import find_shared_verifier, find_verifier, verifier_name
from mini_ork.workflow.parameters import VARIABLE_PREFIX, variable_name
from mini_ork.workflow.plan import CORE_TYPES

# A parameter inside any text. The name may be empty while it is being typed.
PARAMETER = re.compile(rf"(?:\{{\{{ *parameters\.|(?P<variable>{VARIABLE_PREFIX}))(?P<name>(?(variable)\w*|[\w-]*))")


class Kind(Enum):
    NODE = auto()
    INPUT = auto()
    OUTPUT = auto()
    PROMPT = auto()
    VERIFIER = auto()
    VERIFIER_NAME = auto()
    RECIPE = auto()
    PARAMETER = auto()
    VARIABLE = auto()  # A parameter, as the environment spells it.
    NODE_TYPE = auto()
    GATE_TYPE = auto()


class Slot(NamedTuple):
    """A place for a name. A port's owner is its node, and a passed parameter's owner is the child recipe."""

    kind: Kind
    owner: str | None = None


class Word(NamedTuple):
    """A key or a scalar value of a YAML file."""

    path: KeyPath
    is_key: bool
    text: str
    span: Span


class Symbol(NamedTuple):
    slot: Slot
    name: str
    span: Span


class Definition(NamedTuple):
    span: Span | None = None
    about: str = ""


def is_yaml(file: Path) -> bool:
    return file.suffix in (".yaml", ".yml")


def schema_of(file: Path, recipe: Recipe) -> str | None:
    """The name of the schema that describes a file of the recipe."""
    for name, root in zip(("task_class", "workflow", "artifact_contract"), recipe.files, strict=True):
        if root.source.file == file:
            return name
    by_folder = {recipe.folder / "tests": "scenario", recipe.folder / "verifiers": "verifier"}
    return by_folder.get(file.parent) if is_yaml(file) else None


def files_below(folder: Path) -> Iterator[Path]:
    """The files of a recipe, without hidden ones and caches."""
    for parent, inner, names in os.walk(folder):
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in ("node_modules", "__pycache__"))
        yield from (Path(parent, name) for name in sorted(names) if name[0] != ".")


def words(document: Document) -> Iterator[Word]:
    def below(path: KeyPath, value: Any) -> Iterator[Word]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield Word((*path, key), True, key, document.key_span(*path, key))
                yield from below((*path, key), item)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from below((*path, index), item)
        elif value is not None:
            yield Word(path, False, document.literal(*path), document.span(*path))

    return below((), document.raw)


def covers(span: Span, line: int, column: int) -> bool:
    """A cursor just after the last character counts as on it."""
    return (span.line, span.column) <= (line, column) <= (span.end_line, span.end_column)


def slot_of(schema: str, word: Word, document: Document) -> Slot | None:
    """The kind of name that belongs where `word` stands."""

    def sibling(listed: str, index: int, key: str) -> str:
        return document.literal(listed, index, key)

    match schema, word.is_key, word.path:
        case "workflow", False, ("nodes", _, "name") | ("edges", _, "from" | "to") | ("review_after_nodes", _):
            return Slot(Kind.NODE)
        case "workflow", False, ("rollback_strategy",):
            return Slot(Kind.NODE)
        case ("scenario", True, (_, "nodes" | "gates" | "answers", _)) | ("scenario", False, (_, "expect", "path", _)):
            return Slot(Kind.NODE)
        case "workflow", False, ("edges", int(index), "from_output"):
            return Slot(Kind.OUTPUT, sibling("edges", index, "from"))
        case "workflow", False, ("edges", int(index), "to_input"):
            return Slot(Kind.INPUT, sibling("edges", index, "to"))
        case "workflow", False, ("nodes", _, "prompt_ref"):
            return Slot(Kind.PROMPT)
        case ("workflow", False, ("nodes", _, "verifier_ref")) | ("artifact_contract", False, ("success_verifiers", _)):
            return Slot(Kind.VERIFIER)
        case "workflow", False, ("nodes", _, "item_verifiers", _):
            return Slot(Kind.VERIFIER)
        case "workflow", False, ("edges", _, "condition", "parameter"):
            return Slot(Kind.PARAMETER)
        case "scenario", True, (_, "verifiers", _):
            return Slot(Kind.VERIFIER_NAME)
        case "workflow", False, ("nodes", _, "recipe"):
            return Slot(Kind.RECIPE)
        case "workflow", True, ("nodes", int(index), "parameters", _):
            return Slot(Kind.PARAMETER, sibling("nodes", index, "recipe"))
        case "scenario", True, (_, "parameters", _):
            return Slot(Kind.PARAMETER)
        case "workflow", False, ("nodes", _, "type"):
            return Slot(Kind.NODE_TYPE)
        case "workflow", False, ("nodes", _, "gates", _) | ("nodes", _, "gates", _, "type"):
            return Slot(Kind.GATE_TYPE)
        case "task_class", False, ("default_gates", _) | ("default_gates", _, "type"):
            return Slot(Kind.GATE_TYPE)
        case "scenario", True, (_, "gates", _, _):
            return Slot(Kind.GATE_TYPE)
    return None


def parameter_slot(found: re.Match[str]) -> Slot:
    return Slot(Kind.VARIABLE if found["variable"] else Kind.PARAMETER)


class Symbols:
    """Looks up the names of one analysed recipe."""

    def __init__(self, resolved: Resolved, home: Path) -> None:
        self.resolved = resolved
        self.recipe = resolved.recipe
        self.home = home

    def at(self, file: Path, line: int, column: int) -> Symbol | None:
        """The name under the cursor."""
        with suppress(FindingsError):
            source = SourceText(read_text(file), file)
            for found in PARAMETER.finditer(source.text):
                if covers(source.span(*found.span()), line, column):
                    return Symbol(parameter_slot(found), found["name"], source.span(*found.span("name")))
        for schema, word, document in self._words_at(file, line, column):
            if slot := slot_of(schema, word, document):
                return Symbol(slot, word.text, word.span)
        return None

    def define(self, symbol: Symbol) -> Definition | None:
        if symbol.slot.kind is Kind.VERIFIER:
            return self._verifier(symbol.name)
        if symbol.slot.kind is Kind.PROMPT:
            file = self.recipe.folder / normal(symbol.name)
            return Definition(Span(file)) if is_plain(symbol.name) and is_file(file) else None
        return self.choices(symbol.slot).get(symbol.name)

    def describe(self, file: Path, line: int, column: int) -> str:
        """What the name under the cursor stands for, and what the schema says of its place."""
        symbol = self.at(file, line, column)
        definition = self.define(symbol) if symbol else None
        parts = [definition.about] if definition else []
        for schema, word, _ in self._words_at(file, line, column):
            parts.append(describe_key(schema, word.path))
            break
        return "\n\n".join(filter(None, parts))

    def choices(self, slot: Slot) -> dict[str, Definition]:
        """Every name that fits the slot."""
        resolved, folder = self.resolved, self.recipe.folder
        owner = resolved.graph.nodes.get(slot.owner or "")
        match slot.kind:
            case Kind.NODE:
                return {
                    name: Definition(spec.at["name"].span, f"{spec.type} node. {spec.at.read('description', '')}")
                    for name, spec in resolved.graph.nodes.items()
                }
            case Kind.INPUT if owner:
                return {name: Definition(port.at.key_span) for name, port in owner.ports.items()}
            case Kind.OUTPUT if owner:
                declared = {spec.output.name: spec.at["name"].span for spec in owner.outputs}
                return {
                    output.name: Definition(declared.get(output.name, owner.at["name"].span), output.path)
                    for output in resolved.outputs.of_node[owner.name]
                }
            case Kind.PROMPT:
                prompts = (file for file in files_below(folder) if file.suffix == ".md")
                return {file.relative_to(folder).as_posix(): Definition(Span(file)) for file in prompts}
            case Kind.VERIFIER:
                own = [f"verifiers/{file.name}" for file in folder.glob("verifiers/[!_.]*")]
                places = (self.home / "verifiers", resources.VERIFIERS)
                shared = [file.stem for place in places for file in place.glob("[!_.]*")]
                return {name: found for name in (*own, *shared) if (found := self._verifier(name))}
            case Kind.VERIFIER_NAME:
                references = resolved.verifiers.references
                return {ref.verifier.name: self._verifier(ref.at.data) or Definition() for ref in references}
            case Kind.RECIPE:
                names = sorted(recipe_names(child_folders(folder, self.home)) - {folder.name})
                children = {name: find_child(name, folder, self.home) for name in names}
                return {name: Definition(Span(child / "workflow.yaml")) for name, child in children.items() if child}
            case Kind.PARAMETER:
                return self._parameters(slot.owner)
            case Kind.VARIABLE:
                return {
                    variable_name(name).removeprefix(VARIABLE_PREFIX): found
                    for name, found in self._parameters(None).items()
                }
            case Kind.NODE_TYPE:
                return dict.fromkeys(sorted(CORE_TYPES.union(resolved.extensions.node_types)), Definition())
            case Kind.GATE_TYPE:
                return dict.fromkeys((*BUILT_IN_GATES, *sorted(resolved.extensions.gates)), Definition())
        return {}

    def _words_at(self, file: Path, line: int, column: int) -> Iterator[tuple[str, Word, Document]]:
        if schema := schema_of(file, self.recipe):
            with suppress(FindingsError):
                document = load_document(file)
                yield from ((schema, word, document) for word in words(document) if covers(word.span, line, column))

    def _parameters(self, child: str | None) -> dict[str, Definition]:
        files = self.recipe.files
        if child is not None:
            if not (folder := find_child(child, self.recipe.folder, self.home)):
                return {}
            files = load(folder, [])
        return {
            name: Definition(at.key_span, _summary(at.data if isinstance(at.data, dict) else {}))
            for name, at in files.workflow["parameters"].entries().items()
        }

    def _verifier(self, written: str) -> Definition | None:
        """Its script, or else its contract. As in a run, the recipe is searched before the home and the engine."""
        if not is_plain(written):
            return None
        name, folder = verifier_name(written), self.recipe.folder
        try:
            own = find_verifier(normal(written), folder)
            found = (own, folder) if own else find_shared_verifier(name, self.home)
        except FindingsError as error:
            return Definition(error.findings[0].span)
        if not found:
            return None
        verifier, folder = found
        candidates = (verifier.script, written, f"verifiers/{name}.yaml", f"{name}.yaml")
        file = next((folder / each for each in candidates if each and is_file(folder / each)), None)
        return Definition(Span(file) if file else None, f"{verifier.kind} verifier")


def describe_key(schema: str, path: KeyPath) -> str:
    parts = schemas_at(schema, path)
    return next((_summary(part) for part in parts if "description" in part), "")


def _summary(schema: dict[str, Any]) -> str:
    lines = [str(schema.get("description", ""))]
    if isinstance(schema.get("enum"), list):
        lines.append(f"One of: {', '.join(str(value) for value in schema['enum'] if value is not None)}.")
    elif isinstance(schema.get("type"), str):
        lines.append(f"Type: {schema['type']}.")
    if "default" in schema:
        lines.append(f"Default: {quote(schema['default'])}.")
    return " ".join(filter(None, lines))
