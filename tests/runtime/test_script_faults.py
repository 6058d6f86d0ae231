"""A script that fails for a fault of its recipe says nothing of the work."""

import pytest

from support.projects import node

HERE = '"$(dirname "$0")"'


@pytest.mark.parametrize(
    ("script", "verdict", "named"),
    [
        (f"cat {HERE}/../../common/lib/shared.py", "UNVERIFIED", "recipes/common/lib/shared.py"),
        (f"cat {HERE}/../.data/limits", "UNVERIFIED", "recipes/job/.data/limits"),
        (f"python3 {HERE}/../borrow.py", "UNVERIFIED", "recipes/common/lib/shared.py"),
        ('set -u; ls "$MINI_ORK_NODE_INPUT_DIR"', "UNVERIFIED", "does not set"),
        ('cat "$MINI_ORK_RUN_DIR/report.md"', "REFUTED", "report.md"),
    ],
    ids=["sibling", "left out of the copy", "import", "variable", "the work's own"],
)
def test_who_is_blamed(project, script, verdict, named):
    project.write("recipes/common/lib/shared.py", "")
    borrow = "import sys\nsys.path.append(sys.path[0] + '/../common/lib')\nimport shared\n"
    files = {".data/limits": "5\n", "borrow.py": borrow}
    project.recipe([node("write", "command", run="echo hello")], verifiers={"check": script}, files=files)
    ran = project.run()
    assert ran.verdict == verdict and named in ran.cause["detail"], ran
