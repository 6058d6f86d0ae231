"""The names that a change adds: copying them into the old code, and recognising a failure for lack of one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from mini_ork.analysis.change import Change
from mini_ork.analysis.outline import ItemRole, OutlineItem, has_outline, outline
from mini_ork.analysis.syntax import ParsedSource, edited, field_text, is_code, parse, parts, span, walk

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_DECLARATION = re.compile(
    r".*(definition|declaration|declarator|signature|_item|_spec|_elem|variant|constant|parameter)"
)
_ASSIGNED = {"assignment": "left", "assignment_expression": "left", "pair": "key", "required_parameter": "pattern"}
_LISTED = ("import_from_statement", "export_specifier", "use_declaration")
# In each, the group holds the name that is missing.
_MISSING = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # Python
        r"cannot import name '(\w+)'",
        r"No module named '([\w.]+)'",
        r"(?<!'NoneType' object )(?:has no attribute|does not have the attribute) '(\w+)'",
        r"AttributeError: (\w+)$",
        r"name '(\w+)' is not defined",
        r"unexpected keyword argument '(\w+)'",
        r"([\w.]{1,200})\(\) takes (?:no|\d+|from \d+ to \d+) (?:positional )?arguments?",
        r"(?:No such file or directory|ENOENT)[:,] (.{1,300})",
        # JavaScript and TypeScript
        r"(?:does not provide an export named|Named export|has no exported member(?: named)?|Property) '(\w+)'",
        r"(\w{1,200})\)? is not (?:a function|a constructor|defined)",
        r"(?:Cannot find (?:module|package)|Failed to (?:resolve import|load url)) (\S+)",
        # Go
        r"undefined: ([\w.]+)",
        r"(?:has no field or method|unknown field|(?:too many|not enough) arguments in call to) '?([\w.]+)",
        r"assignment mismatch: .{1,40} but ([\w.]+)",
        r"(?:no required module provides package|no non-test Go files in) (\S+)",
        # Rust
        r"(?:cannot find [\w ,]{1,60}|unresolved imports?|could not find|undeclared [\w ]{1,30}) (`.{1,300})",
        r"(?:no [\w ,]{1,60} named|no field|(?:function|struct|method|constant|module)(?= `\w+` is private)) `(\w+)`",
        r"error\[E0061\]((?:.*\n){1,6})",
        # Java
        r"symbol\s*:\s+\w+ (\w+)",
        r"(?:method|constructor) (\w+) in \w+ \S+ cannot be applied",
        r"no suitable (?:method|constructor) found for (\w+)",
        r"package ([\w.]+) does not exist",
    )
]


def with_new_names(path: str, old: bytes | None, new: bytes) -> bytes:
    """`old` plus the top-level names, and in Java, Go and Rust the members, that only `new` has."""
    if old is None:
        return new
    before, after = parse(path, old), parse(path, new)
    if not before or not after or not has_outline(before) or not has_outline(after):
        return old
    had = {(item.scope, name) for item in outline(before) for name in _bound(item)}
    ends = {
        item.inner_scope: span(item.body)[1] - 1
        for item in outline(before)
        if _takes_members(before, item) and item.body
    }
    ends[()] = len(before.text)
    added: dict[tuple[tuple[str, ...], str], OutlineItem] = {}
    for item in outline(after):
        lacking = [name for name in _bound(item) if (item.scope, name) not in had]
        if lacking and item.scope in ends and _can_stand_alone(after, item):
            if lacking == _bound(item):
                own = item.alone and " ".join([*(each.text() for each in item.attributes), item.alone])
                added[item.scope, own or after.text[slice(*item.span)]] = item
            elif all(name.startswith("export ") for name in lacking):  # It was there, and was private.
                added[(), f"export {{ {', '.join(name.removeprefix('export ') for name in lacking)} }};"] = item
    used = set(
        re.findall(r"\w+", " ".join(text for (_, text), item in added.items() if item.role is not ItemRole.IMPORT))
    )
    top = next((item.span[1] for item in outline(before) if item.node.kind().startswith("package_")), 0)
    edits = []
    for (scope, text), item in added.items():
        if item.role is not ItemRole.IMPORT or before.language not in ("go", "java"):
            edits.append((ends[scope], ends[scope], f"\n{text}\n"))
        elif before.language == "java" or item.names[0] in used:  # Go refuses an import that nothing uses.
            edits.append((top, top, f"\n{text}\n"))
    return edited(before, edits)


def _bound(item: OutlineItem) -> list[str]:
    is_exported = item.node.kind() == "export_statement" and item.node.field("declaration")
    if is_exported and any(child.kind() == "default" for child in item.node.children()):
        return [*item.names, "default"]
    return [*item.names, *(f"export {name}" for name in item.names if is_exported)]


def _takes_members(source: ParsedSource, item: OutlineItem) -> bool:
    if item.node.kind() == "enum_declaration" and item.body:
        return any(part.kind() == "enum_body_declarations" for part in parts(item.body))
    return source.language in ("java", "go", "rust")


def _can_stand_alone(source: ParsedSource, item: OutlineItem) -> bool:
    """An abstract method, or a final field with no value, would keep the old code from compiling."""
    if item.node.kind() == "function_signature_item":
        return False
    if source.language != "java":
        return True
    if item.node.kind() == "method_declaration":
        return item.node.field("body") is not None
    return item.role is not ItemRole.VALUE or "=" in item.node.text() or "final " not in item.node.text()


def lacks_new_name(change: Change, output: str) -> bool:
    """Whether a test failed for lack of a name, parameter or file that the change adds and its tests use.

    The same error from a bug names something that the change does not declare, or that only the code uses.
    """
    missing = missing_names(output)
    return bool(missing) and not _new_names(change).isdisjoint(missing)


def missing_names(output: str) -> set[str]:
    """The words that a failure says do not exist."""
    said = re.sub(r"\x1b\[[\d;]*m", "", output)
    return {word for pattern in _MISSING for found in pattern.finditer(said) for word in re.findall(r"\w+", found[1])}


def may_lack_export(change: Change, output: str) -> bool:
    """In JavaScript a missing export is only `undefined`, and no error names it. A run with the new names tells."""
    return "undefined" in output and bool(_new_names(change))


@lru_cache(maxsize=2)
def _new_names(change: Change) -> set[str]:
    old_words = {word for path in change.files(change.base) for word in re.findall(r"\w+", path.rpartition("/")[0])}
    names: set[str] = set()
    used: set[str] = set()
    for path in change.paths:
        if change.is_test(path) or path.endswith(".rs"):
            used.update(re.findall(r"\w+", change.text(change.head, path)))
        if not change.is_test(path):
            names.update(gained_names(change, path, change.base, change.head))
            if change.read(change.base, path) is None:
                file = PurePosixPath(path)
                names.update(re.findall(r"\w+", file.stem), set(re.findall(r"\w+", str(file.parent))) - old_words)
            examples = (line for hunk in change.hunks(path) for line in hunk.added if ">>>" in line)
            used.update(re.findall(r"\w+", " ".join(examples)))
    return names & used


def gained_names(change: Change, path: str, before: str, after: str) -> set[str]:
    """The names that a file declares more often, or with another number of parameters, in the tree `after`."""
    if not is_code(path):
        return set()
    old, new = (parse(path, change.read(tree, path)) for tree in (before, after))
    if not old or not new:
        return set()
    return {name for name, _ in Counter(_declared(new)) - Counter(_declared(old))}


def _declared(source: ParsedSource) -> Iterator[tuple[str, int]]:
    for node in walk(source.root):
        kind = node.kind()
        if kind in _ASSIGNED:
            target = node.field(_ASSIGNED[kind])
            yield from ((word, 0) for word in re.findall(r"\w+$", target.text()[-200:] if target else ""))
        elif kind in _LISTED:
            yield from ((word, 0) for word in re.findall(r"\w+", node.text()))
        elif kind == "shorthand_property_identifier":
            yield node.text(), 0
        elif kind == "parameters":
            yield from ((word, 0) for each in parts(node) for word in re.findall(r"^\w+", each.text()))
        elif _DECLARATION.fullmatch(kind) and node.field("name"):
            yield field_text(node, "name"), _arity(node)
            if any(part.kind() == "visibility_modifier" for part in parts(node)):
                yield field_text(node, "name"), -1


def _arity(declaration: SgNode) -> int:
    """Its parameters, with Go's results. A Python class has those of its `__init__`."""
    if declaration.kind() == "class_definition":
        methods = parts(declaration.field("body"))
        declaration = next((each for each in methods if field_text(each, "name") == "__init__"), declaration)
    listed = [*parts(declaration.field("parameters")), *parts(declaration.field("result"))]
    return sum(max(len(each.field_children("name")), 1) for each in listed)
