"""Finds a verifier: a script, a contract in YAML, or both under one stem."""

import os.path
from pathlib import Path, PurePosixPath

from mini_ork import resources
from mini_ork.config.findings import FindingsError
from mini_ork.workflow.plan import Verifier

_SCRIPT_SUFFIXES = (".py", ".sh", "")


def verifier_name(ref: str) -> str:
    return PurePosixPath(ref).stem


def find_verifier(ref: str, folder: Path) -> Verifier | None:
    """The verifier that `ref` names in `folder`, by path or by stem."""
    path = PurePosixPath(ref)
    if not path.name:
        return None
    if "/" in ref or (path.suffix and _is_file(folder, path)):
        return _find(path, folder)
    return _find("verifiers" / path, folder)


def find_shared_verifier(name: str, home: Path | None) -> tuple[Verifier, Path] | None:
    """The home's verifier of that name, else the shipped one, with the folder that its script is relative to."""
    if home and (verifier := _find_stem(PurePosixPath("verifiers", name), home)):
        return verifier, home
    verifier = _find_stem(PurePosixPath(name), resources.VERIFIERS)
    return (verifier, resources.VERIFIERS) if verifier else None


def _find(path: PurePosixPath, folder: Path) -> Verifier | None:
    stem = path.parent / path.stem
    if path.suffix in ("", ".yaml"):
        return _find_stem(stem, folder)
    return _describe(stem, str(path), folder) if _is_file(folder, path) else None


def _find_stem(stem: PurePosixPath, folder: Path) -> Verifier | None:
    scripts = (f"{stem}{suffix}" for suffix in _SCRIPT_SUFFIXES)
    return _describe(stem, next((script for script in scripts if _is_file(folder, script)), None), folder)


def _describe(stem: PurePosixPath, script: str | None, folder: Path) -> Verifier | None:
    if _is_file(folder, contract := f"{stem}.yaml"):
        return _read_contract(folder / contract, Verifier(stem.name, script, local=True))
    return Verifier(stem.name, script) if script else None


def _read_contract(file: Path, verifier: Verifier) -> Verifier:
    from mini_ork.config.schema import load_checked
    from mini_ork.config.verifier_faults import faults

    document = load_checked(file, "verifier")
    data = dict(document.data)
    in_engine = file.parent == resources.VERIFIERS  # A shipped verifier needs no script.
    if not in_engine and (found := list(faults(document, verifier.name, verifier.script))):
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


def _is_file(folder: Path, name: str | PurePosixPath) -> bool:
    """Not pathlib, which is slower and raises on a name that is too long."""
    return os.path.isfile(os.path.join(folder, name))  # noqa: PTH113, PTH118
