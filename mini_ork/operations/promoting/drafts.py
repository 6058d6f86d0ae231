"""A recipe as it stands, and copies of it with a candidate's changes made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from mini_ork import resources
from mini_ork.config.recipes import is_recipe, recipes_in
from mini_ork.errors import MiniOrkError
from mini_ork.learning.candidates import Candidate, Change
from mini_ork.operations.files import replace_file
from mini_ork.operations.recipes import find_recipe
from mini_ork.runtime.pinning import Contents, digest_of, read_recipe
from mini_ork.workflow.plan import MODULE


class Original(NamedTuple):
    folder: Path
    contents: Contents  # Without run.py, which follows from the rest.

    @property
    def digest(self) -> str:
        return digest_of(self.contents)

    def edit(self, path: str, new: bytes) -> Change:
        old, executable = self.contents[path]
        return Change(path, old, new, executable)

    def changes_to(self, contents: Contents) -> Iterator[Change]:
        for path in sorted({*self.contents, *contents}):
            old, new = self.contents.get(path, (None, 0)), contents.get(path, (None, 0))
            if old != new:
                yield Change(path, old[0], *new)

    def draft(self, parent: Path, changes: Sequence[Change] = ()) -> Path:
        """Under the recipe's own name, beside links to its neighbours, among which a subgraph looks first."""
        folder = parent / self.folder.name
        write_changes(folder, [*(Change(path, None, *each) for path, each in self.contents.items()), *changes])
        for neighbour in recipes_in(self.folder.parent):
            if neighbour.name != folder.name:
                (parent / neighbour.name).symlink_to(neighbour)
        return folder

    @contextmanager
    def drafted(self, changes: Sequence[Change]) -> Iterator[Path]:
        with TemporaryDirectory(prefix="mini-ork-") as scratch:
            yield self.draft(Path(scratch).resolve(), changes)


def read_original(folder: Path, home: Path) -> Original:
    return Original(folder, {path: each for path, each in read_recipe(folder, home).items() if path != MODULE})


def is_shipped(folder: Path) -> bool:
    return folder.resolve().is_relative_to(resources.RECIPES.resolve())


def current_folder(folder: Path, home: Path) -> Path:
    """A shipped recipe gives way to the project's copy of it, and one that has moved is looked for by name."""
    return folder if is_recipe(folder) and not is_shipped(folder) else find_recipe(folder.name, home)


def original_of(candidate: Candidate, home: Path) -> Original:
    original = read_original(current_folder(Path(candidate.recipe_dir), home), home)
    if original.digest != candidate.digest:
        again = "add it again from a fresh copy" if candidate.kind == "edit" else "see `mini-ork candidates list`"
        raise MiniOrkError(f"the recipe {candidate.recipe} has changed since candidate {candidate.id} was made", again)
    return original


def write_changes(folder: Path, changes: Sequence[Change]) -> None:
    for change in changes:
        file = folder / change.path
        if change.new is None:
            file.unlink(missing_ok=True)
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, change.new)
        if (mode := file.stat().st_mode) & 0o100 != change.executable:
            file.chmod(mode | (mode & 0o444) >> 2 if change.executable else mode & ~0o111)
