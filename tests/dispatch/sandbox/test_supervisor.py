"""What seccomp adds to Landlock, also as it is on kernels whose Landlock knows nothing of sockets and signals."""

import os
import shutil
import socket
import subprocess
import sys
from multiprocessing.shared_memory import SharedMemory

import pytest

from mini_ork.config.project import Project
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.process.command import Command, base_environment, shell

pytestmark = pytest.mark.parametrize("sandbox", ["landlock"], indirect=True)

REFUSED = """\
import os, socket, ctypes, resource
def refused(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except OSError:
        return
    raise SystemExit(f"allowed: {action} {arguments}")
"""
ORDINARY = """\
import asyncio, multiprocessing, os, shutil, socket, subprocess
async def echo():
    server = await asyncio.start_unix_server(lambda _, writer: (writer.write(b"hi"), writer.close()), "echo")
    reader, writer = await asyncio.open_unix_connection("echo")
    assert await reader.read() == b"hi"
if __name__ == "__main__":
    os.utime("a", (5, 6)); os.symlink("/", "link"); os.utime("link", (1, 2), follow_symlinks=False)
    shutil.copy2("a", "c")
    assert (os.stat("c").st_mtime, os.stat("c").st_mode & 0o777, os.lstat("link").st_mtime) == (6, 0o750, 2)
    socket.socketpair()
    asyncio.run(echo())
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(abs, [-1]) == [1]
    child = subprocess.Popen(["sleep", "60"], process_group=0)
    os.killpg(child.pid, 15)
    assert child.wait() == -15
"""


@pytest.fixture(params=["oldest", "this"])
def run(request, sandbox, project, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    launch = make_launcher(sandbox, Project(), project.home, project.path)
    if request.param == "oldest":
        monkeypatch.setattr("mini_ork.dispatch.sandbox.landlock.landlock_abi", lambda: 3)

    def run(line, script="", **options):
        (work / "script.py").write_text(script)
        finished = launch(Command(shell(line), work, base_environment(), 60, writable=(work,), **options))
        assert finished.code == 0, finished.stderr

    return run


def test_ordinary_work_goes_on(run):
    node = "node -e \"require('fs').chmodSync('a', 0o750); require('child_process').execSync('true')\""
    line = f"""set -e; echo x > a; chmod 750 a; cp -p a b; test -x b; touch -d 2001-01-01 b; tar cf t b; tar xpf t
        git init -q; git add a; git -c user.name=a -c user.email=a@b commit -qm a; nice true
        {node if shutil.which("node") else ""}
        {sys.executable} script.py"""
    run(line, ORDINARY)


def test_no_attribute_changes_outside_the_writable_folders(run, tmp_path):
    (file := tmp_path / "work-notes").write_text("mine")
    before = file.stat()
    script = f"""{REFUSED}
os.symlink({str(file)!r}, "link")
opened = os.open("link", os.O_RDONLY)
for name in ({str(file)!r}, "../work-notes", "link", opened, f"/proc/self/fd/{{opened}}"):
    refused(os.chmod, name, 0o777)
    refused(os.chown, name, os.getuid(), -1)
    refused(os.utime, name, (0, 0))
    refused(os.setxattr, name, "user.x", b"x")
refused(os.link, {str(file)!r}, "hard")
assert ctypes.CDLL(None).syscall(425, 1, bytes(120)) < 0  # io_uring_setup
"""
    run("python3 script.py", script, readable=(file,))
    assert file.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("network", [False, True])
def test_no_unlisted_unix_socket_is_reached(run, listen, tmp_path_factory, network):
    path = listen(str(tmp_path_factory.mktemp("s") / "s"), socket.AF_UNIX)
    abstract = listen(f"\0mini-ork-test-{os.getpid()}", socket.AF_UNIX)
    script = f"""{REFUSED}
os.symlink({path!r}, "link")
for address in ({path!r}, "link", {abstract!r}):
    refused(socket.socket(socket.AF_UNIX).connect, address)
    refused(socket.socketpair()[0].connect, address)
refused(socket.socket, socket.AF_UNIX, socket.SOCK_DGRAM)
refused(socket.socket(socket.AF_UNIX).bind, "../outside")
"""
    run("python3 script.py", script, network=network)


def test_other_processes_and_their_shared_memory_are_out_of_reach(run):
    memory = SharedMemory(create=True, size=1)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as other:
        script = f"""{REFUSED}
refused(os.kill, {other.pid}, 0)
refused(os.killpg, {other.pid}, 0)
refused(resource.prlimit, {other.pid}, resource.RLIMIT_CORE, (0, 0))
refused(open, "/dev/shm/{memory.name}")
refused(os.open, "/dev/shm/{memory.name}", os.O_RDWR | os.O_NOFOLLOW)
refused(os.unlink, "/dev/shm/{memory.name}")
"""
        try:
            run("python3 script.py", script)
        finally:
            memory.close()
            memory.unlink()
