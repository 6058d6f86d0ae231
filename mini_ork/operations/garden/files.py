"""Prompts and verifiers that nothing uses, prompts that are too long, and recipes that deliver nothing."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from mini_ork.compiler.paths import is_file
from mini_ork.compiler.pipeline import Analysis
from mini_ork.compiler.recipe import Recipe
from mini_ork.config.findings import Finding, Severity, Span
from mini_ork.config.verifiers import verifier_name
from mini_ork.resources import VERIFIERS
from mini_ork.state.folder import Folder

PROMPT_BYTES = 32 * 1024
_WORD = re.compile(r"[\w.-]*\w")
_NOT_ENTRIES = frozenset({"readme", "__init__", "conftest"})


def check(analysis: Analysis) -> Iterator[Finding]:
    recipe = analysis.recipe
    yield from _oversized(recipe)
    if _readable(recipe):
        yield from _orphans(recipe)
    if analysis.lowered and not (
        (plan := analysis.lowered.plan).edits or plan.contract.artifact or recipe.deliverables
    ):
        message = "the contract names no output and no node makes an artifact, so an accepted run delivers nothing"
        yield recipe.files.contract["expected_artifact"].warning("no-outputs", message, "list its files under outputs")


def check_shared(recipes: list[Recipe], home: Path) -> Iterator[Finding]:
    """One with the name of a shipped verifier stands in for it, in shipped recipes too."""
    if all(map(_readable, recipes)):
        used = {file.stem for file in _entries(VERIFIERS)}.union(*map(_verifier_names, recipes))
        files = _entries(home / "verifiers")
        yield from _unused_verifiers(files, used, _Mentions(files))


class _Mentions:
    """Scripts and prompts may use one another: by file name, or by stem in an import."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._own = {file: _words(Folder(file.parent).read(file.name) or b"") for file in files}
        self._all = Counter(word for words in self._own.values() for word in words)

    def __contains__(self, file: Path) -> bool:
        names = (file.name, file.stem) if file.suffix == ".py" else (file.name,)
        return any(self._all[name] > (name in self._own[file]) for name in names)


def _words(content: bytes) -> set[str]:
    words = set(_WORD.findall(content.decode(errors="replace")))
    return words | {part for word in words for part in word.split(".")}


def _readable(recipe: Recipe) -> bool:
    """Otherwise the part that could not be read may be what uses a file."""
    return recipe.whole and all(root.present for root in recipe.files)


def _entries(folder: Path, pattern: str = "*") -> list[Path]:
    found = (file for file in folder.glob(pattern) if is_file(file) and not file.name.startswith("."))
    return sorted(file for file in found if file.stem.lower() not in _NOT_ENTRIES)


def _verifier_names(recipe: Recipe) -> set[str]:
    places = (*recipe.files.contract["success_verifiers"].items(), *(spec.at["verifier_ref"] for spec in recipe.nodes))
    return {verifier_name(at.text) for at in places if at.text}


def _orphans(recipe: Recipe) -> Iterator[Finding]:
    folder = recipe.folder
    prompts, verifiers = _entries(folder / "prompts", "**/*"), _entries(folder / "verifiers")
    scripts = [
        file for file in (*folder.glob("*.py"), *folder.glob("*/*.py"), *folder.glob("**/*.sh")) if is_file(file)
    ]
    mentions = _Mentions({*prompts, *verifiers, *scripts} - {folder / "run.py"})
    named = {folder / spec.node.prompt for spec in recipe.nodes if spec.node.prompt}
    in_yaml = set(_WORD.findall(" ".join(text for root in recipe.files for text in _other_texts(root.data))))
    for file in prompts:
        if file not in named and file.name not in in_yaml and file not in mentions:
            yield _orphan(file, "orphan-prompt", "no node uses this prompt", "name it in a prompt_ref, or delete it")
    used = _verifier_names(recipe) | {file.stem for file in verifiers if file.name in in_yaml}
    yield from _unused_verifiers(verifiers, used, mentions)


def _other_texts(data: object) -> Iterator[str]:
    """A command line or a rollback policy can name a file too."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        yield from (text for item in data for text in _other_texts(item))
    elif isinstance(data, dict):
        yield from _other_texts([value for key, value in data.items() if key != "prompt_ref"])


def _unused_verifiers(files: list[Path], used: set[str], mentions: _Mentions) -> Iterator[Finding]:
    """A script and the YAML beside it are one verifier."""
    used = used | {file.stem for file in files if file in mentions}
    unused = {file.stem: file for file in reversed(files) if file.stem not in used}
    for file in unused.values():
        fix = "list it in success_verifiers or a verifier_ref, or delete it"
        yield _orphan(file, "orphan-verifier", "no node or contract uses this verifier", fix)


def _orphan(file: Path, rule: str, message: str, fix: str) -> Finding:
    return Finding(Span(file), rule, message, fix, Severity.WARNING)


def _oversized(recipe: Recipe) -> Iterator[Finding]:
    prompts = {spec.node.prompt: spec.at["prompt_ref"] for spec in reversed(recipe.nodes) if spec.node.prompt}
    for prompt, at in prompts.items():
        if is_file(file := recipe.folder / prompt) and (size := file.stat().st_size) > PROMPT_BYTES:
            message = f"{prompt} is {size:,} bytes, more than {PROMPT_BYTES:,}, and is paid for in every round"
            yield at.warning("oversized-prompt", message, "shorten it, or split the node")
