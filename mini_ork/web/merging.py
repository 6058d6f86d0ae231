"""`mini-ork publish --merge` as a process: a second acceptance runs the recipe's code, and must not be cut short."""

import sys
from subprocess import DEVNULL, STDOUT, Popen
from tempfile import TemporaryFile
from typing import Self

from mini_ork.web.messages import parsed
from mini_ork.web.site import Site

WAITS = 4  # The exit code of a command that waits for a person.


class Merge:
    def __init__(self, site: Site, run_id: str) -> None:
        self._output = TemporaryFile()  # noqa: SIM115 - Not a pipe, which would break when the server ends.
        command = [sys.executable, "-P", "-m", "mini_ork", "publish", "--merge", "--", run_id]
        self.process = Popen(
            command, cwd=site.project, stdin=DEVNULL, stdout=self._output, stderr=STDOUT, start_new_session=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._output.close()

    def outcome(self) -> str:
        """What was delivered. Anything else is raised."""
        self._output.seek(0)
        said = self._output.read().decode(errors="replace").strip()
        if self.process.returncode:
            raise parsed(said or f"the merge ended with code {self.process.returncode}")
        return said.rpartition("\n")[2]
