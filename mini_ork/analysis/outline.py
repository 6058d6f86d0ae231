"""The outline of a file: its statements, down through classes, suites and modules but not into functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.syntax import (
    ParsedSource,
    field_text,
    is_comment,
    is_string,
    parts,
    span,
    spelled,
    string_value,
    walk,
)

if TYPE_CHECKING:
    from ast_grep_py import SgNode

JS_FUNCTIONS = ("arrow_function", "function_expression", "generator_function")
_MOST_NESTED = 32
_JS_MODIFIERS = "only|skip|todo|each|for|concurrent|sequential|serial|parallel|failing|fails|fixme|skipIf|runIf|shuffle"
_JS_TEST = re.compile(rf"((t|tap|Deno|QUnit|lab)\.)?[xf]?(it|test|specify|tape)(\.({_JS_MODIFIERS}))*")
_JS_SUITE = re.compile(rf"((test|lab)\.)?[xf]?(describe|context|suite)(\.({_JS_MODIFIERS}))*")
_JS_EXPORT = re.compile(r"(?:module\.)?exports\.(\w+)")
_JS_PATTERN_NAMES = ("identifier", "shorthand_property_identifier_pattern")


class ItemRole(Enum):
    IMPORT = auto()
    FUNCTION = auto()  # Also a type, and whatever else is declared without running code.
    VALUE = auto()
    CONTAINER = auto()
    STATEMENT = auto()


@dataclass(frozen=True, eq=False)
class OutlineItem:
    """A statement that imports or exports several names gives one item for each, with its own `alone`."""

    node: SgNode
    role: ItemRole
    names: tuple[str, ...] = ()  # Those that it binds. A container's first is its label in `scope`.
    body: SgNode | None = None  # A container's members are its children.
    alone: str = ""  # A statement that does for this name what `node` does for several.
    scope: tuple[str, ...] = ()
    attributes: tuple[SgNode, ...] = ()  # Rust writes them beside the item.
    comments: tuple[SgNode, ...] = ()  # Those just above it.
    parent: OutlineItem | None = None

    @property
    def nodes(self) -> tuple[SgNode, ...]:
        return (*self.attributes, self.node)

    @property
    def span(self) -> tuple[int, int]:
        return span(self.nodes[0])[0], span(self.node)[1]

    @property
    def inner_scope(self) -> tuple[str, ...]:
        return (*self.scope, self.names[0])


class JsCall(NamedTuple):
    """A call that declares a test or a suite."""

    is_suite: bool
    callee: str  # Such as "it.skip.each".
    title: str  # The source of the expression, if the title is made at run time.
    body: SgNode | None
    options: list[SgNode]


@lru_cache(maxsize=64)
def outline(source: ParsedSource) -> list[OutlineItem]:
    """In the order of the file, each container before its members. Empty for a language with no reader."""
    if source.language not in _READERS:
        return []
    items = []
    stack = _members(source, source.root, None)[::-1]
    while stack:
        item = stack.pop()
        if item.body and len(item.scope) >= _MOST_NESTED:
            item = replace(item, role=ItemRole.STATEMENT, body=None)
        items.append(item)
        if item.body:
            stack += _members(source, item.body, item)[::-1]
    return items


def has_outline(source: ParsedSource) -> bool:
    return source.language in _READERS and not source.has_errors


def _members(source: ParsedSource, body: SgNode, parent: OutlineItem | None) -> list[OutlineItem]:
    scope = parent.inner_scope if parent else ()
    members: list[OutlineItem] = []
    attributes: list[SgNode] = []
    comments: list[SgNode] = []
    for child in body.named_children():
        for node in child.named_children() if child.kind() == "enum_body_declarations" else [child]:
            if is_comment(node):
                comments.append(node)
            elif node.kind() == "attribute_item":
                attributes.append(node)
            elif node.kind() != "empty_statement":
                members += (
                    replace(item, scope=scope, attributes=tuple(attributes), comments=tuple(comments), parent=parent)
                    for item in _READERS[source.language](node)
                )
                attributes, comments = [], []
    return members


def _python(node: SgNode) -> Iterator[OutlineItem]:
    inner = node.field("definition") or node
    kind = inner.kind()
    if kind == "function_definition":
        yield OutlineItem(node, ItemRole.FUNCTION, (field_text(inner, "name"),))
    elif kind == "class_definition":
        yield OutlineItem(node, ItemRole.CONTAINER, (field_text(inner, "name"),), inner.field("body"))
    elif kind in ("import_statement", "import_from_statement") and node.field("name"):
        origin = f"from {field_text(node, 'module_name')} " if kind == "import_from_statement" else ""
        for each in node.field_children("name"):
            name = field_text(each, "alias") or each.text()
            yield OutlineItem(node, ItemRole.IMPORT, (name,), alone=f"{origin}import {each.text()}")
    elif kind == "expression_statement" and (target := parts(node)[0].field("left")):
        is_binding = target.kind() == "identifier" and parts(node)[0].kind() == "assignment"
        yield (
            OutlineItem(node, ItemRole.VALUE, (target.text(),)) if is_binding else OutlineItem(node, ItemRole.STATEMENT)
        )
    else:
        yield OutlineItem(node, ItemRole.STATEMENT)


def js_call(node: SgNode) -> JsCall | None:
    if node.kind() != "call_expression":
        return None
    words: list[str] = []
    part = node.field("function")
    while part and len(words) < 6 and (part.kind() == "member_expression" or _is_curried(part)):
        words += filter(None, [field_text(part, "property")])
        part = part.field("object") or part.field("function")
    if not part or part.kind() != "identifier":
        return None
    callee = ".".join([part.text(), *reversed(words)])
    is_suite = bool(_JS_SUITE.fullmatch(callee))
    arguments = parts(node.field("arguments")) if is_suite or _JS_TEST.fullmatch(callee) else []
    if not arguments or (len(arguments) == 1 and not is_string(arguments[0].kind())):
        return None
    title = string_value(arguments[0]) if is_string(arguments[0].kind()) else arguments[0].text()[:200]
    body = next((each.field("body") for each in arguments if each.kind() in JS_FUNCTIONS), None)
    return JsCall(is_suite, callee, title, body, [each for each in arguments if each.kind() == "object"])


def _is_curried(node: SgNode) -> bool:
    """As `it.each(cases)` is."""
    inner = node.field("function") if node.kind() == "call_expression" else None
    return inner is not None and field_text(inner, "property") in ("each", "for", "skipIf", "runIf")


def _javascript(node: SgNode) -> Iterator[OutlineItem]:
    inner = node.field("declaration") or node
    kind = inner.kind()
    if kind in ("import_statement", "export_statement"):
        yield from list(_js_specifiers(node)) or [OutlineItem(node, ItemRole.STATEMENT)]
    elif kind in ("lexical_declaration", "variable_declaration"):
        yield from _js_variables(node, inner)
    elif kind.endswith(("_declaration", "function_signature")) and inner.field("name"):
        yield OutlineItem(node, ItemRole.FUNCTION, (field_text(inner, "name"),))
    elif kind == "expression_statement" and parts(node):
        yield from _js_expression(node, parts(node)[0])
    else:
        yield OutlineItem(node, ItemRole.STATEMENT)


def _js_specifiers(node: SgNode) -> Iterator[OutlineItem]:
    keyword = node.kind().removesuffix("_statement")
    start = f"{keyword} type" if any(child.kind() == "type" for child in node.children()) else keyword
    end = f" from {field_text(node, 'source')};" if node.field("source") else ";"
    prefix = "export " if keyword == "export" else ""  # Exported names are apart from the file's own.
    for clause in (each for each in parts(node) if each.kind().endswith("_clause")):
        for each in walk(clause, lambda inner: inner.kind() == "named_imports"):
            if each.kind().endswith("_specifier"):
                name = field_text(each, "alias") or field_text(each, "name")
                yield OutlineItem(node, ItemRole.IMPORT, (prefix + name,), alone=f"{start} {{ {each.text()} }}{end}")
            elif each.kind() in ("identifier", "namespace_import"):
                yield OutlineItem(
                    node, ItemRole.IMPORT, (each.text().split()[-1],), alone=f"{start} {each.text()}{end}"
                )
    if prefix and any(child.kind() == "*" for child in node.children()):
        yield OutlineItem(node, ItemRole.VALUE, (f"export *{end}",))


def _js_variables(node: SgNode, declaration: SgNode) -> Iterator[OutlineItem]:
    declarators = [each for each in parts(declaration) if each.kind() == "variable_declarator"]
    targets = [target for each in declarators if (target := each.field("name"))]
    values = [each.field("value") for each in declarators]
    required = all(value and re.fullmatch(r"require\([^()]*\)(\.\w+)*", value.text()) for value in values)
    if required and len(targets) == 1 and targets[0].kind() == "object_pattern":
        for each in parts(targets[0]):
            alone = f"const {{ {each.text()} }} = {field_text(declarators[0], 'value')};"
            yield OutlineItem(node, ItemRole.IMPORT, (field_text(each, "value") or each.text(),), alone=alone)
    else:
        names = tuple(each.text() for target in targets for each in walk(target) if each.kind() in _JS_PATTERN_NAMES)
        yield OutlineItem(node, ItemRole.IMPORT if required else ItemRole.VALUE, names)


def _js_expression(node: SgNode, expression: SgNode) -> Iterator[OutlineItem]:
    call = js_call(expression)
    target = field_text(expression, "left") if expression.kind() == "assignment_expression" else ""
    value = expression.field("right")
    if call and call.is_suite and call.body and call.body.kind() == "statement_block":
        yield OutlineItem(node, ItemRole.CONTAINER, (call.title,), call.body)
    elif exported := _JS_EXPORT.fullmatch(target):
        yield OutlineItem(node, ItemRole.VALUE, (f"export {exported[1]}",))
    elif target == "module.exports" and value and value.kind() == "object":
        for each in parts(value):
            name = field_text(each, "key") or field_text(each, "name") or each.text()
            yield OutlineItem(
                node, ItemRole.VALUE, (f"export {name}",), alone=f"Object.assign(module.exports, {{ {each.text()} }});"
            )
    else:
        yield OutlineItem(node, ItemRole.STATEMENT)


def _go(node: SgNode) -> Iterator[OutlineItem]:
    kind = node.kind()
    if kind == "import_declaration":
        for spec in (each for each in walk(node) if each.kind() == "import_spec"):
            path = re.sub(r"[./]v\d+$", "", field_text(spec, "path").strip('"`'))
            name = field_text(spec, "name") or re.sub(r"^go-|[.-]go$", "", path.rpartition("/")[2])
            role = ItemRole.STATEMENT if name in ("_", ".") else ItemRole.IMPORT
            yield OutlineItem(node, role, (name,), alone=f"import {spec.text()}")
    elif kind in ("function_declaration", "method_declaration"):
        receiver = node.field("receiver")
        owner = [each.text() for each in walk(receiver) if each.kind() == "type_identifier"][:1] if receiver else []
        yield OutlineItem(node, ItemRole.FUNCTION, (".".join([*owner, field_text(node, "name")]),))
    elif kind == "type_declaration":
        for spec in parts(node):
            shape = spec.field("type")
            body = parts(shape)[0] if shape and shape.kind() == "struct_type" and parts(shape) else None
            role = ItemRole.CONTAINER if body else ItemRole.FUNCTION
            yield OutlineItem(node, role, (field_text(spec, "name"),), body, alone=f"type {spec.text()}")
    elif kind in ("const_declaration", "var_declaration"):
        specs = [each for each in walk(node, lambda inner: inner.kind() == "var_spec_list") if each.field("name")]
        counted = ""  # In a group of constants, one with no value repeats the last, with the next iota.
        for index, spec in enumerate(specs):
            names = tuple(each.text() for each in spec.field_children("name") if each.is_named())
            if spec.field("value") or kind == "var_declaration":
                counted = spec.text().removeprefix(", ".join(names))
            text = ", ".join(names) + re.sub(r"\biota\b", str(index), counted)
            yield OutlineItem(node, ItemRole.VALUE, names, alone=f"{kind.partition('_')[0]} {text}")
    elif kind == "field_declaration" and node.field("name"):
        yield OutlineItem(
            node, ItemRole.VALUE, tuple(each.text() for each in node.field_children("name") if each.is_named())
        )
    else:
        yield OutlineItem(node, ItemRole.FUNCTION if kind == "package_clause" else ItemRole.STATEMENT)


def _rust(node: SgNode) -> Iterator[OutlineItem]:
    kind, name, body = node.kind(), field_text(node, "name"), node.field("body")
    if kind == "use_declaration":
        yield from _rust_uses(node)
    elif kind == "impl_item":
        owner = re.sub(r"<.*", "", field_text(node, "type"), flags=re.DOTALL)
        label = f"{field_text(node, 'trait')} for {owner}" if node.field("trait") else owner
        yield OutlineItem(node, ItemRole.CONTAINER, (f"impl {label}",), body)
    elif kind in ("mod_item", "trait_item") and body:
        yield OutlineItem(node, ItemRole.CONTAINER, (name,), body)
    elif name:
        yield OutlineItem(node, ItemRole.VALUE if kind in ("const_item", "static_item") else ItemRole.FUNCTION, (name,))
    else:
        yield OutlineItem(node, ItemRole.STATEMENT)


def _rust_uses(node: SgNode) -> Iterator[OutlineItem]:
    visibility = "".join(f"{each.text()} " for each in parts(node) if each.kind() == "visibility_modifier")
    stack = [("", each) for each in parts(node)[-1:]]
    while stack:
        prefix, each = stack.pop()
        if each.kind() in ("scoped_use_list", "use_list"):
            inner = f"{prefix}{field_text(each, 'path')}::" if each.field("path") else prefix
            stack += ((inner, part) for part in reversed(parts(each.field("list") or each)))
        else:
            path = (prefix + each.text()).removesuffix("::self")
            name = path if path.endswith(("*", " _")) else re.split(r"::| ", path)[-1]
            role = ItemRole.STATEMENT if path.endswith("*") else ItemRole.IMPORT
            yield OutlineItem(node, role, (name,), alone=f"{visibility}use {path};")


def _java(node: SgNode) -> Iterator[OutlineItem]:
    kind, name = node.kind(), field_text(node, "name")
    if kind == "import_declaration":
        imported = spelled(node).removesuffix(";")
        is_single = " static " not in imported and not imported.endswith("*")
        yield OutlineItem(node, ItemRole.IMPORT, (imported.rpartition(".")[2] if is_single else imported,))
    elif kind in ("method_declaration", "constructor_declaration"):
        types = (field_text(each, "type") or "..." for each in parts(node.field("parameters")))
        yield OutlineItem(node, ItemRole.FUNCTION, (f"{name}({','.join(re.sub('<.*>', '', each) for each in types)})",))
    elif kind.endswith("_declaration") and name and node.field("body"):
        yield OutlineItem(node, ItemRole.CONTAINER, (name,), node.field("body"))
    elif node.field("declarator"):
        names = (field_text(each, "name") for each in node.field_children("declarator") if each.is_named())
        yield OutlineItem(node, ItemRole.VALUE, tuple(names))
    else:
        yield OutlineItem(node, ItemRole.FUNCTION if kind == "package_declaration" else ItemRole.STATEMENT)


_READERS: dict[str, Callable[[SgNode], Iterator[OutlineItem]]] = {
    "python": _python,
    "javascript": _javascript,
    "go": _go,
    "rust": _rust,
    "java": _java,
}
