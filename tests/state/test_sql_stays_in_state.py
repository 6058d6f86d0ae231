import re
from pathlib import Path

import mini_ork

PACKAGE = Path(mini_ork.__file__).parent
SQL = re.compile(
    r"\b(SELECT|INSERT|PRAGMA) |\bUPDATE \S+ SET\b|\b(DELETE FROM|CREATE TABLE|(import|from) sqlite3)\b"
    r"|store\.(execute|one|insert|connection)\b"
)


def test_only_the_state_package_holds_sql():
    holders = {file.relative_to(PACKAGE) for file in PACKAGE.rglob("*.py") if SQL.search(file.read_text("utf-8"))}
    holders -= {Path("dispatch/agents/opencode.py"), Path("dispatch/agents/runner.py")}  # OpenCode's own database.
    assert {file.parent.name for file in holders} == {"state"}, sorted(holders)
