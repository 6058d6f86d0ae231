import shutil
import sys

from mini_ork.config.project import Project
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.process.command import Command
from mini_ork.verify.environment import GUEST


def test_a_command_without_a_sandbox_leaves_no_bytecode_beside_our_hooks(tmp_path):
    guest = shutil.copytree(GUEST, tmp_path / "guest", ignore=shutil.ignore_patterns("__pycache__"))
    launch = make_launcher("none", Project(), tmp_path, tmp_path)
    argv = [sys.executable, "-c", "import sitecustomize; print(sitecustomize.__file__)"]
    finished = launch(Command(argv, tmp_path, {"PYTHONPATH": str(guest)}, 60))
    assert finished.stdout.strip() == str(guest / "sitecustomize.py")
    assert not (guest / "__pycache__").exists()
