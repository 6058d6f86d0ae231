"""A program that holds a key may write anywhere in the run directory."""

import os

import pytest

from support.deltas import BUG, FIX, SUM, calc
from support.projects import node
from support.shipped import started, tools

KEY = "test-key-0123456789"
CARELESS = """\
    cd "$MINI_ORK_RUN_DIR"; mkdir -p "cache/$LANE_KEY"
    echo "key=$LANE_KEY" | tee debug.log "cache/$LANE_KEY/$LANE_KEY.txt" > .hidden
    touch -d 2001-01-01 .hidden; chmod 500 debug.log; ln debug.log twin; mkfifo pipe
    ln -s "$LANE_KEY" named; ln -s {outside} outside; echo done
"""


@pytest.mark.parametrize("ending", ["exit 0", "exit 1", "sleep 60"])
def test_no_key_stays_in_the_run_directory(project, tmp_path, ending):
    (outside := tmp_path / "outside").write_text(KEY)
    project.write(".mini-ork/config/lane.sh", f"{CARELESS.format(outside=outside)}    {ending}\n")
    project.lane({"kind": "executable", "script": "lane.sh", "api_key_env": "LANE_KEY"})
    project.recipe([node("researcher", timeout_minutes=0.04 if "sleep" in ending else 1, retry={"max_attempts": 1})])
    ran = project.run(env={"LANE_KEY": KEY})
    assert ran.verdict == ("PROVEN" if ending == "exit 0" else "UNVERIFIED"), ran
    for path in ran.dir.rglob("*"):
        held = str(path.readlink()) if path.is_symlink() else path.read_text() if path.is_file() else ""
        assert KEY not in f"{path} {held}"
    assert ran.text("debug.log") == ran.text("cache/[key]/[key].txt") == "key=[key]\n"
    assert os.access(ran.dir / "debug.log", os.X_OK)
    assert outside.read_text() == KEY


def test_no_key_stays_that_commands_and_verifiers_were_given(project):
    write = 'echo "key=$LANE_KEY" > "$MINI_ORK_RUN_DIR/{}.log"'
    project.write(".mini-ork/config/project.yaml", "env: [LANE_KEY]\n")
    project.lane({"kind": "executable", "script": "unused.sh", "api_key_env": "LANE_KEY"})
    project.recipe([node("command", run=write.format("command"))], verifiers={"check": write.format("check")})
    ran = project.run(env={"LANE_KEY": KEY})
    assert ran.verdict == "PROVEN", ran
    assert ran.text("command.log") == ran.text("check.log") == "key=[key]\n"


@pytest.mark.parametrize(("named", "cached"), [("LANE_KEY", 0), ("MINI_ORK_ROUND", 1)])
def test_results_that_hold_a_key_are_not_cached(tmp_path, named, cached):
    tests = calc(**SUM, loud="print(__import__('os').environ['LANE_KEY'])")
    tests += f"\nsetattr(T, 'test_' + __import__('os').environ['{named}'], lambda self: None)\n"
    project = started(tmp_path, {"calc.py": BUG, "test_calc.py": tests})
    project.write(".mini-ork/config/project.yaml", "env: [LANE_KEY]\n")
    project.script({"implementer": [{"files": {"calc.py": FIX}}]})
    project.lane({"kind": "scripted", "script": "replies.json", "api_key_env": "LANE_KEY"})
    project.recipe([node("implementer")], verifiers={}, contract={"success_verifiers": ["test"]})
    ran = project.run(env={"LANE_KEY": KEY, **tools()})
    assert ran.verdict == "PROVEN", ran
    assert len(list(project.home.glob("cache/baselines/*"))) == cached
    assert not any(KEY in file.read_text() for file in project.home.glob("cache/baselines/*"))
