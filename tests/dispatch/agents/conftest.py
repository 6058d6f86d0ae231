import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGES = ("@anthropic-ai/claude-code@2.1", "@openai/codex@0.177", "opencode-ai@1.19")


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """MINI_ORK_TEST_CLIS names a folder to install them in once, and keep."""
    if sys.platform != "linux" or not (shutil.which("npm") and shutil.which("openssl")):
        pytest.skip("needs Linux, npm and openssl")
    folder = Path(os.environ.get("MINI_ORK_TEST_CLIS") or tmp_path_factory.mktemp("clis"))
    if not (folder / "node_modules").exists():
        subprocess.run(["npm", "install", "--prefix", folder, *PACKAGES], check=True, capture_output=True)
    return folder / "node_modules" / ".bin"
