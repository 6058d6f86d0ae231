import os
import shutil
import subprocess
import sys

from support.projects import CHECKOUT


def test_an_installation_without_bytecode_gets_it_for_what_only_the_sandbox_imports(tmp_path):
    shutil.copytree(CHECKOUT / "mini_ork", tmp_path / "mini_ork", ignore=shutil.ignore_patterns("__pycache__"))
    code = "from mini_ork.verify.runner import _in_engine; _in_engine('script.py')"
    for flags, written in ((["-B"], False), ([], True)):
        env = {**os.environ, "PYTHONPATH": str(tmp_path)}
        subprocess.run([sys.executable, *flags, "-c", code], cwd=tmp_path, env=env, check=True)
        for name in ("verify/__pycache__/delta", "certify/__pycache__/oracle", "certify/guest/__pycache__/*source"):
            assert any(tmp_path.glob(f"mini_ork/{name}.*.pyc")) is written
