"""Writes docs/reference/recipe-keys.md from the schemas: python tests/e2e/docs/write_reference.py"""

import json
import re
from pathlib import Path

from mini_ork.config.schema import load_schema

FILES = {
    "task_class": "task_class.yaml",
    "workflow": "workflow.yaml",
    "artifact_contract": "artifact_contract.yaml",
    "verifier": "Verifier contract",
    "kickoff": "Kickoff",
}
INTRODUCTION = """\
<!-- Written from schemas/ by `python tests/e2e/docs/write_reference.py`. Edit the schemas, not this page. -->

# Recipe keys

A recipe is a folder with the first three files below. [Workflows](workflows.md) says how their parts act together.

Required keys are in **bold**. A null value is the same as no key. An unknown key is an error, unless it starts with
`x-`. In a heading, `[]` stands for each item of a list, and `NAME` for a key of your choice."""
TYPES = {"string": "text", "array": "list", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}
# Keys that do nothing are named once, under the table.
IDLE = {
    "The engine does not read it.": "Notes for people, which the engine does not read",
    "Not supported": "Not supported, and warned of",
}
SAME = {".nodes[].gates[]": "The keys of [`default_gates[]`](#default_gates)."}
# An editor's tooltip can explain every choice of these keys. A table cell links to the page that does.
EXPLAINED = {
    "edge_type": "What [the edge](workflows.md#edges) means.",
    "dispatch_mode": "Whether nodes overlap, take turns or [fan out](workflows.md#fan-out).",
}


def reference():
    contents = " · ".join(f"[{title}](#{title.lower().replace('.', '').replace(' ', '-')})" for title in FILES.values())
    return "\n\n".join([INTRODUCTION, contents, *(block for name in FILES for block in file_blocks(name))]) + "\n"


def file_blocks(name):
    schema = load_schema(name)
    about = schema["description"].removeprefix(f"{FILES[name]}: ")
    about = about if about.startswith("verifiers/") else about[0].upper() + about[1:]
    yield from (f"## {FILES[name]}", f"{prose(about)} ([Schema](../../schemas/{name}.schema.json))")
    for place, mapping in mappings(schema, ""):
        if place:
            yield f"### `{place.removeprefix('.')}`"
        yield from [SAME[place]] if place in SAME else table(mapping)


def mappings(schema, place):
    """Each part of a schema that has keys, parents first."""
    if not isinstance(schema, dict):
        return
    if "properties" in schema:
        yield place, schema
    for key, child in schema.get("properties", {}).items():
        yield from mappings(child, f"{place}.{key}")
    yield from mappings(schema.get("items"), f"{place}[]")
    yield from mappings(schema.get("additionalProperties"), f"{place}.NAME")
    for branch in schema.get("anyOf", ()):
        yield from mappings(branch, place)


def table(mapping):
    keys = mapping["properties"]
    idle = {label: [key for key in keys if mark in keys[key]["description"]] for mark, label in IDLE.items()}
    active = (key for key in keys if not any(key in each for each in idle.values()))
    rows = [row(key, keys[key], key in mapping.get("required", ())) for key in active]
    yield "\n".join(["| key | value | default | meaning |", "|---|---|---|---|", *rows])
    yield from (f"{label}: {', '.join(f'`{key}`' for key in each)}." for label, each in idle.items() if each)


def row(key, schema, required):
    default = f"`{literal(schema['default'])}`" if "default" in schema else ""
    meaning = EXPLAINED.get(key) or prose(schema["description"])
    cells = (f"**`{key}`**" if required else f"`{key}`", value(schema), default, meaning)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def value(schema):
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"] if each is not None)
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(filter(None, map(value, schema["anyOf"]))))
    types = schema.get("type", "any")
    return " or ".join(typed(each, schema) for each in ([types] if isinstance(types, str) else types) if each != "null")


def typed(name, schema):
    if name == "array" and "items" in schema:
        return f"list ({value(schema['items'])})"
    bounds = [f"{sign} {schema[key]}" for key, sign in BOUNDS.items() if key in schema and name not in TYPES]
    return f"{TYPES.get(name, name)} {', '.join(bounds)}".strip()


def literal(data):
    return data if data and isinstance(data, str) else json.dumps(data)


def prose(text):
    """Names, paths and variables as code, so that Markdown takes none for emphasis, a link or a formula."""
    code = r"""\[\[.*\]\]|\{const: \w+\}|"\$@"|[\w${}/:.\[\]-]*(?:[_$/{\[]|\.(?:py|yaml)\b)[\w${}/:.\[\]-]*(?<![.:])"""
    return re.sub(code, r"`\g<0>`", text)


if __name__ == "__main__":
    (Path(__file__).parents[3] / "docs/reference/recipe-keys.md").write_text(reference(), encoding="utf-8")
