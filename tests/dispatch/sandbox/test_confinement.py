import os
import socket
import subprocess
import sys

import psutil
import pytest

from mini_ork.config.project import Grants, Project
from mini_ork.dispatch.sandbox import choice
from mini_ork.dispatch.sandbox.seccomp import call_numbers
from mini_ork.process.command import Command, base_environment, shell
from support.projects import chain, node, wait_for
from support.repos import write_files


@pytest.fixture
def inside(sandbox, project):
    def run(line, timeout=30, network=False, **grants):
        launch = choice.make_launcher(sandbox, Project(sandbox=Grants(**grants)), project.home, project.path)
        argv = shell(line) if isinstance(line, str) else line
        return launch(Command(argv, project.path, base_environment(), timeout, network=network))

    return run


def python(code):
    return [sys.executable, "-c", f"from socket import *\n{code}"]


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


@pytest.mark.parametrize("edits", [True, False])
def test_a_run_reads_no_secret_and_leaves_the_checkout_alone(project, sandbox, tmp_path, edits):
    user = tmp_path / "user"
    write_files(user, {".ssh/id": "PLANTED", "notes": "PLANTED", ".cargo/credentials.toml": "PLANTED", "bin/x": ""})
    project.git("remote", "add", "origin", "https://me:PLANTED@example.invalid/x.git")
    secrets = [user / ".ssh/id", user / "notes", user / ".cargo/credentials.toml", project.path / ".git/config"]
    secrets += [project.write(".mini-ork/runs/other/plan.json", "PLANTED"), project.home / "state.db"]
    secrets += [project.write(".env", "PLANTED")]
    script = f"""exec > "$MINI_ORK_RUN_DIR/seen"
        cat {" ".join(map(str, secrets))} /proc/$PPID/environ; env; git config -l
        echo spoilt > {project.path}/app.txt; touch {project.path}/new
        set -e; ls; cat app.txt; git status --short; git diff; touch "$TMPDIR/x" ~/x; echo finished"""
    nodes = [node("implementer")] * edits + [node("check", "verifier")]
    project.recipe(nodes, chain(*(each["name"] for each in nodes)), {"check": script})
    project.script({"implementer": [{"files": {"app.txt": "mended\n"}}]})
    path = f"{user}/bin:{user}:{user}/.cargo/bin:{os.environ['PATH']}"
    ran = project.run("--sandbox", sandbox, env={"HOME": str(user), "PATH": path, "SOME_API_KEY": "PLANTED"})
    seen = ran.text("seen")
    assert "finished" in seen, ran
    assert "PLANTED" not in seen
    assert "SQLite" not in seen
    assert ("+mended" in seen) == edits
    assert (project.path / "app.txt").read_text() == "broken\n"
    assert not (project.path / "new").exists()


def test_a_port_is_reachable_only_when_granted(inside, listen):
    granted, other = listen(), listen()
    call = "print(create_connection({}).recv(5))".format
    assert inside(python(call(granted))).code == 1
    assert "hello" in inside(python(call(granted)), ports=(granted[1],)).stdout
    assert inside(python(call(other)), ports=(granted[1],)).code == 1
    assert "hello" in inside(python(call(other)), network=True).stdout


def test_no_datagram_gets_out(inside):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.setblocking(False)
        address = receiver.getsockname()
        for ports in ((), (address[1],)):
            inside(python(f"socket(type=SOCK_DGRAM).sendto(b'x', {address})"), ports=ports)
        with pytest.raises(BlockingIOError):
            receiver.recv(1)


def test_a_unix_socket_is_reachable_only_when_granted(inside, listen, tmp_path_factory):
    path = listen(str(tmp_path_factory.mktemp("s") / "s"), socket.AF_UNIX)
    call = python(f"s = socket(AF_UNIX); s.connect({path!r}); print(s.recv(5))")
    assert "hello" in inside(call, sockets=(path,)).stdout
    assert inside(call).code == 1


def test_a_test_may_serve_itself(inside, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1] if sandbox == "landlock" else 0
    code = f"s = create_server(('127.0.0.1', {port})); create_connection(s.getsockname())"
    assert inside(python(code), ports=(port,) if port else ()).code == 0


def test_granted_folders(inside, tmp_path):
    write_files(tmp_path, {"data/x": "facts", "out/y": ""})
    line = f"cat {tmp_path}/data/x; echo no > {tmp_path}/data/x; echo yes > {tmp_path}/out/y"
    assert inside(line, read=(f"{tmp_path}/data",), write=("../out",)).stdout == "facts"
    assert [(tmp_path / name).read_text() for name in ("data/x", "out/y")] == ["facts", "yes\n"]


def test_a_missing_program_is_not_a_failure_of_the_work(inside):
    assert inside(["/no/such/program"]).code == 127


def test_no_descriptor_leaks_in(inside, tmp_path):
    with (tmp_path / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        assert inside("exec ls /proc/self/fd").stdout.split() == ["0", "1", "2", "3"]  # The last is ls's own.


def test_a_time_out_ends_the_tree(inside):
    finished = inside("(setsid sleep 611 &); echo started; sleep 611", timeout=3)
    assert (finished.timed_out, finished.stdout) == (True, "started\n")
    assert wait_for(lambda: not sleepers("611"))


@pytest.mark.parametrize("signal", [2, 9])
def test_the_tree_ends_with_the_engine(project, sandbox, signal):
    seconds = f"612.{os.getpid()}"
    project.recipe([node("check", "verifier")], verifiers={"check": f"(setsid sleep {seconds} &); sleep {seconds}"})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with project.spawn("run", "job", "--message=Go", "--sandbox", sandbox, **quiet) as engine:
        wait_for(lambda: len(sleepers(seconds)) == 2)
        engine.send_signal(signal)
    assert wait_for(lambda: not sleepers(seconds))


def test_files_left_in_a_worktree_widen_nothing(project, sandbox, tmp_path):
    write_files(tmp_path, {"private/notes": "PLANTED"})
    private, worktree = tmp_path / "private", project.worktrees / "run/main"
    write_files(worktree, {"pyvenv.cfg": f"home = {private}\n", "lib/python3/site-packages/a.pth": f"{private}\n"})
    (worktree / "kept").symlink_to(private)
    launch = choice.make_launcher(sandbox, Project(), project.home, project.path)
    command = Command(["cat", f"{private}/notes"], worktree, base_environment(), 30, readable=(worktree / "kept",))
    assert launch(command).code == 1


def test_no_other_terminal_can_be_opened_and_only_bubblewrap_gives_new_ones(inside, sandbox):
    ours = os.openpty()
    try:
        assert inside(python(f"open({os.ttyname(ours[1])!r}, 'rb')")).code == 1
    finally:
        for descriptor in ours:
            os.close(descriptor)
    assert (inside(python("import os; os.openpty()")).code == 0) == (sandbox == "bubblewrap")


def test_the_modes_of_the_checkout_stay(inside, project):
    assert inside("chmod +x app.txt").code == 1
    assert not os.access(project.path / "app.txt", os.X_OK)


def test_the_sandboxs_own_program_loads_no_library_from_the_workspace(sandbox, project, tmp_path):
    """A library path that ends in a colon includes the current folder."""
    (work := tmp_path / "work").mkdir()
    (work / "libc.so.6").write_text("not a library")
    launch = choice.make_launcher(sandbox, Project(), project.home, project.path)
    env = {**base_environment(), "LD_LIBRARY_PATH": "/nowhere:"}
    done = launch(Command(["/bin/true"], work, env, 30, readable=(work,)))
    assert done.stderr.startswith("/bin/true: error while loading"), done


def test_the_kernels_keyrings_are_out_of_reach(inside):
    call = f"ctypes.CDLL(None).syscall({call_numbers()['keyctl']}, 0, -3, 1)"  # The id of the session's keyring.
    assert inside(python(f"import ctypes; print({call})")).stdout == "-1\n"
