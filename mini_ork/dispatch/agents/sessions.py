"""Keep an agent CLI's session from one round to the next.

Only the files that hold the conversation are copied, never the CLI's folder, where it may have put a login.
"""

import shutil
from pathlib import Path

from mini_ork.dispatch.providers import KeptSession
from mini_ork.folders import Folder
from mini_ork.secrets.redaction import Redactor

_ID = "session-id"


def restore_session(kept: KeptSession, folder: Path) -> str:
    """Copy the session to continue into the CLI's folder. Returns its id, or "" if there is none."""
    shutil.rmtree(kept.folder, ignore_errors=True)  # What an earlier attempt at this round left.
    if not kept.earlier or not (session := Folder(kept.earlier).read(_ID)):
        return ""
    shutil.copytree(kept.earlier, folder, dirs_exist_ok=True)
    return session.decode()


def keep_session(kept: KeptSession, session: str, folder: Path, pattern: str, redactor: Redactor) -> None:
    """A session that holds a secret is not kept: a database or signed reasoning would not survive redaction."""
    names = (file.relative_to(folder).as_posix() for file in folder.glob(pattern))
    files = {name: Folder(folder).read(name) or b"" for name in names}
    if not files or any(map(redactor.count, files.values())):
        return
    kept.folder.mkdir(mode=0o700, parents=True)
    for name, content in {**files, _ID: session.encode()}.items():  # The id goes last, and marks the copy as whole.
        Folder(kept.folder).write(name, content)
