"""Copy a run to and from its ref: its inputs, rows, evidence and checkpoints. Known keys never leave the machine."""

import json
from collections.abc import Set
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from mini_ork.dispatch.lanes import load_lanes
from mini_ork.errors import MiniOrkError
from mini_ork.fleet import rows
from mini_ork.fleet.run_ref import DamagedRun, Payload, RunRef, blob_name
from mini_ork.folders import Folder, private_folder
from mini_ork.runtime import recipe_snapshot
from mini_ork.runtime.recipe_snapshot import pinned_children, pinned_folder, read_recipe
from mini_ork.runtime.session import Session
from mini_ork.secrets.redaction import Redactor, files_adding_keys
from mini_ork.state.costs import spent_today, write_off_dead_runs
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence, copies_folder
from mini_ork.state.transfer import Row, family
from mini_ork.vcs.branches import pin_all, run_refs
from mini_ork.vcs.objects import changed_blobs, object_types, with_contents
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.trees import edit_tree

STATE_FILE = "state.json"
INPUTS_FILE = "inputs.json"
_WORK = ("tree", "salvaged")
_PROJECT = "config/project.yaml"


class RunInputs(NamedTuple):
    """What the submitter fixes for a run: its recipes, the project's settings and the caps."""

    pins: dict[str, dict[str, tuple[str, int]]]  # Each folder's files: the name of the blob, and the execute bit.
    settings: str  # The pin that stands in for the home's project.yaml and verifiers.
    caps: dict[str, float]
    spent_today: float  # By the submitter's other runs.
    sent_back: bool

    @classmethod
    def read(cls, ref: RunRef) -> Self:
        try:
            return cls(**json.loads(ref.read([INPUTS_FILE])[INPUTS_FILE]))
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedRun("its orders are not this version's") from error

    def install(self, ref: RunRef, home: Path) -> None:
        for pin, files in self.pins.items():
            if not (rows.is_hex(pin) and all(map(rows.is_inside, files))):
                raise DamagedRun("a recipe has a file outside its folder")
            if not pinned_folder(home, pin).is_dir():
                blobs = ref.read(blob for blob, _ in files.values())
                contents = {name: (blobs.get(blob, b""), mode & 0o100) for name, (blob, mode) in files.items()}
                if recipe_snapshot.pin_contents(contents, home) != pin:
                    raise DamagedRun("a recipe does not match its digest")


class RunSync:
    """Packs and unpacks a run. A payload holds only what the ref lacks, plus all rows, which git stores as deltas."""

    def __init__(self, store: Store, home: Path, ref: RunRef) -> None:
        self._store, self._home, self._ref = store, home, ref
        self._root = ref.repository.root
        self._redactor = Redactor(home)
        self._sent: set[str] = set()  # Git objects, and digests of evidence.
        self._withheld: set[str] = set()
        self._redacted: dict[str, str] = {}  # The copy that is sent in place of each withheld tree.
        self._other_costs: set[int] = set()  # Local costs from after a takeover, which the new owner wrote off.

    def pack(self) -> Payload:
        """The next payload. Rows are read first, since whatever they name was stored before them."""
        tables = rows.dump(self._store, self._home, self._ref.run_id, self._other_costs)
        runs = tables["task_runs"]
        base = runs[0]["base_commit"]
        held = {run["id"]: self._objects_of(run) for run in runs}
        new = self._unsent_objects({name for names in held.values() for name in names}, base)
        for run in runs:
            copies = {
                column: self._redacted_copy(run[column], base) for column in _WORK if run[column] in self._withheld
            }
            run |= copies
            held[run["id"]] |= set(copies.values())
            new |= self._unsent_objects(set(copies.values()), base)
            run |= {column: None for column in (*_WORK, "commit_id") if run[column] in self._withheld}
        objects = {run_id: sorted(names - self._withheld) for run_id, names in held.items()}
        state = json.dumps({"tables": tables, "objects": objects}, indent=0).encode()
        # Git sends only what a tree changes if it is a commit on the base. As a subtree it would go whole.
        wrap = partial(self._ref.repository.commit, parent=base, message="A checkpoint")
        commits = [wrap(name) if kind == "tree" else name for name, kind in new.items()]
        return Payload({**self._new_evidence(tables["files"]), STATE_FILE: state}, commits)

    def unpack(self, pins: Set[str]) -> None:
        """Load the run from the ref's tip. It is safe to interrupt and to repeat."""
        try:
            state = json.loads(self._ref.read([STATE_FILE])[STATE_FILE])
            tables, objects = state["tables"], state["objects"]
            rows.check(self._store, tables, self._ref.run_id, pins)
            ids = [run["id"] for run in tables["task_runs"]]
            self._keep_objects([(run_id, name) for run_id in ids for name in objects[run_id]])
            self._take_evidence(ids, tables["files"])
            self._other_costs = rows.load(self._store, self._home, self._root, tables)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise DamagedRun(f"its rows are not a run's ({type(error).__name__})") from error
        for evidence in (Evidence(self._store, self._home, run_id) for run_id in ids):
            for path in (path for path in evidence.changed() if not evidence.lost(path)):
                evidence.put_back(path)

    def has_sent(self, name: str) -> bool:
        return name in self._sent

    def _redacted_copy(self, tree: str, base: str) -> str:
        """A redacted copy of a tree that holds a key, so that the rest of its work is not lost."""
        if tree not in self._redacted:
            self._redacted[tree] = redacted_tree(self._root, self._redactor, base, tree)
        return self._redacted[tree]

    def _objects_of(self, run: Row) -> set[str]:
        pinned = run_refs(self._root, run["id"])
        return {*filter(rows.is_hex, pinned), *filter(None, (run[name] for name in rows.OBJECT_COLUMNS))}

    def _unsent_objects(self, names: set[str], base: str) -> dict[str, str]:
        """The git type of each object that is still to be sent. Objects that add a key are withheld."""
        new = sorted(names - self._sent - self._withheld)
        self._withheld |= {name for name in new if files_adding_keys(self._root, self._redactor, base, name)}
        going = set(new) - self._withheld
        self._sent |= going
        return object_types(self._root, sorted(going))

    def _new_evidence(self, files: list[Row]) -> dict[str, bytes]:
        new = {file["digest"]: file["run_id"] for file in files if file["digest"] not in self._sent}
        owners = {run_id: Evidence(self._store, self._home, run_id) for run_id in set(new.values())}
        self._sent |= set(new)
        copies = {f"blobs/{digest}": owners[run_id].copy_of(digest) for digest, run_id in new.items()}
        return {name: content for name, content in copies.items() if content is not None}

    def _keep_objects(self, held: list[tuple[str, str]]) -> None:
        if not all(rows.is_hex(name) for _, name in held):
            raise DamagedRun("it names no git object")
        pin_all(self._root, held)
        self._sent |= {name for _, name in held}

    def _take_evidence(self, ids: list[str], files: list[Row]) -> None:
        for run_id in ids:
            for name in ("runs", "records"):
                (private_folder(self._home, name) / run_id).mkdir(mode=0o700, exist_ok=True)
            digests = {file["path"]: file["digest"] for file in files if file["run_id"] == run_id}
            evidence, copies = Evidence(self._store, self._home, run_id), Folder(copies_folder(self._home, run_id))
            for path in evidence.records().keys() - digests.keys():
                evidence.folder.remove(path)
            lacking = {f"blobs/{digest}" for digest in digests.values() if not copies.stat(digest)}
            for name, content in self._ref.read(lacking).items():
                copies.write(name.removeprefix("blobs/"), content)
        self._sent |= {file["digest"] for file in files}


def redacted_tree(project: Path, redactor: Redactor, base: str, tree: str) -> str:
    """A copy of the tree, with keys redacted from the files that differ from the base."""
    redacted = {}
    for change, content in with_contents(project, changed_blobs(project, base, tree)):
        if (clean := redactor.clean(content)) != content:
            redacted[change.path] = clean
    return edit_tree(find_repository(project), tree, written=redacted)


def pins_of(session: Session) -> set[str]:
    """The recipe snapshots of the run, of its children, and of the children that it may still start."""
    pins = [row.pin for row in family(session.store, session.row.id)]
    for pin in pins:  # Grows as it is walked.
        pins += [child.pin for child in pinned_children(pinned_folder(session.context.home, pin)).values()]
    return set(pins)


def pack_inputs(session: Session) -> dict[str, bytes]:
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
    inputs = RunInputs(
        pins, recipe_snapshot.digest_of(settings), load_lanes(home).caps, others, session.reusable_from > 0
    )
    blobs = {blob_name(data): data for folder in folders.values() for data, _ in folder.values()}
    return {**blobs, INPUTS_FILE: json.dumps(inputs._asdict()).encode()}


def _settings(home: Path) -> recipe_snapshot.Contents:
    verifiers = {f"verifiers/{name}": file for name, file in read_recipe(home / "verifiers", home).items()}
    return {_PROJECT: ((home / _PROJECT).read_bytes() if (home / _PROJECT).exists() else b"", 0), **verifiers}
