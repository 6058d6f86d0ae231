"""A bug in the engine stops a run UNVERIFIED, with its traceback in the evidence. It is never a verdict on the work."""

from contextlib import suppress

from mini_ork.errors import INTERNAL, MiniOrkError
from mini_ork.state.evidence import Evidence
from mini_ork.workflow.outcome import INTERNAL_ERROR, Outcome, unverified

TRACEBACK = "traceback.txt"


def internal_error(evidence: Evidence, path: str, trace: str) -> Outcome:
    """Keep the traceback at `path`, or in the outcome itself if that cannot be written."""
    with suppress(MiniOrkError, OSError):
        evidence.write(path, trace)
        detail = f"{INTERNAL}: {trace.strip().splitlines()[-1]}\nFix: report it with {evidence.folder.path / path}"
        return unverified(INTERNAL_ERROR, detail)._replace(evidence=path)
    return unverified(INTERNAL_ERROR, f"{INTERNAL}:\n{trace}")
