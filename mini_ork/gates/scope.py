"""`scope_gate`: the change stays inside the kickoff's `scope`, and inside the condition's globs if it has any."""

import json

from mini_ork.gates.gate_registry import DEFER, FAIL, PASS, Answer, register_gate_evaluator


def scope_gate(condition: str, context_json: str, db_path: str, root: str | None) -> str:
    context = json.loads(context_json)
    if "changed" not in context:
        return Answer(DEFER, "the list of changed files is missing")
    for globs in (context.get("scope"), condition.replace(",", " ").split()):
        if globs and (outside := _outside(context["changed"], globs)):
            return Answer(FAIL, f"Outside the scope ({', '.join(globs)}): {', '.join(outside)}. Undo those changes.")
    return PASS


def _outside(paths: list[str], globs: list[str]) -> list[str]:
    from pathspec import GitIgnoreSpec

    allowed = GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs)
    return [path for path in paths if not allowed.match_file(path)]


register_gate_evaluator("scope_gate", scope_gate)
