"""Small runs to look at, and the JSON that the looking commands print."""

import json

from support.projects import chain, edge, node

FIXED = "grep -q fixed app.txt || { echo still broken; exit 1; }"


def patch(text, **more):
    return {"reply": f"wrote {text}", "files": {"app.txt": f"{text}\n"}, **more}


def fixing(project, turns, policy="request_changes", check=FIXED, implementer=None, edges=(), **keys):
    nodes = [node("implementer", **(implementer or {})), node("check", "verifier"), node("publisher"), node("rollback")]
    edges = [*chain("implementer", "check", "publisher"), edge("check", "rollback", "escalates_to"), *edges]
    contract = {"expected_artifact": "patch", "failure_policy": policy, "rollback_policy": "rollback"}
    project.script({"implementer": turns})
    return project.recipe(nodes, edges, {"check": check}, contract=contract, **keys)


def look(project, *args, code=0):
    done = project.cli(*args, "--json")
    assert done.returncode == code, done.stderr + done.stdout
    return json.loads(done.stdout)


def refusal(project, *args):
    done = project.cli(*args)
    assert done.returncode == 2, done.stderr + done.stdout
    return done.stderr
