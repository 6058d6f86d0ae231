"""`transform`: a registered function turns the node's inputs into its outputs."""

import hashlib
import json
import re
from string import ascii_uppercase

from mini_ork.runtime.handlers import (
    TRANSFORMS,
    Handler,
    as_outcome,
)
from mini_ork.runtime.node_call import NodeCall, add_built_in_handler
from mini_ork.runtime.prompts import section
from mini_ork.state.costs import answers_in
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, failed

REDACTED = "[redacted]"


def transform(call: NodeCall) -> Outcome:
    answer = call.invoke(TRANSFORMS[call.node.transform or ""])
    return SUCCEEDED if answer is None else as_outcome(answer)


def anonymize(call: NodeCall) -> Outcome:
    """`panel.anonymize@v1`: label a panel's reports by letter, so that their reader cannot tell who wrote which."""
    evidence = call.evidence
    authors = {path: each.source for each in call.node.inputs for path in evidence.folder.files(each.path)}
    if not authors:
        return failed("missing_input", f"no report reached {call.node.name}")
    order = sorted(
        authors, key=lambda path: hashlib.sha256(f"{call.run.id}/{call.step.round}/{path}".encode()).digest()
    )
    paths = {f"Response {_letters(number)}": path for number, path in enumerate(order)}
    names = _pattern({*authors, *_names(call, set(authors.values()))})
    panel = "\n\n".join(section(label, names.sub(REDACTED, evidence.text(path) or "")) for label, path in paths.items())
    label_map = json.dumps({label: {"node": authors[path], "path": path} for label, path in paths.items()}, indent=2)
    for output in call.node.outputs:
        is_map = output.name == "label_map" or output.visibility == "system_only"
        call.outputs.write(output, f"{label_map if is_map else panel}\n")
    return SUCCEEDED


def _letters(number: int) -> str:
    rest, last = divmod(number, len(ascii_uppercase))
    return (_letters(rest - 1) if rest else "") + ascii_uppercase[last]


def _names(call: NodeCall, authors: set[str]) -> set[str]:
    """The authors, the lanes that they name, and the lanes and models that answered for them."""
    answers = answers_in(call.store, call.run.root_id, call.run.id)
    used = {name for each in answers if each.step in authors for name in (each.lane, each.model)}
    named = {node.lane or "" for node in call.plan.nodes if node.name in authors}
    return {*authors, *named, *used, *(name.rpartition("/")[2] for name in used)} - {""}


def _pattern(names: set[str]) -> re.Pattern[str]:
    """Whole words in any case, whichever of space, dash and underscore joins their parts."""
    spellings = (re.sub(r"\\[ -]|_", "[ _-]", re.escape(name)) for name in sorted(names, key=len, reverse=True))
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(spellings)})(?![^\W_])", re.IGNORECASE)


add_built_in_handler("transform", transform)
TRANSFORMS.register("panel.anonymize@v1", Handler(anonymize, built_in=True))
