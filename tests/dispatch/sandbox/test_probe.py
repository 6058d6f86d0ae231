"""`auto` takes only a sandbox that passes the probe."""

import os
import subprocess

import pytest

from mini_ork.dispatch.sandbox import choice
from mini_ork.dispatch.sandbox.choice import probe
from mini_ork.errors import MiniOrkError
from mini_ork.process.command import run_process

landlock = pytest.mark.parametrize("sandbox", ["landlock"], indirect=True)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_probe_finds_every_hole_where_nothing_confines():
    finding = probe(lambda command, _: run_process(command))
    assert finding.runs
    for hole in ("read other", "write other", "attributes", "Unix sockets", "loopback ports", "signal"):
        assert hole in finding.flaw


def test_a_bubblewrap_that_starts_passes_the_probe():
    """Otherwise a fault in its arguments would only skip the other tests."""
    plain = "bwrap --unshare-all --unshare-user --ro-bind / / --proc /proc --dev /dev true"
    if subprocess.run(plain, shell=True, capture_output=True).returncode:
        pytest.skip("bubblewrap does not start here")
    assert choice.choose("auto") == choice.Sandbox("bubblewrap")


def test_a_pass_is_remembered_but_doctor_probes_again(sandbox, monkeypatch):
    choice.choose(sandbox)
    monkeypatch.setattr(choice, "_probe", lambda _: 1 / 0)
    assert choice.choose(sandbox) == choice.Sandbox(sandbox)
    with pytest.raises(ZeroDivisionError):
        choice.choose(sandbox, fresh=True)


@landlock
def test_a_bwrap_that_does_not_confine_is_passed_over(sandbox, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text('#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\nshift\nexec "$@"\n')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert choice.choose("auto").name == "landlock"


@landlock
def test_without_a_supervisor_auto_refuses_and_landlock_stays_a_choice(sandbox, tmp_path, monkeypatch):
    from mini_ork.dispatch.sandbox import landlock as sandbox_landlock

    def backend(chosen):
        if chosen.supervised:
            return lambda command, _: run_process(command._replace(argv=["/bin/sh", "-c", "exit 126"]))
        return lambda command, policy: sandbox_landlock.run(command, policy, supervised=False)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(choice, "_backend", backend)
    with pytest.raises(MiniOrkError) as refusal:
        choice.choose("auto", fresh=True)
    assert "install bubblewrap`" in refusal.value.fix
    assert "--sandbox none" in refusal.value.fix
    assert "attributes" in choice.choose("landlock").flaw
