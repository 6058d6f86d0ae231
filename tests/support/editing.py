"""An editor for tests: pygls's client, speaking to a real `mini-ork lsp` process."""

import asyncio
import re
import sys
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path


def units(text):
    return len(text.encode("utf-16-le")) // 2


class Editor(LanguageClient):
    """Holds unsaved texts, and counts in UTF-16 as the protocol does by default."""

    def __init__(self):
        super().__init__("test", "1")
        self.texts, self.version = {}, 0
        self.published = defaultdict(asyncio.Queue)

        @self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def receive(params):
            self.published[Path(to_fs_path(params.uri))].put_nowait(params)

    async def type(self, file, text):
        """Replace the file's text, and return its findings."""
        self.version += 1
        if file in self.texts:
            document = types.VersionedTextDocumentIdentifier(self.version, file.as_uri())
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            item = types.TextDocumentItem(file.as_uri(), "yaml", self.version, text)
            self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.texts[file] = text
        while (published := await self.next_findings(file)).version != self.version:
            pass
        return list(published.diagnostics)

    async def next_findings(self, file):
        return await asyncio.wait_for(self.published[file].get(), 60)

    async def point(self, file, text):
        """Type the text, with the cursor at its ‸. Returns the document and the position."""
        lines = re.split(r"\r\n?|\n", text.partition("‸")[0])
        await self.type(file, text.replace("‸", ""))
        position = types.Position(len(lines) - 1, units(lines[-1]))
        return {"text_document": types.TextDocumentIdentifier(file.as_uri()), "position": position}

    def edited(self, edit):
        """The texts after a workspace edit."""
        texts = {}
        for uri, edits in edit.changes.items():
            file = Path(to_fs_path(uri))
            text = self.texts.get(file) or file.read_bytes().decode("utf-8-sig")
            lines = [line.encode("utf-16-le") for line in text.split("\n")]
            for each in reversed(edits):
                start, end = each.range.start, each.range.end
                line, new = lines[start.line], each.new_text.encode("utf-16-le")
                lines[start.line] = line[: 2 * start.character] + new + line[2 * end.character :]
            texts[file] = "\n".join(line.decode("utf-16-le") for line in lines)
        return texts


@asynccontextmanager
async def editor_in(folder):
    editor = Editor()
    await editor.start_io(sys.executable, "-m", "mini_ork", "lsp", cwd=folder)
    await editor.initialize_async(types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri()))
    editor.initialized(types.InitializedParams())
    try:
        yield editor
    finally:
        await editor.shutdown_async(None)
        editor.exit(None)
        await editor.stop()
