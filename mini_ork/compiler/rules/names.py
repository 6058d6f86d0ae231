"""Rules for names that disagree, repeat, are reserved or name nothing, and suggestions for misspelt ones."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from mini_ork.compiler.load import YamlValue
from mini_ork.compiler.recipe import Recipe
from mini_ork.compiler.resolve import Resolved
from mini_ork.config.findings import Finding, Severity, suggestion, sure_match
from mini_ork.config.yaml_parser import plain_value
from mini_ork.registry import did_you_mean
from mini_ork.workflow.plan import ACCEPT

_UNFIT_FOR_FILES = re.compile(r"^\.*$|[/\\\x00-\x1f\ud800-\udfff]")
_LONGEST = 200  # In bytes. Leaves room in a file's name for what the engine adds.


class Hints:
    """Suggestions for unknown names. They stop after a fixed number of comparisons, which keeps the time linear."""

    def __init__(self) -> None:
        self._comparisons = 100_000

    def _spend_comparisons(self, choices: Collection[str]) -> bool:
        self._comparisons -= len(choices)
        return self._comparisons >= 0

    def nearest(self, word: str, choices: Collection[str], otherwise: str) -> str:
        return (self._spend_comparisons(choices) and did_you_mean(word, choices)) or otherwise

    def unknown(self, at: YamlValue, rule: str, message: str, choices: Collection[str], otherwise: str) -> Finding:
        """An error for the name at `at`, which can be mended where it surely misspells one of the choices."""
        sure = sure_match(at.data, choices) if self._spend_comparisons(choices) else None
        if sure and re.findall(r"\d+", sure) == re.findall(r"\d+", at.data):  # lens_4 is no misspelling of lens_3.
            return at.error(rule, message, f'did you mean "{sure}"?')._replace(replacement=scalar(sure))
        return at.error(rule, message, self.nearest(at.data, choices, otherwise))

    def file(self, written: str, folder: Path) -> str:
        """The fix for a file that is not in `folder`."""
        parent, name = posixpath.split(written)
        place = os.path.join(folder, parent, "")  # noqa: PTH118 - pathlib drops the slash, which asks for a folder.
        beside = os.listdir(place) if os.access(place, os.R_OK) else []  # noqa: PTH208
        return (
            self._spend_comparisons(beside) and suggestion(name, sorted(beside))
        ) or "create it, or correct the path"


def scalar(text: str) -> str:
    """As YAML that reads back as this text, in a block or between braces."""
    plain = re.fullmatch(r"\w[\w.@-]*", text) and not text[0].isdigit() and plain_value(text) == text
    return text if plain else json.dumps(text, ensure_ascii=False)


def check_names(resolved: Resolved) -> Iterator[Finding]:
    yield from _class_names(resolved.recipe)
    yield from _node_names(resolved)
    yield from _duplicate_edges(resolved.recipe)
    if resolved.recipe.whole:
        yield from _dangling(resolved)
        yield from _submodes(resolved)


def _class_names(recipe: Recipe) -> Iterator[Finding]:
    places = [recipe.files.task_class["name"], *(root["task_class"] for root in recipe.files)]
    stated = [at for at in places if at.text]
    spellings = [at.data for at in stated]
    agreed = max(stated, key=lambda at: spellings.count(at.data), default=None)
    for at in stated:
        if agreed and at.data != agreed.data:
            message = f'the task class is "{at.data}" here, but "{agreed.data}" in {agreed.source.name}'
            outvoted = spellings.count(agreed.data) > spellings.count(at.data)
            finding = at.error("class-mismatch", message, f'write "{agreed.data}"')
            yield finding._replace(replacement=scalar(agreed.data) if outvoted else None)


def _node_names(resolved: Resolved) -> Iterator[Finding]:
    for spec in resolved.recipe.nodes:
        at, first = spec.at["name"], resolved.graph.nodes[spec.name]
        if first is not spec:
            message = f'the node on line {first.at.span.line} is named "{spec.name}" too'
            yield at.error("duplicate-node", message, "rename one of them")
        elif spec.name == ACCEPT:
            yield at.error("reserved-name", f'"{ACCEPT}" is the step that runs the contract', "rename the node")
        elif _UNFIT_FOR_FILES.search(spec.name) or len(spec.name.encode()) > _LONGEST:
            fix = f"use at most {_LONGEST} bytes, with no slash or control character"
            yield at.error("bad-name", "a node's name must be fit for a file's name", fix)


def _duplicate_edges(recipe: Recipe) -> Iterator[Finding]:
    seen = set()
    for edge in recipe.edges:
        key = (edge.source, edge.target, edge.type, edge.from_output, edge.to_input, repr(edge.at["condition"].data))
        if key in seen:
            message = f'this edge from "{edge.source}" to "{edge.target}" is drawn twice'
            yield edge.at.warning("duplicate-edge", message, "remove one")
        seen.add(key)


def _dangling(resolved: Resolved) -> Iterator[Finding]:
    workflow, known, hints = resolved.recipe.files.workflow, resolved.graph.nodes, Hints()
    ends = (edge[end] for edge in workflow["edges"].items() for end in ("from", "to"))
    for at in (*ends, *workflow["review_after_nodes"].items()):
        if at.text is not None and at.text not in known:
            yield hints.unknown(at, "unknown-node", f'no node is named "{at.text}"', known, "use the name of a node")


def _submodes(resolved: Resolved) -> Iterator[Finding]:
    implementers = {spec.name for spec in resolved.recipe.nodes if spec.type == "implementer"}
    for name, span in resolved.extensions.submodes.items():
        if name not in implementers:
            fix = Hints().nearest(name, implementers, "add that node, or remove the call")
            yield Finding(span, "unknown-node", f'no implementer is named "{name}"', fix, Severity.WARNING)
