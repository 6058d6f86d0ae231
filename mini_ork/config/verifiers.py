"""Finds a verifier (a script, a contract in YAML, or both under one stem) and checks its contract."""

import os.path
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from mini_ork import resources
from mini_ork.config import buffers
from mini_ork.config.document import Document, KeyPath
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.schema import load_checked, users_validator
from mini_ork.workflow.plan import Verifier

_SCRIPT_SUFFIXES = (".py", ".sh", "")
_KIND_OF = {"service": "behavioral", "checks": "behavioral", "rubric": "llm_judge", "model_lane": "llm_judge"}
_RELATION_OF = {"filter": "filtered_subset_of_unfiltered", "reorder": "order_invariant"}


def verifier_name(ref: str) -> str:
    return PurePosixPath(ref).stem


def find_verifier(ref: str, folder: Path) -> Verifier | None:
    """The verifier that `ref` names in `folder`, by path or by stem."""
    path = PurePosixPath(ref)
    if not path.name:
        return None
    if "/" in ref or (path.suffix and _is_file(folder, ref)):
        return _find(path, folder)
    return _find("verifiers" / path, folder)


def find_shared_verifier(name: str, home: Path | None) -> tuple[Verifier, Path] | None:
    """The home's verifier of that name, else the shipped one, with the folder that its script is relative to."""
    if home and (verifier := _find_stem(f"verifiers/{name}", home)):
        return verifier, home
    verifier = _find_shipped(name)
    return (verifier, resources.VERIFIERS) if verifier else None


@cache
def _find_shipped(name: str) -> Verifier | None:
    return _find_stem(name, resources.VERIFIERS)


def _find(path: PurePosixPath, folder: Path) -> Verifier | None:
    stem = str(path).removesuffix(path.suffix)
    if path.suffix in ("", ".yaml"):
        return _find_stem(stem, folder)
    return _describe(stem, str(path), folder) if _is_file(folder, str(path)) else None


def _find_stem(stem: str, folder: Path) -> Verifier | None:
    scripts = (stem + suffix for suffix in _SCRIPT_SUFFIXES)
    return _describe(stem, next((script for script in scripts if _is_file(folder, script)), None), folder)


def _describe(stem: str, script: str | None, folder: Path) -> Verifier | None:
    name, contract = stem.rpartition("/")[2], f"{stem}.yaml"
    if _is_file(folder, contract):
        return _read_contract(folder / contract, Verifier(name, script, local=True))
    return Verifier(name, script) if script else None


def _read_contract(file: Path, verifier: Verifier) -> Verifier:
    document = load_checked(file, "verifier")
    data = dict(document.data)
    shipped = file.parent == resources.VERIFIERS  # A shipped verifier needs no script.
    if not shipped and (found := list(_contract_faults(document, verifier.name, verifier.script))):
        raise FindingsError(found)
    data.pop("description", None)
    return verifier._replace(
        kind=data.pop("kind", verifier.kind),
        command=data.pop("command", None),
        pass_codes=tuple(int(code) for code in data.pop("pass_codes", verifier.pass_codes)),
        timeout_seconds=data.pop("timeout_seconds", None),
        allow_vacuous=data.pop("allow_vacuous", False),
        settings=data,
    )


def _is_file(folder: Path, name: str) -> bool:
    """Not pathlib, which is slower and raises on a name that is too long."""
    return buffers.exists(os.path.join(folder, name))  # noqa: PTH118


def _contract_faults(document: Document, name: str, script: str | None) -> Iterator[Finding]:
    """What the schema cannot say: which keys go together."""
    data = document.data
    kind = data.get("kind")
    if misplaced := [key for key in data if _KIND_OF.get(key, kind) != kind]:
        yield from (_misplaced(document, (key,), f"kind: {_KIND_OF[key]}") for key in misplaced)
    elif kind == "llm_judge" or "checks" in data or "service" in data:
        yield from _check_unscripted(document, "rubric" if kind == "llm_judge" else "checks", script)
    elif script is None and "command" not in data:
        fix = f'set "command", or put {name}.py or {name}.sh beside this file'
        fix = 'list its "checks"' if kind == "behavioral" else fix
        yield Finding(document.span(), "missing-key", f'the verifier "{name}" has nothing to run', fix)


def _check_unscripted(document: Document, needed: str, script: str | None) -> Iterator[Finding]:
    data = document.data
    if needed not in data:
        yield _missing(document, ("kind",), f'a {data["kind"]} verifier needs "{needed}"')
    elif script:
        yield _bad(document, ("kind",), f'with "{needed}", {script} would never run', "rename the script")
    yield from (
        _misplaced(document, (key,), "a script or a command") for key in ("command", "pass_codes") if key in data
    )
    if "service" in data:
        yield from _check_service(document, data["service"])
    for index, check in enumerate(data.get("checks", ())):
        yield from _check_probe(document, ("checks", index), check)
        yield from _check_relations(document, ("checks", index), check)
        yield from _check_schema(document, ("checks", index, "schema"), check.get("schema", True))


def _check_service(document: Document, service: Mapping[str, Any]) -> Iterator[Finding]:
    if ("start" in service) == ("url" in service):
        yield _missing(document, ("service",), 'a service needs either "start" or "url"')
    try:
        _ = urlsplit(service.get("url", "")).port
    except ValueError as error:
        yield _bad(document, ("service", "url"), f"this is no URL: {error}", "write it like http://127.0.0.1:8000")


def _check_probe(document: Document, at: KeyPath, check: Mapping[str, Any]) -> Iterator[Finding]:
    if ("request" in check) == ("command" in check):
        yield _missing(document, (*at, "name"), 'a check needs either "request" or "command"')
    elif "request" in check:
        yield from (_misplaced(document, (*at, key), "a command") for key in ("args", "stdin") if key in check)
        if "service" not in document.data:
            yield _missing(document, (*at, "request"), 'a request needs a "service" at the top level')
    elif ("args" in check or "filter" in check) and not any(mark in check["command"] for mark in ("$@", "$1", "${")):
        yield _bad(document, (*at, "command"), "the command never reads its arguments", 'put "$@" where they go')


def _check_relations(document: Document, at: KeyPath, check: Mapping[str, Any]) -> Iterator[Finding]:
    relations = check.get("relations", ())
    unused = (key for key, relation in _RELATION_OF.items() if key in check and relation not in relations)
    yield from (_misplaced(document, (*at, key), f"the relation {_RELATION_OF[key]}") for key in unused)
    if _RELATION_OF["filter"] in relations and "filter" not in check:
        yield _missing(document, (*at, "relations"), f'{_RELATION_OF["filter"]} needs "filter"')
    if "filter" in check and isinstance(check["filter"], list) != ("command" in check):
        fix = "give a request a mapping of query parameters, and a command a list of arguments"
        yield _bad(document, (*at, "filter"), "this filter does not fit its check", fix)
    if "reorder" in check:
        from jsonpointer import resolve_pointer

        sent = check.get("request", {}).get("body", check.get("stdin"))
        if not isinstance(sent, dict | list) or not isinstance(resolve_pointer(sent, check["reorder"], None), list):
            yield _bad(document, (*at, "reorder"), "what is sent has no list there", "point at a list, like /items")


def _check_schema(document: Document, at: KeyPath, schema: Any) -> Iterator[Finding]:
    from jsonschema_rs import ReferencingError

    try:
        users_validator(schema)
    except (ReferencingError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        yield _bad(document, at, f'"schema" is no JSON Schema: {cause}', "write it whole, like {type: object}")


def _misplaced(document: Document, at: KeyPath, partner: str) -> Finding:
    return Finding(document.key_span(*at), "unknown-key", f'"{at[-1]}" goes only with {partner}', "remove or match it")


def _missing(document: Document, at: KeyPath, message: str) -> Finding:
    return Finding(document.key_span(*at), "missing-key", message, "see docs/reference/verifiers.md for an example")


def _bad(document: Document, at: KeyPath, message: str, fix: str) -> Finding:
    return Finding(document.span(*at), "bad-value", message, fix)
