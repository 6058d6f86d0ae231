"""What only one recipe should claim: a task class, a keyword, a place for its output."""

import posixpath
from collections.abc import Callable, Iterable, Iterator

from mini_ork.compiler.part import Part
from mini_ork.compiler.recipe import Recipe
from mini_ork.config.findings import Finding
from mini_ork.config.report import display_path

Claims = Callable[[Recipe], Iterable[tuple[str, Part]]]


def check(recipes: list[Recipe]) -> Iterator[Finding]:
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


def _clashes(recipes: list[Recipe], claims: Claims) -> Iterator[tuple[str, Part, str]]:
    """Each claim that an earlier recipe made, once a recipe, with the place of the first."""
    first: dict[str, Part] = {}
    for recipe in recipes:
        for key, at in dict(claims(recipe)).items():
            if (earlier := first.setdefault(key, at)) is not at:
                yield key, at, f"{display_path(earlier.span.file)}:{earlier.span.line}"


def _task_class(recipe: Recipe) -> Iterator[tuple[str, Part]]:
    if (at := recipe.files.task_class["name"]).text:
        yield at.text, at


def _matchers(recipe: Recipe) -> Iterator[tuple[str, Part]]:
    matches = recipe.files.task_class["matches"]
    for at in matches["keywords"].items():
        if at.text:
            yield f'the keyword "{" ".join(at.text.casefold().split())}"', at
    yield from ((f'the pattern "{at.text}"', at) for at in matches["regex"].items() if at.text)


def _destinations(recipe: Recipe) -> Iterator[tuple[str, Part]]:
    """Each run has a directory of its own, so only the repository and a fixed artifact folder are shared."""
    yield from ((output.path, at) for at, output in recipe.deliverables if output.in_repository)
    at = recipe.files.contract["artifact_path_template"]
    if at.text and "{" not in at.text:
        names = [recipe.source_artifact, *(output.path for _, output in recipe.deliverables)]
        names += ["artifact.patch"] if any(spec.node.edits for spec in recipe.nodes) else []
        yield from ((posixpath.normpath(f"{at.text}/{name}"), at) for name in names if name)
