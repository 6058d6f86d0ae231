"""The lists of the items that `on_item_failure: keep_others` left out, in a run and in its children."""

import json
import re
from collections.abc import Sequence

from mini_ork.github_text import commit_paragraph
from mini_ork.runtime.result import FailedItem
from mini_ork.runtime.step_context import StepContext
from mini_ork.state.evidence import Evidence

_LIST = re.compile(r"evidence/[^/]+/(parts/\d+/child-)?failed-items\.json")


def list_failed_items(step: StepContext, items: Sequence[FailedItem]) -> None:
    """Replace the step's list. That of one item's child run lies with the item's outputs, and goes when they do."""
    part = f"parts/{step.item}/child-" if step.item else ""
    step.evidence.write(f"{step.evidence_folder}/{part}failed-items.json", json.dumps(items, indent=2) + "\n")


def left_out_paragraph(evidence: Evidence) -> str:
    """What a commit's message says of the items that its change lacks, or "" if there are none."""
    names = [f"{each['node']}[{each['item']}]" for each in failed_items(evidence)]
    return commit_paragraph(f"Left out, because they failed: {', '.join(names)}.") if names else ""


def failed_items(evidence: Evidence) -> list[FailedItem]:
    paths = sorted(filter(_LIST.fullmatch, evidence.records()))
    return [item for path in paths for item in json.loads(evidence.text(path) or "[]")]
