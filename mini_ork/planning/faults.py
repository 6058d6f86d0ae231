"""What is wrong with a plan, for the planner that wrote it or the person who edited it."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mini_ork.config.catalog import load_schema
from mini_ork.config.document import Document, KeyPath, parse_document
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.schema import check_schema, users_validator
from mini_ork.planning.form import Form, has_list
from mini_ork.planning.repair import CHECK_NAMES, PLAN_NAMES, STEP_NAMES, Names, meant_key
from mini_ork.planning.steps import Fault, step_faults

ORIGIN = "x-run"  # In a plan file: the run that wrote it.


def complaints(plan: Any, form: Form) -> list[str]:
    if plan is None:
        return ["the reply must hold one whole JSON object"]
    errors = () if form.is_own(plan) else users_validator(load_schema("plan")).iter_errors(_encodable(plan))
    found = [(tuple(error.instance_path), error.message[-200:]) for error in errors]
    found += [(fault.path, fault.message) for fault in _beyond_the_schema(plan, form)]
    return [f"{'/'.join(map(str, path)) or 'plan'}: {message}" for path, message in found]


def checked_file(text: str, file: Path, form: Form) -> str:
    """A person's plan as JSON. It is never repaired: each fault is reported at its place."""
    document = parse_document(text, file)
    findings = [] if form.is_own(plan := document.raw) else check_schema(document, "plan")
    findings += [Finding(document.span(*fault.path), *fault[1:]) for fault in _beyond_the_schema(plan, form)]
    if findings := [*_misspelt(document, form), *findings]:
        raise FindingsError(sorted(findings, key=lambda finding: finding.span))
    return as_text({key: value for key, value in plan.items() if key != ORIGIN} if isinstance(plan, dict) else plan)


def as_text(plan: Any) -> str:
    return json.dumps(plan, indent=2, ensure_ascii=False).encode(errors="replace").decode() + "\n"


def _encodable(plan: Any) -> Any:
    return json.loads(as_text(plan))


def _beyond_the_schema(plan: Any, form: Form) -> Iterator[Fault]:
    if isinstance(plan, dict) and isinstance(steps := plan.get("steps"), list):
        yield from step_faults(steps)
    for key in form.lists:
        if not has_list(plan, key):
            yield Fault((), "missing-list", f'a later node needs a list under "{key}"', "add that list")


def _misspelt(document: Document, form: Form) -> Iterator[Finding]:
    """Keys of one's own are welcome, but a slip in one of ours would drop a check or a dependency in silence."""
    for path, found, names in _objects(document.raw, form):
        for key in (key for key in found if key not in names and key not in form.asked):
            meant = meant_key(key, names) or next(iter(get_close_matches(key, list(names), 1, 0.8)), None)
            if meant and meant not in found and not key.startswith("x-"):
                message, fix = f'"{key}" is never read', f'did you mean "{meant}"? A key of your own may start with x-'
                yield Finding(document.key_span(*path, key), "unknown-key", message, fix)


def _objects(plan: Any, form: Form) -> Iterator[tuple[KeyPath, dict[str, Any], Names]]:
    if isinstance(plan, dict) and not form.is_own(plan):
        yield (), plan, PLAN_NAMES
        for key, names in (("steps", STEP_NAMES), ("checks", CHECK_NAMES)):
            items = plan[key] if isinstance(plan.get(key), list) else []
            yield from (((key, n), item, names) for n, item in enumerate(items) if isinstance(item, dict))
