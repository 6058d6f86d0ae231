"""A pytest plugin that runs only the files in MINI_ORK_ONLY, whichever command starts pytest."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A pytest that the tests start is not the project's.
os.environ["PYTEST_PLUGINS"] = ",".join(
    name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name and name != __name__
)


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    only = set(os.environ["MINI_ORK_ONLY"].splitlines())
    items[:] = [item for item in items if str(getattr(item, "path", None) or item.fspath) in only]
