"""Passes when every file and line that the review cites exists, and the review is about the diff."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FENCED = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,}).*?^[ \t]*\1")
LINES = r"(?::|#L)(\d{1,9})(?:[-\u2013]L?(\d{1,9}))?"
CITATION = re.compile(rf"`([^`\n:]+){LINES}(?::\d+)?`|(?<![\w/:.@-])([\w./@-]+\.[A-Za-z]\w*){LINES}")
HUNK = re.compile(r"(?m)^@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Citation(NamedTuple):
    path: str
    first: int
    last: int


class Change(NamedTuple):
    shown: dict[str, list[range]]  # By file, the lines that the diff shows.
    deleted: dict[str, int]  # By file, how many lines it had.

    def shows(self, cited: Citation) -> bool:
        return any(cited.first < hunk.stop and hunk.start <= cited.last for hunk in self.shown.get(cited.path, ()))


def read_change(diff: str) -> Change:
    change = Change({}, {})
    for part in re.split(r"(?m)^diff --git ", diff):
        if not (names := re.search(r"(?m)^--- (?:a/)?(.+?)\t?\n\+\+\+ (?:b/)?(.+?)\t?$", part)):
            continue
        hunks = [[int(number or 1) for number in hunk] for hunk in HUNK.findall(part)]
        if names[2] == "/dev/null":
            change.deleted[names[1]] = hunks[0][0]
            change.shown[names[1]] = [range(1, hunks[0][0] + 1)]
        else:
            change.shown[names[2]] = [range(start, start + count) for _, start, count in hunks]
    return change


def citations(text: str) -> Iterator[Citation]:
    for found in CITATION.finditer(text):
        path, first, last = found.groups()[:3] if found[1] else found.groups()[3:]
        if re.search(r"/|\.[A-Za-z]", path) or os.path.isfile(path):  # noqa: PTH113  (Path raises on a long name.)
            yield Citation(os.path.normpath(path), int(first), int(last or first))


def length(path: str) -> int | None:
    try:
        file = Path(path).resolve()
        return len(file.read_bytes().splitlines()) if file.is_relative_to(Path.cwd()) and file.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None


def problems(review: str, change: Change) -> Iterator[str]:
    for cited in dict.fromkeys(citations(review)):
        if (lines := change.deleted.get(cited.path) or length(cited.path)) is None:
            yield f"{cited.path} is not a file of the project. Give the whole path from its root."
        elif not 1 <= cited.first <= cited.last <= lines:
            yield f"{cited.path} has {lines} lines, so {cited.first}-{cited.last} is not in it."
    if not re.search(r"(?mi)^## +Findings\s*$", review):
        yield 'There is no "## Findings" section.'
    for section in re.split(r"(?m)^(?=#{1,3} )", review):
        if section.startswith("### ") and not any(citations(section)):
            yield f'The finding "{section.splitlines()[0][4:]}" cites no `path:line`.'
    if any(change.shown.values()) and not any(map(change.shows, citations(review))):
        yield "The review cites no line that the diff shows."


def main() -> int:
    review = FENCED.sub("", Path(os.environ["ARTIFACT_PATH"]).read_text("utf-8-sig", "replace"))
    diff = Path(os.environ["MINI_ORK_RUN_DIR"], "change.diff").read_bytes().decode(errors="replace")
    found, count = list(problems(review, read_change(diff))), len(set(citations(review)))
    verdict = "fail" if found else "pass" if count else "vacuous"
    print(json.dumps({"verdict": verdict, "detail": "\n".join(found) or f"Cited places, all of which exist: {count}."}))
    return int(bool(found))


if __name__ == "__main__":
    raise SystemExit(main())
