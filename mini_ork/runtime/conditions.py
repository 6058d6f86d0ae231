"""Test a step's JSON output against the conditions on its edges."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from mini_ork.json_text import json_objects
from mini_ork.workflow.outcome import Outcome, Result, failed, unverified
from mini_ork.workflow.parameters import filled
from mini_ork.workflow.plan import EMPTY, Condition

_ABSENT = object()


class Texts(Protocol):
    """A run's evidence, or the output that a scenario scripts."""

    def text(self, path: str, /) -> str | None: ...


def apply_conditions(
    evidence: Texts, outcome: Outcome, conditions: Sequence[Condition], parameters: Mapping[str, Any] = EMPTY
) -> Outcome:
    if outcome.result in (Result.UNVERIFIED, Result.BLOCKED):
        return outcome
    paths = {each.path for each in conditions if not each.parameter}
    documents = {path: _document(evidence, path or outcome.evidence) for path in paths}
    unreadable = sorted(path for path, document in documents.items() if document is _ABSENT)
    if unreadable and not outcome.stops:  # Guessing either way would choose a branch on no evidence.
        return failed("unreadable_output", f"an edge's condition needs JSON in {unreadable[0] or 'the output'}")
    matched = []
    for each in conditions:
        document = parameters[each.parameter] if each.parameter else documents[each.path]
        try:
            if _holds(each._replace(match=filled(each.match, parameters)), document):
                matched.append(each.name)
        except ValueError as error:  # Such as a parameter that is used as a pattern, and is none.
            cause = str(error).partition("\n")[0]
            return unverified("bad_condition", f"with these parameters, {each.name} has no valid schema: {cause}")
    return outcome._replace(matched=tuple(matched))


def _document(evidence: Texts, path: str) -> Any:
    text = evidence.text(path) or ""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return [_ABSENT, *json_objects(text)][-1]


def _holds(condition: Condition, document: Any) -> bool:
    import jsonschema_rs
    from jsonpointer import resolve_pointer

    if document is _ABSENT:
        return False
    value = resolve_pointer(document, condition.pointer, _ABSENT)
    matches = value is not _ABSENT and jsonschema_rs.is_valid(condition.match, value, retriever=_no_remote_refs)
    return matches != condition.negate


def _no_remote_refs(uri: str) -> Any:
    raise ValueError(f"a condition cannot refer to {uri}")
