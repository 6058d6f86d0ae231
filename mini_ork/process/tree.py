"""Finding and ending everything that a command started, even when the engine itself is killed.

A process belongs to a command if it is in the command's session, carries the command's mark in its environment, or
descends from one that does. This file is also the script that the guard runs, so it imports nothing of the engine.
"""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress

# A shell costs a millisecond where Python costs twenty. It reads the leader's pid, then waits: a second line dismisses
# it, and the end of its input means that the engine is gone.
_GUARD = 'read -r leader; read -r dismissed || exec "$@" "${leader:-0}"'
_DYING_SECONDS = 2.0


class ProcessTree:
    """The processes of one command. Start the command with `mark` in its environment, in a session of its own."""

    def __init__(self) -> None:
        import psutil

        self.mark = f"MINI_ORK_TREE_{os.urandom(8).hex()}"
        self._leader = 0
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", sys.executable, "-P", __file__, self.mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        self._older = frozenset(psutil.pids())

    def adopt(self, leader: int) -> None:
        self._leader = leader
        assert self._guard.stdin
        with suppress(BrokenPipeError):
            self._guard.stdin.write(b"%d\n" % leader)

    def end(self) -> None:
        end_tree(self.mark, self._leader, self._older)
        self._guard.communicate(b"\n\n")


def end_tree(mark: str, leader: int, older: Set[int] = frozenset()) -> None:
    """Freeze the members first, so that none forks or loses its parent while the rest are being found."""
    frozen: set[int] = set()
    try:
        while found := _members(mark, leader, older) - frozen:
            frozen |= found
            _send(found, signal.SIGSTOP)
    finally:
        _send(frozen | {-leader} if leader else frozen, signal.SIGKILL)
    patience = time.monotonic() + _DYING_SECONDS
    while (frozen := set(filter(_lives, frozen))) and time.monotonic() < patience:
        time.sleep(0.002)


def _lives(pid: int) -> bool:
    """Whether the process still runs. On a busy machine it can outlast SIGKILL for a moment."""
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _members(mark: str, leader: int, older: Set[int]) -> set[int]:
    import psutil

    members: list[int] = []
    children: defaultdict[int, list[int]] = defaultdict(list)
    for pid in set(psutil.pids()) - older:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children[process.ppid()].append(pid)
            if (leader and os.getsid(pid) == leader) or mark in process.environ():
                members.append(pid)
    for pid in members:  # Grows as it is walked.
        members.extend(children.pop(pid, ()))
    return set(members)


def _send(pids: Set[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


if __name__ == "__main__":
    end_tree(sys.argv[1], int(sys.argv[2]))
