"""Rules for paths and patterns: paths stay in their folders and off the engine's files, and patterns are valid."""

import re
import warnings
from collections.abc import Iterator

from mini_ork.compiler.load import RUN_DIR, YamlValue, normal, stays_inside
from mini_ork.compiler.resolve import SCOPE, Resolved
from mini_ork.config.findings import Finding
from mini_ork.workflow.plan import RESERVED_PATHS

_PLACEHOLDERS = re.compile(r"\{(run_id|task_class|timestamp)\}")
# The faulty part, the cause and the fix. Escaped characters are blanked out first.
_GLOB_FAULTS = (
    (r"\[(?=[^\]\[]*$)", "this [ is never closed", "add the ], or write [[] for the character"),
    (r"\\$", "the glob ends in a backslash", "separate folders with /"),
    (r"\{(?=[^{},]*,[^{}]*\})", "a glob has no {a,b} alternatives", "write one glob for each"),
    (r"(?<![^/ ,])\.\.(?![^/ ,])", "no path in the repository has .. in it", "start from the repository's root"),
)


def check_paths(resolved: Resolved) -> Iterator[Finding]:
    recipe, (_, workflow, contract) = resolved.recipe, resolved.recipe.files
    for at in contract["success_verifiers"].items():
        yield from _inside(at, at.text, "the recipe")
    for spec in recipe.nodes:
        used = {"prompt_ref": resolved.reads_prompt(spec), "verifier_ref": spec.type == "verifier"}
        for key in filter(used.__getitem__, used):
            yield from _inside(spec.at[key], spec.at[key].text, "the recipe")
        if spec.type == "subgraph" and spec.node.kickoff:
            yield from _inside(
                spec.at["kickoff"], spec.node.kickoff.removeprefix(RUN_DIR) or ".", "the recipe or the run directory"
            )
        for output in spec.outputs:
            yield from _in_run_directory(output.at["path"])
    for at, deliverable in recipe.deliverables:
        if deliverable.in_repository:
            yield from _in_repository(at)
        elif deliverable.path != "artifact.patch":  # The engine writes it before `accept` looks.
            yield from _in_run_directory(at)
    yield from _source_artifact(workflow["source_artifact"], contract["source_artifact"])
    yield from _template(contract["artifact_path_template"])


def check_patterns(resolved: Resolved) -> Iterator[Finding]:
    """Regular expressions and globs that could not be used, or would match nothing."""
    task_class = resolved.recipe.files.task_class
    yield from (finding for at in task_class["matches"]["regex"].items() for finding in _regex(at))
    listed = (task_class["default_gates"], *(spec.at["gates"] for spec in resolved.recipe.nodes if spec.gates))
    scopes = (gate["condition"] for gates in listed for gate in gates.items() if gate["type"].text == SCOPE)
    yield from (finding for at in (*task_class["matches"]["path_globs"].items(), *scopes) for finding in _glob(at))


def _inside(at: YamlValue, path: str | None, where: str) -> list[Finding]:
    if path and not stays_inside(path):
        return [at.error("path-escape", f'"{at.text}" is not a path inside {where}', "use a relative path, with /")]
    if path and "${" in path:
        fix = f"only the path of an output may start with {RUN_DIR}"
        return [at.error("path-variable", f'nothing fills in the variable in "{at.text}"', fix)]
    return []


def _in_run_directory(at: YamlValue) -> list[Finding]:
    if not at.text:
        return []
    if (first := normal(at.text).partition("/")[0]).lower() in RESERVED_PATHS:
        return [at.error("reserved-path", f'the engine writes "{first}" in the run directory', "choose another name")]
    return _inside(at, at.text.removeprefix(RUN_DIR) or ".", "the run directory")


def _in_repository(at: YamlValue) -> list[Finding]:
    if ".git" in normal(at.data).lower().split("/"):
        return [at.error("reserved-path", f'"{at.text}" is among git\'s own files', "choose another folder")]
    return _inside(at, at.text, "the repository")


def _source_artifact(of_workflow: YamlValue, of_contract: YamlValue) -> list[Finding]:
    faults = _in_run_directory(of_workflow) + _in_run_directory(of_contract)
    if not faults and of_workflow.text and of_contract.text and normal(of_workflow.text) != normal(of_contract.text):
        message = f'source_artifact is "{of_workflow.text}" here, but "{of_contract.text}" in the contract'
        return [of_workflow.error("artifact-mismatch", message, "keep only the contract's")]
    return faults


def _template(at: YamlValue) -> list[Finding]:
    if not at.text:
        return []
    if re.search("[{}]", _PLACEHOLDERS.sub("", at.text)):
        fix = "use only {run_id}, {task_class} and {timestamp}"
        return [at.error("path-variable", f'nothing fills in a placeholder in "{at.text}"', fix)]
    return _in_repository(at)


def _regex(at: YamlValue) -> Iterator[Finding]:
    fix = "correct it, or put a backslash before a character that is meant as itself"
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(at.text or "")
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        finding = at.error("bad-regex", f"this is no regular expression: {getattr(error, 'msg', error)}", fix)
        yield finding._replace(span=at.span_at(getattr(error, "pos", None)))
    else:
        if at.text and "\b" in at.text:
            message = r"in double quotes, \b is a backspace and not a word boundary"
            yield at.error("bad-regex", message, "use 'single quotes'")


def _glob(at: YamlValue) -> Iterator[Finding]:
    text = re.sub(r"\\.|\[[^\]\[]*\[?\]", lambda escape: "_" * len(escape[0]), at.text or "")
    for pattern, message, fix in _GLOB_FAULTS:
        if found := re.search(pattern, text):
            yield at.error("bad-glob", message, fix)._replace(span=at.span_at(found.start()))
            return
