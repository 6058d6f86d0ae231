"""Read a plan from a planner's reply or a person's file, and say what is wrong with it.

A reply is repaired where it has only one right reading. Nothing is invented: a reply that breaks off is refused.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mini_ork.config.document import Document, KeyPath, parse_document
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.schema import check_schema, load_schema, users_validator
from mini_ork.errors import MiniOrkError
from mini_ork.json_text import fenced_blocks, json_objects
from mini_ork.planning.form import KEYS, Form, PlanFault, has_list, id_of, step_faults

ORIGIN = "x-run"  # In a plan file: the run that wrote it.
PLAN_NAMES = {"objective": ("goal",), "steps": ("step", "tasks"), "files": (), "risks": ("risk",), "checks": ("check",)}
STEP_NAMES = {"id": (), "description": (), "files": (), "depends_on": ("depends", "dependencies", "deps", "after")}
CHECK_NAMES = {"description": (), "run": ("command", "cmd")}
Names = Mapping[str, tuple[str, ...]]

_STRING = r'("(?:[^"\\]|\\.)*+(?:"|\\?\Z))'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.DOTALL)


def read_plan(reply: str, form: Form) -> Any:
    """The plan that the reply holds, mended. None if it holds none, or several."""
    plan = _parsed(reply, form)
    return _mended(plan, form) if isinstance(plan, dict) and not form.is_own(plan) else plan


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


def meant_key(key: str, names: Names) -> str | None:
    plain = _plain(key)
    return next((name for name, others in names.items() if plain in (_plain(name), *others)), None)


def _plain(word: object) -> str:
    return re.sub(r"[\s_-]", "", str(word)).casefold()


def _parsed(reply: str, form: Form) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(reply)
    text = reply.rpartition("</think>")[2]
    for found in _readings(text):
        plans = [each for each in found if _is_plan(each, form)]
        if plans:
            return plans[0] if all(each == plans[0] for each in plans) else None
    return None


def _readings(text: str) -> Iterator[list[Any]]:
    yield [_loosely(block) for block in fenced_blocks(text)]
    yield [_loosely(text[text.find("{") : text.rfind("}") + 1])]
    yield [each for each in json_objects(text) if "id" not in each]  # Not a step of a plan that breaks off.
    yield [_loosely(text)]


def _loosely(text: str) -> Any:
    """JSON with comments or last commas; else YAML, which also reads single quotes and bare keys."""
    with suppress(ValueError, RecursionError):
        return json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)), strict=False)
    with suppress(MiniOrkError):
        return parse_document(text, Path("reply")).raw
    return None


def _is_plan(found: Any, form: Form) -> bool:
    if form.is_own(found):
        return True
    return isinstance(found, dict) and bool({"objective", "steps"} & _mended(found, form).keys())


def _mended(plan: dict[str, Any], form: Form) -> dict[str, Any]:
    if len(plan) == 1 and isinstance(inner := next(iter(plan.values())), dict) and "steps" in inner:
        plan = inner
    plan = _listed(_renamed(plan, PLAN_NAMES, form), KEYS[1:], form)
    if isinstance(steps := plan.get("steps"), list):
        plan["steps"] = _linked([_step(each, form) for each in steps])
    if isinstance(checks := plan.get("checks"), list):
        plan["checks"] = [_renamed(each, CHECK_NAMES, form) if isinstance(each, dict) else each for each in checks]
    return plan


def _step(step: Any, form: Form) -> Any:
    return _listed(_renamed(step, STEP_NAMES, form), ("depends_on", "files"), form) if isinstance(step, dict) else step


def _renamed(found: dict[str, Any], names: Names, form: Form) -> dict[str, Any]:
    renamed: dict[str, Any] = {}
    for key, value in found.items():
        meant = None if key in form.asked else meant_key(key, names)
        renamed[meant if meant and meant not in found and meant not in renamed else key] = value
    return renamed


def _listed(found: dict[str, Any], keys: tuple[str, ...], form: Form) -> dict[str, Any]:
    """One value where a list belongs is a list of one."""
    single = (key for key in keys if isinstance(found.get(key), str | int) and key not in form.asked)
    return found | {key: [] if _plain(found[key]) in ("", "none") else [found[key]] for key in single}


def _linked(steps: list[Any]) -> list[Any]:
    """A dependency that differs from one id only in case or punctuation means that step."""
    alike: dict[str, list[Any]] = {}
    for step in steps:
        if (name := id_of(step)) is not None:
            alike.setdefault(_plain(name), []).append(step["id"])
    for step in steps:
        if isinstance(step, dict) and isinstance(needs := step.get("depends_on"), list):
            step["depends_on"] = [ids[0] if len(ids := alike.get(_plain(x), [])) == 1 else x for x in needs]
    return steps


def _encodable(plan: Any) -> Any:
    return json.loads(as_text(plan))


def _beyond_the_schema(plan: Any, form: Form) -> Iterator[PlanFault]:
    if isinstance(plan, dict) and isinstance(steps := plan.get("steps"), list):
        yield from step_faults(steps)
    for key in form.lists:
        if not has_list(plan, key):
            yield PlanFault((), "missing-list", f'a later node needs a list under "{key}"', "add that list")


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
