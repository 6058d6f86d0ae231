"""Merge a commit into the user's checkout, and undo a merge that fails or is interrupted.

1. `merge_staging` prepares the new index and files in a separate folder, and a ref is set to the user's state.
2. The index is locked, and the intent is written to a journal in the git folder.
3. Each file is moved aside and its successor moved in. The index follows. No move replaces a file.
4. The branch moves. That one step decides whether the merge has happened.

How far step 3 got is read from where the files are, so recovery can itself be killed and repeated.
"""

import json
import logging
import os
import shutil
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import GitError, MiniOrkError
from mini_ork.locks import is_locked, locked
from mini_ork.vcs import files, merge_staging
from mini_ork.vcs.git import git
from mini_ork.vcs.merge_staging import DURABLE, NEW_INDEX, OLD_INDEX, Staged, Swap, changed_meanwhile, fingerprint
from mini_ork.vcs.repository import Repository
from mini_ork.vcs.trees import changed_paths, current_branch, require_idle_branch, without_filters
from mini_ork.wording import first_few

JOURNAL = "mini-ork-merge-"
_MERGE_LOCK = "mini-ork-turn"
_CLOSED = ".closed"
_LOCK_SECONDS = 2
_FILES_NAMED = 8
_log = logging.getLogger(__name__)


class MergeIntent(NamedTuple):
    """What a merge is to do. It is written down before the checkout is touched."""

    run_id: str
    branch: str
    head: str
    commit: str
    staged: Staged


class MergeEnding(Enum):
    FINISHED = auto()
    UNDONE = auto()
    MIXED = auto()  # Undone, except in files that the user has edited since.


class MergeRecovery(NamedTuple):
    run_id: str
    ending: MergeEnding


def merge(repository: Repository, run_id: str, branch: str, head: str, commit: str) -> None:
    """Move the branch from `head` to `commit`. What was staged stays staged, and what was not stays unstaged."""
    with _merge_lock(repository) as (merge_lock, _), files.explained(repository.root):
        journal = _Journal(repository, os.urandom(6).hex(), merge_lock)
        try:
            intent, snapshot = journal.prepare(run_id, branch, head, commit)
        except BaseException:
            with _signals_deferred():
                journal.close()
            raise
        with _signals_deferred():
            try:
                journal.begin(intent, snapshot)
                journal.finish(intent)
            except (MiniOrkError, OSError):
                if journal.abort() is not MergeEnding.FINISHED:
                    raise


@contextmanager
def settled(repository: Repository, *, strict: bool = False) -> Iterator[list[MergeRecovery]]:
    """Finish or undo any merge that was cut short, and keep new ones waiting. `strict` raises if part of one stays."""
    with _merge_lock(repository) as (_, recoveries):
        if strict and any(each.ending is MergeEnding.MIXED for each in recoveries):
            raise MiniOrkError("the checkout may hold part of a merge", "look at the files named above, then try again")
        yield recoveries


def is_merging(repository: Repository) -> bool:
    """Whether a live process is preparing a merge, which may take long and has changed nothing yet."""
    return is_locked(repository.git_dir / _MERGE_LOCK) and not any(repository.git_dir.glob(f"{JOURNAL}*/intent.json"))


@contextmanager
def _merge_lock(repository: Repository) -> Iterator[tuple[int, list[MergeRecovery]]]:
    """Take the checkout's merge lock, and recover each journal that is found: none has a live process."""
    with locked(repository.git_dir / _MERGE_LOCK) as merge_lock:
        recoveries = []
        for folder in sorted(repository.git_dir.glob(f"{JOURNAL}*")):
            with _signals_deferred(), files.explained(repository.root):
                if recovery := _Journal(repository, folder.stem.removeprefix(JOURNAL), merge_lock).recover():
                    recoveries.append(recovery)
        yield merge_lock, recoveries


class _Journal:
    """One merge, with the folder in the git directory that records how far it got."""

    def __init__(self, repository: Repository, name: str, merge_lock: int) -> None:
        self.repository, self.root, self.name, self.merge_lock = repository, repository.root, name, merge_lock
        self.folder = repository.git_dir / f"{JOURNAL}{name}"
        self.beside = self.root / f".{JOURNAL}{name}"  # For staging, if the git folder is on another file system.
        self.staging = self.beside if self.beside.exists() else self.folder / "files"
        self.intent_file = self.folder / "intent.json"
        self.saved_ref = f"refs/mini-ork-saved/{name}"
        self.index, self.index_lock = repository.git_dir / "index", repository.git_dir / "index.lock"
        self.lock_text = f"Held by mini-ork for the merge {name}. `mini-ork status` finishes or undoes it.\n".encode()

    def prepare(self, run_id: str, branch: str, head: str, commit: str) -> tuple[MergeIntent, str]:
        """Step 1. Returns the intent, and a commit of the user's state."""
        self.folder.mkdir(mode=0o700)
        self.staging.mkdir()
        try:
            self.staging.rename(self.beside).rmdir()
        except OSError:
            self.staging = self.beside
        self.staging.mkdir(mode=0o700)
        (self.staging / ".gitignore").write_text("*\n")
        try:
            staged, snapshot = merge_staging.stage(self.repository, self.folder, self.staging, head, commit)
        except GitError as error:
            raise MiniOrkError(error.message, "nothing was changed; put that right, then publish again") from error
        _sync([*self.staging.glob("*.new"), self.staging, self.folder / OLD_INDEX, self.folder / NEW_INDEX])
        return MergeIntent(run_id, branch, head, commit, staged), snapshot

    def begin(self, intent: MergeIntent, snapshot: str) -> None:
        """Step 2."""
        self._update_ref(self.saved_ref, snapshot)
        self._lock_index()
        if not self._still_at(intent):
            message = f"the branch {intent.branch} moved, or was left, while the change was checked"
            raise MiniOrkError(message, "nothing was changed; publish again")
        if self._entries(self.index) != self._entries(self.folder / OLD_INDEX):
            raise changed_meanwhile("the index")
        draft = self.folder / "intent.draft"
        draft.write_text(json.dumps(intent))
        _sync([draft])
        draft.rename(self.intent_file)
        _sync([self.folder, self.repository.git_dir])

    def finish(self, intent: MergeIntent) -> None:
        """Steps 3 and 4."""
        staged = intent.staged
        for number, swap in enumerate(staged.swaps):
            if not swap.new and not self._is_done(number, swap):
                self._move_aside(number, swap)
        for path in staged.cleared:
            if self._is_folder(path):
                (self.root / path).rmdir()
        for path in staged.created:
            self._make_folder(path)
        for number, swap in enumerate(staged.swaps):
            if swap.new and not self._is_done(number, swap):
                self._move_aside(number, swap)
                if not (
                    merge_staging.is_reachable(self.root, swap.path) and _move(self._new(number), self.root / swap.path)
                ):
                    raise changed_meanwhile(swap.path)
        if strays := self._strays(intent):  # A program that had the file open has written to it.
            raise changed_meanwhile(staged.swaps[strays[0]].path)
        with suppress(FileNotFoundError):
            (self.folder / NEW_INDEX).replace(self.index)
        self._sync_checkout(intent)
        self._update_ref("-m", "mini-ork publish", f"refs/heads/{intent.branch}", intent.commit, intent.head)
        self._tidy(intent)

    def abort(self) -> MergeEnding:
        """Undo the merge, unless its branch has already moved."""
        if not (intent := self._read_intent()):
            self.close()
            return MergeEnding.UNDONE
        self._clear_ref_locks(intent)
        if self._has_happened(intent):
            self._tidy(intent)
            return MergeEnding.FINISHED
        self._complete_moves(intent)
        return self._undo(intent)

    def recover(self) -> MergeRecovery | None:
        """Undo the merge, unless it has happened or the user has edited a file that it already replaced."""
        if not (intent := self._read_intent()):
            self.close()
            return None
        self._clear_ref_locks(intent)
        self._complete_moves(intent)
        ending = None
        if self._should_finish(intent):
            with suppress(MiniOrkError, OSError):
                self.finish(intent)
                ending = MergeEnding.FINISHED
        ending = ending or self.abort()
        done = "finished" if ending is MergeEnding.FINISHED else "undone"
        _log.warning("The merge of run %s into %s was interrupted, and is now %s.", intent.run_id, intent.branch, done)
        return MergeRecovery(intent.run_id, ending)

    def close(self, *, keep_ref: bool = False) -> None:
        """Give up the index and remove the journal."""
        closed = self.folder.with_suffix(_CLOSED)
        if self._holds_index():
            self.index_lock.unlink()
        if self.folder.exists():
            if not keep_ref:
                self.intent_file.unlink(missing_ok=True)
                files.delete(self.staging)  # First, since git needs room to delete a ref.
                (self.repository.common_dir / f"{self.saved_ref}.lock").unlink(missing_ok=True)
                with suppress(MiniOrkError):
                    if self.repository.resolve(self.saved_ref):
                        self._update_ref("-d", self.saved_ref)
            self.folder.rename(closed)
        files.delete(self.beside)
        files.delete(closed)

    def _complete_moves(self, intent: MergeIntent) -> None:
        """Finish each move that was cut short and left the file with both names."""
        for number, swap in enumerate(intent.staged.swaps):
            for file in (self._new(number), self._old(number)):
                if _is_same(file, self.root / swap.path):
                    file.unlink()

    def _should_finish(self, intent: MergeIntent) -> bool:
        if not (self._holds_index() and (self.staging / ".gitignore").exists() and self._still_at(intent)):
            return False
        done = (swap for number, swap in enumerate(intent.staged.swaps) if self._is_done(number, swap))
        return any(fingerprint(self.root, swap.path) not in (swap.old, swap.new) for swap in done)

    def _undo(self, intent: MergeIntent) -> MergeEnding:
        """Put the user's files and index back. What they have edited or committed since stays as it is."""
        self._lock_index()
        self.staging.mkdir(exist_ok=True)
        staged, head = intent.staged, self.repository.resolve("HEAD")
        committed = set(changed_paths(self.repository, intent.head, head) if head else ())
        done = {number for number, swap in enumerate(staged.swaps) if self._is_done(number, swap)}
        numbers = [n for n, swap in enumerate(staged.swaps) if n not in done or swap.path not in committed]
        for number in numbers:
            if staged.swaps[number].new:
                if number in done:
                    self._take_back(number, staged.swaps[number])
                self._put_back(number, staged.swaps[number])
        for path in reversed(staged.created):
            self._remove_if_empty(path)
        for path, mode in reversed(staged.cleared.items()):
            if merge_staging.is_reachable(self.root, path) and not os.path.lexists(self.root / path):
                (self.root / path).mkdir()
                (self.root / path).chmod(mode)
        for number in numbers:
            self._put_back(number, staged.swaps[number])
        self._restore_index(staged, committed)
        self._sync_checkout(intent)
        self._rescue(intent, {*self._strays(intent), *(n for n in numbers if n not in done)})
        kept = [
            swap.path
            for number, swap in enumerate(staged.swaps)
            if self._is_done(number, swap) and fingerprint(self.root, swap.path) != swap.old
        ]
        if kept:
            text = "You changed %s since, so part of the merge may be left there. What was there before is in %s."
            _log.warning(text, first_few(kept, _FILES_NAMED), self.saved_ref)
        self.close(keep_ref=bool(kept))
        return MergeEnding.MIXED if kept else MergeEnding.UNDONE

    def _tidy(self, intent: MergeIntent) -> None:
        """Clean up after the branch has moved."""
        self._rescue(intent, self._strays(intent))
        deleted = (swap.path for swap in intent.staged.swaps if not swap.new)
        for path in sorted({parent for each in deleted for parent in files.parents(each)}, reverse=True):
            if self.root / path != Path.cwd():
                self._remove_if_empty(path)
        if self._holds_index():
            with suppress(MiniOrkError, OSError):  # Only a cache. No filter runs: its script may be the model's now.
                copy = Path(shutil.copy2(self.index, self.folder / "index.refreshed"))
                env, settings = {"GIT_INDEX_FILE": str(copy)}, without_filters(self.repository)
                git(self.root, "update-index", "-q", "--ignore-submodules", "--refresh", env=env, settings=settings)
                _sync([copy])
                copy.replace(self.index)
        if paths := intent.staged.reformatted:
            text = "The line ends of %s now follow git's settings. The earlier bytes are in %s."
            _log.warning(text, first_few(paths, _FILES_NAMED), self.saved_ref)
        self.close(keep_ref=bool(paths))

    def _old(self, number: int) -> Path:
        return self.staging / f"{number}.old"

    def _new(self, number: int) -> Path:
        return self.staging / f"{number}.new"

    def _is_done(self, number: int, swap: Swap) -> bool:
        return not os.path.lexists(self._new(number)) if swap.new else os.path.lexists(self._old(number))

    def _move_aside(self, number: int, swap: Swap) -> None:
        """The file is checked after the move, when no save can come between the check and the move."""
        if swap.old and not os.path.lexists(old := self._old(number)):
            if fingerprint(self.root, swap.path) == swap.old:
                (self.root / swap.path).rename(old)
            if fingerprint(self.staging, old.name) != swap.old:
                raise changed_meanwhile(swap.path)

    def _take_back(self, number: int, swap: Swap) -> None:
        if fingerprint(self.root, swap.path) == swap.new and (not swap.old or os.path.lexists(self._old(number))):
            new = (self.root / swap.path).rename(self._new(number))
            if fingerprint(self.staging, new.name) != swap.new:
                _move(new, self.root / swap.path)

    def _put_back(self, number: int, swap: Swap) -> None:
        if os.path.lexists(self._old(number)) and merge_staging.is_reachable(self.root, swap.path):
            _move(self._old(number), self.root / swap.path)

    def _strays(self, intent: MergeIntent) -> list[int]:
        """Files that were moved aside and hold something that the saved ref does not."""
        aside = (fingerprint(self.staging, self._old(number).name) for number in range(len(intent.staged.swaps)))
        return [number for number, found in enumerate(aside) if found not in ("", intent.staged.swaps[number].old)]

    def _rescue(self, intent: MergeIntent, numbers: Iterable[int]) -> None:
        """Give a new name to each of these files of the user's whose place is taken."""
        for number in numbers:
            if os.path.lexists(self._old(number)):
                rescued = self._old(number).rename(self.root / f"mini-ork-saved-{self.name}-{number}")
                _log.warning("Another version of %s is kept as %s.", intent.staged.swaps[number].path, rescued.name)

    def _restore_index(self, staged: Staged, committed: set[str]) -> None:
        now, old_index = self._entries(self.index), self.folder / OLD_INDEX
        ours = [path for path, new in staged.new_entries.items() if now.get(path, "") == new and path not in committed]
        if not (restored := {path: staged.old_entries[path] for path in ours}):
            return
        wanted = {path: entry for path, entry in (now | restored).items() if entry}
        if not old_index.exists() or self._entries(old_index) != wanted:  # The user has staged something since.
            merge_staging.edit_index(self.repository, Path(shutil.copy2(self.index, old_index)), restored)
        old_index.replace(self.index)

    def _is_folder(self, path: str) -> bool:
        return merge_staging.is_reachable(self.root, path) and files.is_folder(self.root / path)

    def _make_folder(self, path: str) -> None:
        if not merge_staging.is_reachable(self.root, path) or fingerprint(self.root, path):
            raise changed_meanwhile(path)
        (self.root / path).mkdir(exist_ok=True)

    def _remove_if_empty(self, path: str) -> None:
        if self._is_folder(path):
            with suppress(OSError):
                (self.root / path).rmdir()

    def _sync_checkout(self, intent: MergeIntent) -> None:
        parents = {parent for swap in intent.staged.swaps for parent in files.parents(swap.path)}
        _sync([self.root, self.repository.git_dir, *(self.root / each for each in parents if self._is_folder(each))])

    def _entries(self, index: Path) -> merge_staging.Entries:
        return merge_staging.read_index(self.repository, index)

    def _read_intent(self) -> MergeIntent | None:
        if not self.intent_file.exists():
            return None
        run_id, branch, head, commit, (swaps, *rest) = json.loads(self.intent_file.read_text())
        return MergeIntent(run_id, branch, head, commit, Staged([Swap(*each) for each in swaps], *rest))

    def _still_at(self, intent: MergeIntent) -> bool:
        at_head = (current_branch(self.repository), self.repository.resolve("HEAD")) == (intent.branch, intent.head)
        return at_head and bool(self.intent_file.exists() or require_idle_branch(self.repository))

    def _has_happened(self, intent: MergeIntent) -> bool:
        tip = self.repository.resolve(f"refs/heads/{intent.branch}")
        return bool(tip) and self.repository.merge_base(tip, intent.commit) == intent.commit

    def _holds_index(self) -> bool:
        return _starts_with(self.index_lock, self.lock_text)

    def _lock_index(self) -> None:
        """The lock appears with its text in it, so a later command can always tell it from another program's."""
        if self._holds_index():
            return
        lock = self.folder / "lock"
        lock.unlink(missing_ok=True)
        lock.write_bytes(self.lock_text)
        _sync([lock])
        give_up = time.monotonic() + _LOCK_SECONDS
        while not _move(lock, self.index_lock):
            if time.monotonic() > give_up:
                fix = "wait for it to end; if no git is running, delete that file. Then try again"
                raise MiniOrkError(f"another git process holds {self.index_lock}", fix)
            time.sleep(0.05)

    def _update_ref(self, *args: str) -> None:
        """Git outlives a kill of our process group, so it leaves no lock, and the next command waits for it."""
        try:
            git(self.root, "update-ref", *args, settings=DURABLE, hold=(self.merge_lock,), detach=True)
        except GitError as error:
            raise MiniOrkError(error.message, "put that right, then publish again") from error

    def _clear_ref_locks(self, intent: MergeIntent) -> None:
        """Remove the locks of a killed git. Its lock on the branch names our commit, and it locks HEAD with that."""
        ref = self.repository.common_dir / "refs/heads" / intent.branch
        ref_lock, head_lock = ref.with_name(f"{ref.name}.lock"), self.repository.git_dir / "HEAD.lock"
        if _starts_with(ref_lock, intent.commit.encode()):
            head_lock.unlink(missing_ok=True)
            ref_lock.unlink()
        elif _starts_with(ref, intent.commit.encode()):
            with suppress(FileNotFoundError):
                if head_lock.stat().st_mtime_ns <= ref.stat().st_ctime_ns:
                    head_lock.unlink()


def _starts_with(file: Path, text: bytes) -> bool:
    try:
        return file.read_bytes().startswith(text)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _is_same(one: Path, other: Path) -> bool:
    return os.path.lexists(one) and os.path.lexists(other) and os.path.samestat(one.lstat(), other.lstat())


def _move(source: Path, target: Path) -> bool:
    """Rename, unless the target exists. A hard link tests and moves in one step, where one can be made."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        if os.path.lexists(target):
            return False
        source.rename(target)
    else:
        source.unlink()
    return True


def _sync(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.is_symlink():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Ctrl-C takes effect once the checkout is whole. Python interrupts no thread but the main one."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    handlers = {number: signal.signal(number, lambda got, _: received.append(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
