"""Changes between two sets of files, written straight into a repository's objects."""

import subprocess

from mini_ork.analysis.change import Change
from mini_ork.vcs.repository import find_repository


def make_change(folder, before, after, test_paths=()):
    """`after` holds only what differs. None deletes a file."""
    stream = b""
    for files in (before, after):
        stream += b"commit refs/heads/change\ncommitter a <a@example.com> 0 +0000\ndata 0\n"
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            written = b"" if data is None else b"M 644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data)
            stream += written or b"D %s\n" % path.encode()
    subprocess.run(["git", "init", "-q", "--template=", folder], check=True)
    subprocess.run(["git", "fast-import", "--quiet", "--force"], cwd=folder, input=stream, check=True)
    repository = find_repository(folder)
    return Change(repository, repository.resolve("change~^{tree}"), repository.resolve("change^{tree}"), test_paths)
