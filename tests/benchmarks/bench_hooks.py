"""What the stop hook adds to a turn that changes nothing, in a checkout that has the user's own edits."""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from harness import Command, Table, side_by_side, tool


def checkout(folder, files):
    for number in range(files):
        file = folder / f"package{number // 50}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"NUMBER = {number}\n" * 40)
        os.utime(file, (0, 1e9))  # Git reads again any file that is as new as its index.
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True)
    for name in ("package0/module0.py", "new.py"):
        (folder / name).write_text("EDITED = True\n")
    return folder


def event(project, name):
    """The hook as an agent calls it. Any reply spoils the benchmark."""
    text = json.dumps({"session_id": project.name, "hook_event_name": name, "cwd": str(project)})
    line = (
        f'reply=$(echo {shlex.quote(text)} | {shlex.quote(str(tool("mini-ork")))} hooks run claude) && [ -z "$reply" ]'
    )
    return Command(["sh", "-c", line], cwd=project)


def main():
    table = Table()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        for files in (1_000, 10_000):
            project = checkout(Path(scratch, str(files)), files)
            prompt, stop = side_by_side(event(project, "UserPromptSubmit"), event(project, "Stop"))
            table.alone(f"prompt, {files:,} files", prompt)
            table.alone(f"stop, {files:,} files", stop)
            table.limit(f"stop, {files:,} files", stop.wall * 1000, "ms", 150)
    table.finish()


if __name__ == "__main__":
    main()
