"""An edge's condition must be one that can be tested."""

from collections.abc import Iterator

from mini_ork.compiler.part import Part
from mini_ork.compiler.recipe import EdgeSpec, Flow
from mini_ork.compiler.resolve import Resolved
from mini_ork.config.findings import Finding


def check(resolved: Resolved) -> Iterator[Finding]:
    for edge in resolved.graph.edges:
        at = edge.at["condition"]
        if at.text is not None:
            yield from _word(edge, at)
        elif edge.tested and not at.faulty:
            yield from _test(edge, at, resolved)
            yield from _schema(at["match"])


def _word(edge: EdgeSpec, at: Part) -> Iterator[Finding]:
    if (at.text == "fail") != (edge.flow in (Flow.RETRY, Flow.ESCALATE)):
        message = f'"{at.text}" contradicts the edge\'s type, {edge.type}'
        yield at.error("bad-condition", message, "retries and escalates_to follow a failure, the other types a pass")


def _test(edge: EdgeSpec, at: Part, resolved: Resolved) -> Iterator[Finding]:
    misnamed = edge.from_output is not None and not resolved.outputs.carried(edge)
    excused = misnamed or resolved.graph.nodes[edge.source].at.faulty
    if edge.flow is Flow.ESCALATE:
        yield at.error("bad-condition", "an escalates_to edge cannot test an output", "remove the condition")
    elif resolved.outputs.tested_by(edge) is None and not excused:
        message = f'this edge carries no JSON output of "{edge.source}" to test'
        yield at.error("bad-condition", message, "declare an output of kind json on that node")


def _schema(at: Part) -> Iterator[Finding]:
    if not at.present:
        return
    from jsonschema_rs import Draft202012Validator, ReferencingError, ValidationError

    try:
        Draft202012Validator(at.data, retriever=_no_retrieval)
    except (ValidationError, ReferencingError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        yield at.error("bad-condition", f'"match" is no JSON Schema: {cause}', "write it like {const: done}")


def _no_retrieval(uri: str) -> None:
    raise ValueError("a condition may not refer to another document")
