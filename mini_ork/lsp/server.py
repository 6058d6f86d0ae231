"""The protocol: keeps the open files, checks their recipes as they change, and answers the editor's requests."""

import asyncio
import gc
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from mini_ork import __version__
from mini_ork.compiler.pipeline import analyse, check_home
from mini_ork.config import buffers
from mini_ork.config.findings import Finding, FindingsError, Severity, Span, unsilenced
from mini_ork.config.secrets import conceal
from mini_ork.config.text import read_text
from mini_ork.context import RunContext
from mini_ork.errors import MiniOrkError
from mini_ork.lsp.completion import complete
from mini_ork.lsp.rename import Edits, mentions, rename_node
from mini_ork.lsp.symbols import Kind, Symbol, Symbols
from mini_ork.operations.autofix import fixes_in

_SEVERITIES = {Severity.ERROR: types.DiagnosticSeverity.Error, Severity.WARNING: types.DiagnosticSeverity.Warning}
_WATCHED = "**/*.{yaml,yml,md,py,sh}"


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls applies partial changes by Python's idea of a line, which is not the protocol's.
        super().__init__("mini-ork", __version__, types.TextDocumentSyncKind.Full)
        self.texts: dict[Path, str] = {}
        self._findings: dict[Path, list[Finding]] = {}  # By the folder that was checked.
        self._parents: set[Path] = set()  # Recipes with children, whose findings depend on other recipes.
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._stale: set[Path] = set()
        self._changed: dict[str, int] = {}  # The version of each file that awaits its findings.
        self._seconds = 0.0  # What the last check took.

    def note_change(self, uri: str) -> None:
        file = _file(uri)
        if not (file and (folder := _folder_to_check(file))):
            return
        document = self.workspace.get_text_document(uri)
        self.texts[file] = document.source
        self._changed[file.as_uri()] = document.version or 0
        self.check_soon({folder, *self._parents})

    def check_soon(self, folders: Iterable[Path]) -> None:
        """The pause grows with the cost of a check, so that keys typed during a slow one are checked together."""
        was_idle = not self._stale
        self._stale.update(folders)
        if was_idle and self._stale:
            asyncio.get_running_loop().call_later(round(self._seconds / 20, 3), self._check)

    def check_everything_soon(self) -> None:
        self.check_soon(self._findings)

    def _check(self) -> None:
        began, stale, self._stale = time.monotonic(), self._stale, set()
        in_use = {_folder_to_check(file) for file in self.texts}
        with buffers.overlaid(self.texts):
            for folder in stale:
                self._parents.discard(folder)
                self._findings.pop(folder, None)
                if folder in in_use:
                    self._findings[folder] = self._findings_of(folder)
            self._publish()
        self._seconds = time.monotonic() - began

    def _findings_of(self, folder: Path) -> list[Finding]:
        home = _home(folder)
        if folder == home / "config":
            return unsilenced(check_home(home))
        analysis = analyse(folder, home)
        if any(spec.type == "subgraph" for spec in analysis.recipe.nodes):
            self._parents.add(folder)
        return unsilenced(analysis.findings)

    def _publish(self) -> None:
        places = Places(self)
        current: dict[str, list[types.Diagnostic]] = defaultdict(list)
        for finding in dict.fromkeys(each for findings in self._findings.values() for each in findings):
            current[finding.span.file.as_uri()].append(places.diagnostic(finding))
        for uri in {*current, *self._published, *self._changed}:
            found = current.get(uri, [])
            if uri in self._changed or found != self._published.get(uri, []):
                self.text_document_publish_diagnostics(
                    types.PublishDiagnosticsParams(uri, found, self._changed.get(uri))
                )
        self._published, self._changed = current, {}


class Places:
    """Converts between spans, which count characters from 1, and positions in the units that the editor chose."""

    def __init__(self, server: Server) -> None:
        self._codec = server.workspace.position_codec
        self._lines: dict[Path, list[str]] = {}

    def cursor(self, file: Path, position: types.Position) -> tuple[int, int]:
        mark, text = self._line(file, position.line)
        left, column = position.character - self._codec.client_num_units(mark), 1
        for char in text:
            left -= self._codec.client_num_units(char)
            column += left >= 0
        return position.line + 1, column

    def range(self, span: Span) -> types.Range:
        start, end = sorted([(span.line, span.column), (span.end_line, span.end_column)])
        return types.Range(self._position(span.file, *start), self._position(span.file, *end))

    def location(self, span: Span) -> types.Location:
        return types.Location(span.file.as_uri(), self.range(span))

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        message = conceal(finding.message) + (f"\nFix: {finding.fix}" if finding.fix else "")
        severity = _SEVERITIES[finding.severity]
        return types.Diagnostic(self.range(finding.span), message, severity, code=finding.rule, source="mini-ork")

    def edit(self, edits: Edits) -> types.WorkspaceEdit:
        changes: dict[str, list[types.TextEdit]] = defaultdict(list)
        for span, text in sorted(edits.items()):
            changes[span.file.as_uri()].append(types.TextEdit(self.range(span), text))
        return types.WorkspaceEdit(dict(changes))

    def _position(self, file: Path, line: int, column: int) -> types.Position:
        mark, text = self._line(file, line - 1)
        return types.Position(line - 1, self._codec.client_num_units(mark + text[: column - 1]))

    def _line(self, file: Path, index: int) -> tuple[str, str]:
        """The byte order mark, if the editor counts it as part of this line, and the rest of the line."""
        if file not in self._lines:
            try:
                self._lines[file] = re.split(r"\r\n?|\n", buffers.buffered(file) or read_text(file))
            except FindingsError:
                self._lines[file] = []
        line = "".join(self._lines[file][index : index + 1])
        return (line[0], line[1:]) if index == 0 and line.startswith("\ufeff") else ("", line)


class Request:
    """A request about a file of a recipe. The recipe is analysed afresh, so that no edit rests on older text."""

    def __init__(self, server: Server, file: Path, folder: Path) -> None:
        self.file = file
        self.home = _home(folder)
        self.analysis = analyse(folder, self.home)
        self.symbols = Symbols(self.analysis.resolved, self.home)
        self.places = Places(server)

    def cursor(self, position: types.Position) -> tuple[Path, int, int]:
        return self.file, *self.places.cursor(self.file, position)

    def node(self, position: types.Position) -> Symbol | None:
        symbol = self.symbols.at(*self.cursor(position))
        return symbol if symbol and symbol.slot.kind is Kind.NODE and self.symbols.define(symbol) else None


def serve() -> None:
    server = Server()
    _follow_files(server)
    for method, (handler, options) in _REQUESTS.items():
        server.feature(method, options)(_answering(server, handler))
    gc.freeze()  # The protocol's classes are many, and need not be scanned at each collection.
    server.start_io()


def _follow_files(server: Server) -> None:
    @server.feature(types.INITIALIZED)
    def watch(params: types.InitializedParams) -> None:
        workspace = server.client_capabilities.workspace
        if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
            options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
            watching = types.Registration("recipes", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            server.client_register_capability(types.RegistrationParams([watching]))

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
        server.note_change(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        if (file := _file(params.text_document.uri)) and server.texts.pop(file, None) is not None:
            server.check_everything_soon()

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.note_change(params.text_document.uri)  # Saving may be what makes its folder a recipe.
        server.check_everything_soon()

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def changed_on_disk(params: types.DidChangeWatchedFilesParams) -> None:
        server.check_everything_soon()


def _answering(server: Server, handler: Callable[[Request, Any], Any]) -> Callable[[Any], Any]:
    def answer(params: Any) -> Any:
        file = _file(params.text_document.uri)
        if not (file and (folder := _recipe_folder(file))):
            return None
        try:
            with buffers.overlaid(server.texts):
                return handler(Request(server, file, folder), params)
        except MiniOrkError as error:
            raise JsonRpcException(error.render(), types.LSPErrorCodes.RequestFailed.value) from None

    return answer


def _code_actions(request: Request, params: types.CodeActionParams) -> list[types.CodeAction]:
    places, actions = request.places, []
    fixes = fixes_in(request.file, unsilenced(request.analysis.findings))
    for fix in fixes:
        if params.range.start.line < fix.finding.span.line <= params.range.end.line + 1:
            title, edit = f"Replace {fix.old} with {fix.new}", places.edit({fix.finding.span: fix.new})
            solved = [places.diagnostic(fix.finding)]
            actions.append(types.CodeAction(title, types.CodeActionKind.QuickFix, solved, is_preferred=True, edit=edit))
    if fixes:
        edit = places.edit({fix.finding.span: fix.new for fix in fixes})
        actions.append(types.CodeAction("Apply every fix in this file", types.CodeActionKind.SourceFixAll, edit=edit))
    wanted = tuple(params.context.only or [""])
    return [action for action in actions if (action.kind or "").startswith(wanted)]


def _completions(request: Request, params: types.CompletionParams) -> list[types.CompletionItem]:
    return [
        types.CompletionItem(
            each.label,
            documentation=each.about or None,
            text_edit=types.TextEdit(request.places.range(each.span), each.text),
        )
        for each in complete(request.symbols, *request.cursor(params.position))
    ]


def _definition(request: Request, params: types.DefinitionParams) -> types.Location | None:
    symbol = request.symbols.at(*request.cursor(params.position))
    found = request.symbols.define(symbol) if symbol else None
    return request.places.location(found.span) if found and found.span else None


def _hover(request: Request, params: types.HoverParams) -> types.Hover | None:
    text = request.symbols.describe(*request.cursor(params.position))
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text)) if text else None


def _references(request: Request, params: types.ReferenceParams) -> list[types.Location] | None:
    node = request.node(params.position)
    return list(map(request.places.location, mentions(request.analysis.resolved, node.name))) if node else None


def _prepare_rename(request: Request, params: types.PrepareRenameParams) -> types.PrepareRenamePlaceholder | None:
    node = request.node(params.position)
    return types.PrepareRenamePlaceholder(request.places.range(node.span), node.name) if node else None


def _rename(request: Request, params: types.RenameParams) -> types.WorkspaceEdit:
    if not (node := request.node(params.position)):
        raise MiniOrkError("only a node can be renamed", "put the cursor on a node's name, in a file that parses")
    return request.places.edit(rename_node(request.analysis, request.home, node.name, params.new_name))


_ACTION_KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.SourceFixAll]
_REQUESTS: dict[str, tuple[Callable[[Request, Any], Any], Any]] = {
    types.TEXT_DOCUMENT_CODE_ACTION: (_code_actions, types.CodeActionOptions(_ACTION_KINDS)),
    types.TEXT_DOCUMENT_COMPLETION: (_completions, types.CompletionOptions(trigger_characters=[".", "/"])),
    types.TEXT_DOCUMENT_DEFINITION: (_definition, None),
    types.TEXT_DOCUMENT_HOVER: (_hover, None),
    types.TEXT_DOCUMENT_REFERENCES: (_references, None),
    types.TEXT_DOCUMENT_PREPARE_RENAME: (_prepare_rename, None),
    types.TEXT_DOCUMENT_RENAME: (_rename, None),
}


def _file(uri: str) -> Path | None:
    path = to_fs_path(uri)
    return Path(os.path.normpath(path)) if path else None


def _recipe_folder(file: Path) -> Path | None:
    """Other tools have a workflow.yaml too, so that name alone makes a recipe only inside a folder named recipes."""
    for folder in file.parents:
        names = ["task_class", "artifact_contract", *(["workflow"] if folder.parent.name == "recipes" else [])]
        if any(path == file or buffers.exists(path) for path in (folder / f"{name}.yaml" for name in names)):
            return folder
    return None


def _folder_to_check(file: Path) -> Path | None:
    is_config = file.parent.name == "config" and file.parent == _home(file.parent) / "config"
    return file.parent if is_config else _recipe_folder(file)


def _home(folder: Path) -> Path:
    """The home of the project that holds the folder, or else that of the place where the editor started the server."""
    home = RunContext.from_env(cwd=folder).home
    return home if home.is_dir() else RunContext.from_env().home
