"""What a submitter settles for a run, and a worker keeps to: recipes, the project's settings and the caps."""

import json
from pathlib import Path
from typing import NamedTuple, Self

from mini_ork.dispatch.lanes import load_lanes
from mini_ork.errors import MiniOrkError
from mini_ork.fleet import rows
from mini_ork.fleet.run_ref import Damaged, Line, blob_name
from mini_ork.runtime import recipe_snapshot
from mini_ork.runtime.recipe_snapshot import pinned_children, pinned_folder, read_recipe
from mini_ork.runtime.session import Session
from mini_ork.state.costs import spent_today, write_off_dead_runs

FILE = "orders.json"
_PROJECT = "config/project.yaml"


class Orders(NamedTuple):
    pins: dict[str, dict[str, tuple[str, int]]]  # Each folder's files: the name of the blob, and the execute bit.
    settings: str  # The pin that stands in for the home's project.yaml and verifiers.
    caps: dict[str, float]
    spent_today: float  # By the submitter's other runs.
    sent_back: bool

    @classmethod
    def read(cls, line: Line) -> Self:
        try:
            return cls(**json.loads(line.read([FILE])[FILE]))
        except (KeyError, TypeError, ValueError) as error:
            raise Damaged("its orders are not this version's") from error

    def install(self, line: Line, home: Path) -> None:
        for pin, files in self.pins.items():
            if not (rows.is_hex(pin) and all(map(rows.is_inside, files))):
                raise Damaged("a recipe has a file outside its folder")
            if not pinned_folder(home, pin).is_dir():
                blobs = line.read(blob for blob, _ in files.values())
                contents = {name: (blobs.get(blob, b""), mode & 0o100) for name, (blob, mode) in files.items()}
                if recipe_snapshot.pin_contents(contents, home) != pin:
                    raise Damaged("a recipe does not match its digest")


def pins_of(session: Session) -> set[str]:
    """Of the run, its children so far, and those that it may yet start."""
    pins = [row.pin for row in rows.family(session.store, session.row.id)]
    for pin in pins:  # Grows as it is walked.
        pins += [child.pin for child in pinned_children(pinned_folder(session.context.home, pin)).values()]
    return set(pins)


def write_orders(session: Session) -> dict[str, bytes]:
    """The files of a handover's first commit."""
    home, store, settings = session.context.home, session.store, _settings(session.context.home)
    folders = {pin: read_recipe(pinned_folder(home, pin), home) for pin in pins_of(session)}
    folders[recipe_snapshot.digest_of(settings)] = settings
    for name, (data, _) in (file for folder in folders.values() for file in folder.items()):
        if session.bindings.redactor.clean(data) != data:
            raise MiniOrkError(f"{name} holds the value of a key, and would go to the remote", "take the key out")
    pins = {
        pin: {name: (blob_name(data), mode) for name, (data, mode) in each.items()} for pin, each in folders.items()
    }
    write_off_dead_runs(store, session.context.home)
    others = spent_today(store) - spent_today(store, session.row.id)
    orders = Orders(pins, recipe_snapshot.digest_of(settings), load_lanes(home).caps, others, session.reusable_from > 0)
    blobs = {blob_name(data): data for folder in folders.values() for data, _ in folder.values()}
    return {**blobs, FILE: json.dumps(orders._asdict()).encode()}


def _settings(home: Path) -> recipe_snapshot.Contents:
    verifiers = {f"verifiers/{name}": file for name, file in read_recipe(home / "verifiers", home).items()}
    return {_PROJECT: ((home / _PROJECT).read_bytes() if (home / _PROJECT).exists() else b"", 0), **verifiers}
