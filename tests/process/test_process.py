import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mini_ork.context import scoped_environ
from mini_ork.errors import Cancelled
from mini_ork.process.command import KEPT_BYTES, Command, base_environment, run_process, shell

# A plain child, one in a session of its own, an orphan of that kind, and an orphan with no environment.
FAMILY = f"""
detach() {{ exec {sys.executable} -Suc 'import os, time; os.setsid(); print(os.getpid()); time.sleep(60)'; }}
sleep 60 & echo $! >> pids
detach >> pids &
(detach >> pids &)
(set -m; env -i sleep 60 & echo $! >> pids)
until [ $(wc -l < pids) = 4 ]; do sleep 0.01; done
touch ready
"""


def run(line, folder, timeout=20, **fields):
    return run_process(Command(shell(line), folder, base_environment(), timeout, **fields))


def eventually(condition):
    end = time.monotonic() + 10
    while not condition() and time.monotonic() < end:
        time.sleep(0.01)
    return condition()


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def family_is_gone(folder):
    pids = (folder / "pids").read_text().split()
    return len(pids) == 4 and eventually(lambda: all(map(is_gone, pids)))


def test_streams_stay_apart(tmp_path):
    finished = run(r"cat; printf 'warn\xff' > /dev/stderr; exit 3", tmp_path, stdin="é" * 300_000)
    assert finished[:3] == (3, "é" * 300_000, "warn\ufffd")
    assert not finished.timed_out


def test_input_need_not_be_read(tmp_path):
    assert run("exec 0<&-; echo done", tmp_path, stdin="x" * 1_000_000).stdout == "done\n"


def test_codes_are_the_shells(tmp_path):
    (tmp_path / "plain").write_text("")
    assert run_process(Command(["./absent"], tmp_path, {}, 5)).code == 127
    assert run_process(Command(["./plain"], tmp_path, {}, 5)).code == 126
    assert run("kill -TERM $$", tmp_path).code == 143


def test_stragglers_end_with_the_command(tmp_path):
    finished = run(FAMILY + "echo bye", tmp_path)
    assert (finished.code, finished.stdout, finished.timed_out) == (0, "bye\n", False)
    assert family_is_gone(tmp_path)


def test_a_time_out_ends_the_tree_and_keeps_the_output(tmp_path):
    finished = run(FAMILY + "echo so far; sleep 60", tmp_path, timeout=2)
    assert (finished.timed_out, finished.stdout) == (True, "so far\n")
    assert family_is_gone(tmp_path)


def test_cancelling_ends_the_tree(tmp_path):
    cancel = threading.Event()
    threading.Thread(target=lambda: (eventually((tmp_path / "ready").exists), cancel.set())).start()
    with pytest.raises(Cancelled):
        run(FAMILY + "sleep 60", tmp_path, cancel=cancel)
    assert family_is_gone(tmp_path)


def test_the_tree_dies_with_a_killed_engine(tmp_path):
    code = "import sys; from mini_ork.process.command import *\n"
    code += "run_process(Command(shell(sys.argv[1]), '.', base_environment(), 60))"
    with subprocess.Popen([sys.executable, "-c", code, FAMILY + "sleep 60"], cwd=tmp_path) as engine:
        eventually((tmp_path / "ready").exists)
        engine.kill()
    assert family_is_gone(tmp_path)


def test_huge_output_keeps_both_ends(tmp_path):
    out = run("echo first; head -c 30000000 /dev/zero; echo last", tmp_path).stdout
    assert (out[:6], out[-5:]) == ("first\n", "last\n")
    assert "bytes left out" in out
    assert len(out) < 2 * KEPT_BYTES + 100


def test_commands_in_many_threads_leave_each_other_alone(tmp_path):
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda n: run(f"sleep 0.0{n % 7}; cat", tmp_path, stdin=str(n)), range(48)))
    assert [(each.code, each.stdout) for each in results] == [(0, str(n)) for n in range(48)]


def test_only_allowed_and_passed_variables_reach_a_child():
    with scoped_environ({"SOME_API_KEY": "k", "DATABASE_URL": "d"}):
        env = base_environment(["DATABASE_URL"])
    assert ("PATH" in env, "SOME_API_KEY" in env, env["DATABASE_URL"]) == (True, False, "d")
