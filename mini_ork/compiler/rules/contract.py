"""Rules for the contract: a run must be able to meet it, and its rollback must exist."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.load import RUN_DIR, YamlValue, is_plain, normal
from mini_ork.compiler.recipe import FailurePolicy
from mini_ork.compiler.resolve import Resolved, is_json, rollback_nodes
from mini_ork.compiler.rules.files import Mentions
from mini_ork.compiler.rules.names import Hints
from mini_ork.config.findings import Finding, FindingsError, suggestion
from mini_ork.config.verifiers import find_shared_verifier
from mini_ork.workflow.plan import RESERVED_PATHS, Verifier

_SUGGESTIONS = 20  # Each compares every output.


def check_contract(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    yield from _unwritten(resolved, Mentions(resolved, home))
    yield from _never_proven(resolved, home)
    yield from _silent_writer(resolved)


def check_rollback(resolved: Resolved) -> Iterator[Finding]:
    recipe, nodes = resolved.recipe, rollback_nodes(resolved.recipe)
    strategy, policy = recipe.files.workflow["rollback_strategy"], recipe.files.contract["rollback_policy"]
    if not recipe.whole or any(not spec.type for spec in recipe.nodes) or policy.faulty:
        return
    if len(nodes) > 1 and strategy.text and strategy.text not in nodes:
        message = f'there are several rollback nodes, and none is named "{strategy.text}"'
        yield Hints().unknown(strategy, "unknown-rollback", message, nodes, "name one of them")
    elif recipe.policy is FailurePolicy.ROLLBACK and resolved.rollback is None:
        at = policy if policy.present else recipe.files.contract["failure_policy"]
        fix = f"write rollback_policy: {nodes[0]}" if nodes else "add a node of type rollback, and name it there"
        yield at.error("unknown-rollback", "rollback_policy must name a rollback node or a script in the recipe", fix)


def _unwritten(resolved: Resolved, mentions: Mentions) -> Iterator[Finding]:
    written = {output.path for outputs in resolved.outputs.of_node.values() for output in outputs}
    absent: dict[str, YamlValue] = {}
    for at, path in _promised(resolved):
        if is_plain(at.data.removeprefix(RUN_DIR)) and path not in written and mentions.lack(path):
            absent.setdefault(path, at)
    for index, (path, at) in enumerate(absent.items()):
        if RESERVED_PATHS.isdisjoint(path.lower().split("/")[:1]):
            near = index < _SUGGESTIONS and suggestion(path, sorted(written))
            fix = near or "declare it under a node's outputs, or remove it here"
            yield at.error("unwritten-output", f"no node writes {path}, and no prompt or script mentions it", fix)


def _promised(resolved: Resolved) -> Iterator[tuple[YamlValue, str]]:
    """Each file that must turn up in the run directory."""
    recipe, artifact = resolved.recipe, resolved.recipe.source_artifact
    places = [root["source_artifact"] for root in (recipe.files.contract, recipe.files.workflow)]
    if any(at.present and at.faulty for at in places):
        return
    if artifact:
        at = next(at for at in places if at.text)
        yield at, normal(at.data)
    edits = any(spec.node.edits for spec in recipe.nodes)
    for at, (path, _, in_repository) in recipe.deliverables:
        receives_artifact = artifact and posixpath.splitext(artifact)[1] == posixpath.splitext(path)[1]
        if not in_repository:
            yield at, path
        elif not edits and not receives_artifact and ".git" not in path.lower().split("/"):
            yield at, posixpath.basename(path)


def _never_proven(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    contract, chain = resolved.recipe.files.contract, resolved.verifiers.chain
    at = contract["success_verifiers"]
    if contract.faulty or len(chain) < len(at.items()):
        return
    verifiers = (ref.verifier if ref.in_recipe else _shared(ref.verifier, home) for ref in chain)
    if all(verifier.kind == "llm_judge" for verifier in verifiers):
        cause = "every verifier of the contract is a model" if chain else "the contract has no verifier"
        fix = "list a script or a command under success_verifiers"
        span = at.key_span if at.present else contract["expected_artifact"].key_span
        yield at.warning("never-proven", f"{cause}, so no run can be PROVEN", fix)._replace(span=span)


def _shared(named: Verifier, home: Path | None) -> Verifier:
    try:
        found = find_shared_verifier(named.name, home)
    except FindingsError:  # Reported where the verifier is looked for.
        return named
    return found[0] if found else named


def _silent_writer(resolved: Resolved) -> Iterator[Finding]:
    spec = resolved.graph.nodes.get(resolved.outputs.producer or "")
    if spec is None or spec.type != "reviewer" or "synth" in spec.name or not resolved.complete or spec.at.faulty:
        return
    declared = [output for _, output in spec.outputs]
    says_so = any(output.path == resolved.recipe.source_artifact for output in declared)
    if not declared or (any(map(is_json, declared)) and not says_so):
        message = f'the reviewer "{spec.name}" is the producer, so it writes the artifact and gives no verdict'
        fix = "if it should write, declare the artifact under its outputs; if it should judge, on another node"
        yield spec.at["name"].warning("reviewer-writes", message, fix)
