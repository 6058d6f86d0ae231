"""The documents of a run: as they are now, or as they were when an inbox item asked about them."""

import json
from pathlib import Path
from typing import Any

from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages.markdown import markdown
from mini_ork.ide_pages.runs import excerpt
from mini_ork.operations.inspecting.documents import Document, judged_files, run_documents
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.inbox import item_of_run
from mini_ork.state.runs import observe
from mini_ork.workflow.work import PATCH

DOCUMENTS = 200
CHARACTERS, PAGE_CHARACTERS = 100_000, 400_000


def documents_page(store: Store, home: Path, *, run: str, item: int | None = None) -> dict[str, Any]:
    row, problems = observe(store, home, run), list[str]()
    evidence, question = Evidence(store, home, row.id), item_of_run(store, row.id, item) if item else None
    try:
        found = judged_files(evidence, question) if question else run_documents(evidence, home, row)
    except MiniOrkError as error:
        found, problems = None, [error.message]
    documents = sorted((each for each in found or () if each.path != PATCH), key=lambda each: not each.foremost)
    shown, room = [], PAGE_CHARACTERS
    for document in documents[:DOCUMENTS]:
        shown.append(_shown(document, evidence.copy_of(document.digest), min(CHARACTERS, room)))
        room -= len(shown[-1]["text"] or "")
    return {
        "run_id": row.id,
        "kept": found is not None,
        "documents": shown,
        "document_count": len(documents),
        "problems": problems,
    }


def _shown(document: Document, content: bytes | None, most: int) -> dict[str, Any]:
    text, is_markdown = (None, False) if content is None else _readable(document.path.lower(), content)
    part = excerpt(text, most)
    tree = markdown(part.text) if part.text and is_markdown else None
    return {"path": document.path, "foremost": document.foremost, **part._asdict(), "markdown": tree}


def _readable(path: str, content: bytes) -> tuple[str, bool]:
    """The text, and whether it is Markdown. A node's default output is named .json even if the reply is prose."""
    text = content.decode("utf-8-sig", errors="replace")
    if not path.endswith(".json"):
        return text, path.endswith((".md", ".markdown"))
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False), False
    except (ValueError, RecursionError):
        return text, True
