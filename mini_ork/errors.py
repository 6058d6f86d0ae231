"""The one tree of exceptions that reach a user."""

NO_SPACE = "No space left on device"
INTERNAL = "Internal error of mini-ork, which says nothing about the work"


class MiniOrkError(Exception):
    """Something the user can put right. The command line prints it without a traceback and exits 2."""

    reason = "error"  # The finish reason of a step that it stops.

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix

    @property
    def detail(self) -> str:
        """The message and its fix, as the outcome of a step records them."""
        return self.message + (f"\nFix: {self.fix}" if self.fix else "")

    def render(self) -> str:
        return f"error: {self.message}" + (f"\n  Fix: {self.fix}" if self.fix else "")

    def describe(self) -> str:
        """The rendered error without its prefix, for quoting in another message."""
        return self.render().removeprefix("error: ")


class ExtensionError(MiniOrkError):
    """A recipe's register.py raised. Its exception is the cause, and is printed too."""

    def trace(self) -> str:
        import traceback

        return "".join(traceback.format_exception(self.__cause__))


class UnknownRun(MiniOrkError):
    """No run has that name, or it has been discarded."""


class Taken(MiniOrkError):
    """Another process holds the run's lease, or its id is in use. Nothing is wrong with the run itself."""


class CapReached(MiniOrkError):
    """A call would go past a limit on spending. `subject` names the limit and its size."""

    def __init__(self, subject: str, message: str, fix: str) -> None:
        super().__init__(message, fix)
        self.subject = subject


class DiskFull(MiniOrkError):
    reason = "disk_full"

    def __init__(self, path: object) -> None:
        super().__init__(f"the disk that holds {path} is full", "free some space, then resume the run or try again")


class FolderLost(MiniOrkError):
    reason = "workspace_lost"

    def __init__(self, path: object) -> None:
        super().__init__(f"the workspace {path} is missing", "resume the run: it restores its last checkpoint")


class Cancelled(BaseException):
    """The run is stopping. Not an Exception, so that no handler mistakes it for a failure of the work."""


class GitError(MiniOrkError):
    """Git is missing or refused a command."""
