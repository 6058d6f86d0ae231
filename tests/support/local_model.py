"""A small real model, served on loopback for the opt-in tests."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from support.projects import SHARED, wait_for

KEY = "dummy"
# The server and its weights, about 2 GB, are kept here between test runs.
CACHE = Path(os.environ.get("LOCAL_MODEL_DIR") or Path(tempfile.gettempdir(), "mini-ork-local-model"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def local_model():
    """Yields its address."""
    if not (script := SHARED / "tools/local_model.sh").is_file():
        pytest.skip("the script that serves the model is absent")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["bash", script, CACHE, str(port)], **quiet) as server:
        try:
            wait_for(lambda: server.poll() is not None or _healthy(url), seconds=900)
            assert server.poll() is None, "the model server did not start"
            yield url
        finally:
            server.terminate()


def _healthy(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
