"""Rename a node in every file of its recipe, or refuse if the recipe would then mean something else."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mini_ork.compiler.load import is_file
from mini_ork.compiler.pipeline import Analysis, analyse
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.names import scalar
from mini_ork.config.buffers import overlaid
from mini_ork.config.document import load_document
from mini_ork.config.findings import FindingsError, Severity, Span, quote
from mini_ork.config.text import SourceText, read_text
from mini_ork.errors import MiniOrkError
from mini_ork.lsp.symbols import Kind, Slot, files_below, schema_of, slot_of, words
from mini_ork.workflow.plan import MODULE

Edits = dict[Span, str]


def rename_node(before: Analysis, home: Path, old: str, new: str) -> Edits:
    if new == old:
        return {}
    if scalar(new) != new:
        raise MiniOrkError(f"{quote(new)} would need quotes", "start with a letter, and use letters, digits, _ and -")
    if new in before.resolved.graph.nodes:
        raise MiniOrkError(f"a node is named {quote(new)} already", "choose another name")
    edits = dict.fromkeys(mentions(before.resolved, old), new)
    # A node that declares no outputs writes a file that is named after it.
    moved = _analyse_with(edits, before, home).resolved.outputs.of_node.get(new, ())
    for was, now in zip(before.resolved.outputs.of_node[old], moved, strict=False):
        if was.path != now.path:
            edits |= dict.fromkeys(_file_mentions(before.folder, was.path), now.path)
    _require_same_meaning(before, _analyse_with(edits, before, home), old, new)
    return edits


def mentions(resolved: Resolved, name: str) -> list[Span]:
    """Every place that names the node."""
    recipe, node = resolved.recipe, resolved.graph.nodes[name]
    slots = [Slot(Kind.NODE)] if node.outputs else [Slot(Kind.NODE), Slot(Kind.OUTPUT, name)]
    is_the_rollback = resolved.rollback is not None and resolved.rollback.name == name
    spans: list[Span] = []
    for file in dict.fromkeys([*(root.source.file for root in recipe.files), *files_below(recipe.folder / "tests")]):
        if not (schema := schema_of(file, recipe)) or not is_file(file):
            continue
        try:
            document, source = load_document(file, allow_empty=True), SourceText(read_text(file), file)
        except FindingsError as error:
            raise MiniOrkError(f"{file.name} cannot be read: {error.findings[0].message}", "correct it first") from None
        naming: set[Span] = set()
        others: set[Span] = set()
        for word in words(document):
            if word.path == ("rollback_policy",) and not word.is_key and is_the_rollback:
                naming.add(word.span)
            elif word.text == name:
                (naming if slot_of(schema, word, document) in slots else others).add(word.span)
        if naming & others:
            raise MiniOrkError(f"in {file.name}, an alias uses {quote(name)} for something else", "write it out there")
        spans += (span for span in _whole_words(source, name) if any(_holds(outer, span) for outer in naming))
    if submode := resolved.extensions.submodes.get(name):
        source = SourceText(read_text(submode.file), submode.file)
        spans += (span for span in _whole_words(source, name) if _holds(submode, span))
    return spans


def _holds(outer: Span, inner: Span) -> bool:
    return outer[1:3] <= inner[1:3] and inner[3:] <= outer[3:]


def _whole_words(source: SourceText, word: str, not_after: str = r"[\w./-]") -> Iterator[Span]:
    pattern = rf"(?<!{not_after}){re.escape(word)}(?!\.?[\w/-])"
    return (source.span(*found.span()) for found in re.finditer(pattern, source.text))


def _file_mentions(folder: Path, path: str) -> Iterator[Span]:
    for file in files_below(folder):
        if file != folder / MODULE:
            with suppress(FindingsError):  # It is not text.
                yield from _whole_words(SourceText(read_text(file), file), path, not_after=r"[\w.-]")


def _analyse_with(edits: Edits, before: Analysis, home: Path) -> Analysis:
    by_file: dict[Path, list[Span]] = defaultdict(list)
    for span in sorted(edits, reverse=True):
        by_file[span.file].append(span)
    texts = {}
    for file, spans in by_file.items():
        lines = read_text(file).split("\n")
        for span in spans:
            line = lines[span.line - 1]
            lines[span.line - 1] = line[: span.column - 1] + edits[span] + line[span.end_column - 1 :]
        texts[file] = "\n".join(lines)
    with overlaid(texts):
        return analyse(before.folder, home)


def _require_same_meaning(before: Analysis, after: Analysis, old: str, new: str) -> None:
    added = Counter(each.rule for each in after.findings) - Counter(each.rule for each in before.findings)
    for finding in after.findings:
        if finding.rule in added and finding.severity is Severity.ERROR:
            raise MiniOrkError(f"after the rename, {finding.message}", "choose another name")
    if new not in after.resolved.graph.nodes:
        raise MiniOrkError(f"{quote(old)} is written with escapes", "write it plainly first")
    if _role(before.resolved, old) != _role(after.resolved, new):
        message = f"as {quote(new)}, the node would change its role: writing the artifact, or judging it"
        raise MiniOrkError(message, 'a reviewer with "synth" in its name writes; keep that part as it is')


def _role(resolved: Resolved, name: str) -> tuple[bool, bool]:
    return resolved.outputs.producer == name, resolved.outputs.judges(resolved.graph.nodes[name])
