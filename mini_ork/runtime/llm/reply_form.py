"""The form in which a model is asked for a node's outputs: in words for its prompt, and as a schema for its server."""

import json
from typing import Any

from mini_ork.runtime.outputs import is_json
from mini_ork.workflow.plan import Node, Output


def guide_for(outputs: tuple[Output, ...]) -> str:
    if len(outputs) > 1:
        keys = ", ".join(f'"{output.name}" (for {output.path})' for output in outputs)
        return f"Reply with one JSON object that holds each output under its name: {keys}."
    if outputs and outputs[0].declared:
        guide = f"Your reply is saved as {outputs[0].path}."
        return f"{guide} Reply with JSON alone." if is_json(outputs[0]) else guide
    return ""


def with_schemas(guide: str, outputs: tuple[Output, ...]) -> str:
    """The prompt holds each schema whole, since many lanes take none and the others take only a subset."""
    schemas = (
        f"{output.path} must satisfy this JSON Schema:\n{json.dumps(output.schema, ensure_ascii=False)}"
        for output in outputs
        if output.schema is not None
    )
    return "\n\n".join([guide, *schemas])


def reply_schema(node: Node) -> dict[str, Any] | None:
    """What a server may hold the reply to. None for a node that edits, whose reply may have to carry its edits."""
    if node.edits or all(output.schema is None for output in node.outputs):
        return None
    from mini_ork.config.output_schemas import closed_object, for_server

    forms = {
        output.name: for_server(output.schema or {}) if is_json(output) else {"type": "string"}
        for output in node.outputs
    }
    if None in forms.values():
        return None
    form = closed_object(forms, list(forms)) if len(forms) > 1 else forms[node.outputs[0].name]
    return form if form and form.get("type") == "object" else None  # Servers take nothing else at the top.
