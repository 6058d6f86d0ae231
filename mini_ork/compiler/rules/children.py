"""A subgraph's child recipe and kickoff. A child enters the plan by name, so nothing here changes a module's bytes."""

from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.load import RUN_DIR, Part, is_file, is_plain, load, normal
from mini_ork.compiler.recipe import NodeSpec
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.names import Hints
from mini_ork.compiler.rules.prompts import Mentions
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.recipes import child_folders, find_child, recipes_in


def check(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    subgraphs = [spec for spec in resolved.recipe.nodes if spec.type == "subgraph"]
    if not subgraphs:
        return
    folder, hints, mentions = resolved.recipe.folder, Hints(), Mentions(resolved, home)
    writers = {output.path: name for name, outputs in resolved.outputs.of_node.items() for output in outputs}
    names = {child.name for place in child_folders(folder, home) for child in recipes_in(place)} - {folder.name}
    for spec in subgraphs:
        if (at := spec.at["recipe"]).text and not find_child(at.text, folder, home):
            message = f'no recipe named "{at.text}" is beside this one, in ./recipes, in the home or shipped'
            yield at.error("missing-recipe", message, hints.nearest(at.text, names, "give the name of its folder"))
        if (kickoff := spec.node.kickoff) and is_plain(kickoff.removeprefix(RUN_DIR)):
            yield from _kickoff(spec, writers.get(normal(kickoff)), resolved, mentions)
    yield from _inclusion(folder.resolve(), home)


def _kickoff(spec: NodeSpec, writer: str | None, resolved: Resolved, mentions: Mentions) -> Iterator[Finding]:
    """It is a file of the recipe, or one that the run has written by then."""
    from mini_ork.config.kickoff import load_kickoff

    at, graph = spec.at["kickoff"], resolved.graph
    path = normal(at.data)
    if not at.data.startswith(RUN_DIR) and is_file(file := resolved.recipe.folder / path):
        try:
            load_kickoff(file)
        except FindingsError as error:
            yield from error.findings
    elif writer is None:
        if path != "kickoff.md" and mentions.lack(path):
            fix = "name a Markdown file in the recipe, or the output of an earlier node"
            yield at.error("missing-kickoff", f"the recipe has no {path}, and no node writes it", fix)
    elif resolved.complete and (writer == spec.name or not graph.dag.leads(writer, spec.name)):
        message = f'"{writer}" writes {path}, but "{spec.name}" does not wait for it'
        yield at.error("missing-kickoff", message, f'draw an edge from "{writer}" to "{spec.name}"')


def _inclusion(start: Path, home: Path | None) -> Iterator[Finding]:
    from graphlib import CycleError, TopologicalSorter

    includes: dict[Path, dict[Path, Part]] = {}
    pending = [start]
    while pending:
        if (folder := pending.pop()) not in includes:
            includes[folder] = _children(folder, home)
            pending.extend(includes[folder])
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        yield _cycle(error.args[1][:0:-1], includes)


def _children(folder: Path, home: Path | None) -> dict[Path, Part]:
    nodes = reversed(load(folder, []).workflow["nodes"].items())
    named = (node["recipe"] for node in nodes if node["type"].text == "subgraph")
    return {child: at for at in named if at.text and (child := find_child(at.text, folder, home))}


def _cycle(ring: list[Path], includes: dict[Path, dict[Path, Part]]) -> Finding:
    """The same finding from whichever of its recipes the ring is entered, so that it is shown once."""
    first = ring.index(min(ring))
    ring = ring[first:] + ring[: first + 1]
    message = f"this recipe includes itself: {' -> '.join(folder.name for folder in ring)}"
    fix = "remove one of these subgraph nodes; to repeat work, use a recursive edge"
    return includes[ring[0]][ring[1]].error("recipe-cycle", message, fix)
