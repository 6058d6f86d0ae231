"""docs/architecture.md names what is there."""

import re

from mini_ork.resources import ROOT
from mini_ork.state.db import open_to_read
from mini_ork.workflow.machine import State

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
NAMED = set(re.findall(r"`([\w./]+)`", PAGE))


def test_it_names_every_table_package_and_state(tmp_path):
    with open_to_read(tmp_path / "state.db") as store:
        tables = store.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '*_words_*'")
    packages = {file.parent.name for file in ROOT.glob("mini_ork/*/__init__.py")}
    wanted = {name for (name,) in tables if not name.startswith("sqlite_")} | packages | set(State.__members__)
    assert wanted - NAMED == set()


def test_every_source_file_that_it_names_exists():
    files = [name for name in NAMED if name.endswith(".py")]
    assert (
        files and [name for name in files if not any((top / name).exists() for top in (ROOT, ROOT / "mini_ork"))] == []
    )
