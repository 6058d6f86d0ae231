"""`mini-ork garden`: find unused files, stale modules, unknown lanes and clashes across recipes and the home."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.load import YamlValue, is_file
from mini_ork.compiler.pipeline import Analysis, analyse, check_home
from mini_ork.compiler.recipe import Recipe
from mini_ork.config.findings import Finding, FindingsError, Severity, Span, display_path
from mini_ork.config.recipes import is_recipe, recipes_in
from mini_ork.config.verifiers import verifier_name
from mini_ork.context import RunContext
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.errors import MiniOrkError
from mini_ork.folders import Folder
from mini_ork.operations.compile import compile_analysed
from mini_ork.operations.prune import find_leftovers
from mini_ork.operations.recipes import discover
from mini_ork.resources import VERIFIERS
from mini_ork.workflow.plan import MODEL_TYPES, MODULE

PROMPT_BYTES = 32 * 1024
Claims = Callable[[Recipe], Iterable[tuple[str, YamlValue]]]
_WORD = re.compile(r"[\w.-]*\w")
_NOT_ENTRIES = frozenset({"readme", "__init__", "conftest"})
_UNKNOWN_LANE = "unknown-lane"


class GardenScope(NamedTuple):
    recipes: list[Path]
    folders: list[Path]  # Folders that hold recipes.
    whole: bool  # It holds every recipe of the project.


def find_scope(paths: Sequence[str], home: Path) -> GardenScope:
    """The recipes that the paths mean. With no path, all of the project's, of which there may be none."""
    if paths:
        folders = [Path(path, below).resolve() for path in paths for below in ("", "recipes")]
        return GardenScope(discover(paths, home), folders, whole=False)
    folders = [(folder / "recipes").resolve() for folder in (Path.cwd(), home.parent, home)]
    recipes = dict.fromkeys(recipe.resolve() for parent in dict.fromkeys(folders) for recipe in recipes_in(parent))
    return GardenScope(list(recipes), folders, whole=True)


def check_garden(scope: GardenScope, context: RunContext) -> list[Finding]:
    return sorted(dict.fromkeys(_findings(scope, context)), key=lambda finding: finding.span)


def _check_recipe(analysis: Analysis) -> Iterator[Finding]:
    """Find unused files, oversized prompts, and a recipe that delivers nothing."""
    recipe = analysis.recipe
    yield from _oversized(recipe)
    if _readable(recipe):
        yield from _unused_files(recipe)
    plan = analysis.lowered.plan if analysis.lowered else None
    if plan and not (plan.edits or plan.contract.artifact or recipe.deliverables):
        message = "the contract names no output and no node makes an artifact, so an accepted run delivers nothing"
        yield recipe.files.contract["expected_artifact"].warning("no-outputs", message, "list its files under outputs")


def _check_shared_verifiers(recipes: list[Recipe], home: Path) -> Iterator[Finding]:
    """Find unused verifiers in the home. One that overrides a shipped verifier counts as used."""
    if all(map(_readable, recipes)):
        used = {file.stem for file in _entries(VERIFIERS)}.union(*map(_verifier_names, recipes))
        files = _entries(home / "verifiers")
        yield from _unused_verifiers(files, used, _Mentions(files))


class _Mentions:
    """The files that another script or prompt mentions, by file name or by stem in an import."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._own = {file: _words(Folder(file.parent).read(file.name) or b"") for file in files}
        self._all = Counter(word for words in self._own.values() for word in words)

    def __contains__(self, file: Path) -> bool:
        names = (file.name, file.stem) if file.suffix == ".py" else (file.name,)
        return any(self._all[name] > (1 if name in self._own[file] else 0) for name in names)


def _words(content: bytes) -> set[str]:
    words = set(_WORD.findall(content.decode(errors="replace")))
    return words | {part for word in words for part in word.split(".")}


def _readable(recipe: Recipe) -> bool:
    """Whether all of the recipe was read. If not, the unread part may use a file that looks unused."""
    return recipe.whole and all(root.present for root in recipe.files)


def _entries(folder: Path, pattern: str = "*") -> list[Path]:
    found = (file for file in folder.glob(pattern) if is_file(file) and not file.name.startswith("."))
    return sorted(file for file in found if file.stem.lower() not in _NOT_ENTRIES)


def _verifier_names(recipe: Recipe) -> set[str]:
    places = (*recipe.files.contract["success_verifiers"].items(), *(spec.at["verifier_ref"] for spec in recipe.nodes))
    return {verifier_name(at.text) for at in places if at.text}


def _unused_files(recipe: Recipe) -> Iterator[Finding]:
    folder = recipe.folder
    prompts, verifiers = _entries(folder / "prompts", "**/*"), _entries(folder / "verifiers")
    scripts = [file for pattern in ("*.py", "*/*.py", "**/*.sh") for file in folder.glob(pattern) if is_file(file)]
    mentions = _Mentions({*prompts, *verifiers, *scripts} - {folder / "run.py"})
    named = {folder / spec.node.prompt for spec in recipe.nodes if spec.node.prompt}
    in_yaml = set(_WORD.findall(" ".join(text for root in recipe.files for text in _other_texts(root.data))))
    for file in prompts:
        if file not in named and file.name not in in_yaml and file not in mentions:
            yield _orphan(file, "orphan-prompt", "no node uses this prompt", "name it in a prompt_ref, or delete it")
    used = _verifier_names(recipe) | {file.stem for file in verifiers if file.name in in_yaml}
    yield from _unused_verifiers(verifiers, used, mentions)


def _other_texts(data: object) -> Iterator[str]:
    """Every string in the YAML but prompt_ref, since a command line or a rollback policy can name a file too."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        yield from (text for item in data for text in _other_texts(item))
    elif isinstance(data, dict):
        yield from _other_texts([value for key, value in data.items() if key != "prompt_ref"])


def _unused_verifiers(files: list[Path], used: set[str], mentions: _Mentions) -> Iterator[Finding]:
    """One finding for each unused verifier. A script and the YAML beside it count as one."""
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


def _check_lanes(recipes: list[Recipe], home: Path) -> Iterator[Finding]:
    """Report each undefined lane at its first use. Keys are not checked, so CI needs none."""
    try:
        lanes = load_lanes(home)
    except FindingsError:
        return  # The check of the configuration says why, without quoting a secret.
    for name, at in _first_uses(recipes).items():
        try:
            lanes.chain(name)
        except FindingsError as error:
            yield from (finding for finding in error.findings if finding.rule == _UNKNOWN_LANE)
        except MiniOrkError as error:
            yield at.warning(_UNKNOWN_LANE, error.message, error.fix)


def _first_uses(recipes: list[Recipe]) -> dict[str, YamlValue]:
    uses: dict[str, YamlValue] = {}
    for recipe in recipes:
        # Its code may add lanes, and garden does not run it to find out.
        if b"register_dispatch_backend" in (Folder(recipe.folder).read("register.py") or b""):
            continue
        for spec in recipe.nodes:
            if spec.type in MODEL_TYPES:
                uses.setdefault(spec.node.lane or spec.type, spec.at["model_lane" if spec.node.lane else "type"])
    return uses


def _check_module(analysis: Analysis) -> list[Finding]:
    """Report a stale run module. An absent one is no fault, since `run` compiles what it needs."""
    if analysis.lowered is None or not (analysis.folder / MODULE).exists():
        return []
    compiled = compile_analysed(analysis, check=True)
    return [finding for finding in compiled.findings if finding.span.file == compiled.module]


def _orphan_modules(folders: Iterable[Path]) -> Iterator[Finding]:
    """Find run modules whose recipe is gone, in these folders of recipes."""
    for module in (module for parent in folders for module in sorted(parent.glob(f"*/{MODULE}"))):
        text = b"" if is_recipe(module.parent) else Folder(module.parent).read(MODULE) or b""
        if text.startswith(b"# Generated by mini-ork compile"):
            message, fix = f"the recipe of this {MODULE} is gone", "delete it, or put the recipe's YAML back"
            yield Finding(Span(module), "orphan-module", message, fix, Severity.WARNING)


def _check_overlaps(recipes: list[Recipe]) -> Iterator[Finding]:
    """Find task classes, keywords and output paths that more than one recipe claims."""
    twins = set()
    for name, at, other in _clashes(recipes, _task_class):
        twins.add(at.source.file)
        yield at.error("duplicate-task-class", f'the task class "{name}" is also declared at {other}', "rename one")
    distinct = [recipe for recipe in recipes if recipe.files.task_class.source.file not in twins]
    for words, at, other in _clashes(distinct, _matchers):
        fix = "keep it in one class, or make it a longer phrase"
        yield at.warning("ambiguous-keyword", f"{words} also selects the class at {other}", fix)
    for path, at, other in _clashes(recipes, _destinations):
        yield at.warning("output-collision", f"the recipe at {other} also writes {path}", "give each its own path")


def _clashes(recipes: list[Recipe], claims: Claims) -> Iterator[tuple[str, YamlValue, str]]:
    """Each claim that an earlier recipe also made, with the place of the earlier one."""
    first: dict[str, YamlValue] = {}
    for recipe in recipes:
        for key, at in dict(claims(recipe)).items():
            if (earlier := first.setdefault(key, at)) is not at:
                yield key, at, f"{display_path(earlier.span.file)}:{earlier.span.line}"


def _task_class(recipe: Recipe) -> Iterator[tuple[str, YamlValue]]:
    if (at := recipe.files.task_class["name"]).text:
        yield at.text, at


def _matchers(recipe: Recipe) -> Iterator[tuple[str, YamlValue]]:
    matches = recipe.files.task_class["matches"]
    for at in matches["keywords"].items():
        if at.text:
            yield f'the keyword "{" ".join(at.text.casefold().split())}"', at
    yield from ((f'the pattern "{at.text}"', at) for at in matches["regex"].items() if at.text)


def _destinations(recipe: Recipe) -> Iterator[tuple[str, YamlValue]]:
    """The output paths that runs share: those in the repository, and those in a fixed artifact folder."""
    yield from ((output.path, at) for at, output in recipe.deliverables if output.in_repository)
    at = recipe.files.contract["artifact_path_template"]
    if at.text and "{" not in at.text:
        names = [recipe.source_artifact, *(output.path for _, output in recipe.deliverables)]
        names += ["artifact.patch"] if any(spec.node.edits for spec in recipe.nodes) else []
        yield from ((posixpath.normpath(f"{at.text}/{name}"), at) for name in names if name)


def _findings(scope: GardenScope, context: RunContext) -> Iterator[Finding]:
    home, recipes = context.home, []
    for folder in scope.recipes:
        analysis = analyse(folder, home)
        recipes.append(analysis.recipe)
        yield from (*analysis.findings, *_check_recipe(analysis), *_check_module(analysis))
    yield from _check_overlaps(recipes)
    yield from _orphan_modules(scope.folders)
    yield from check_home(home)
    yield from _check_lanes(recipes, home)
    if scope.whole:
        yield from _check_shared_verifiers(recipes, home)
    yield from (leftover.finding for leftover in find_leftovers(context))
