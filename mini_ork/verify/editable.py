"""The variables that start guest/sitecustomize.py in each Python, so that editable installs lead to a checkout."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

GUEST = Path(__file__).with_name("guest")


def redirecting(env: Mapping[str, str], checkout: Path, origins: Iterable[Path]) -> dict[str, str]:
    """`env`, with imports from any of `origins`, or from those that it names already, led to `checkout`."""
    return {
        **env,
        "PYTHONPATH": _prepended([GUEST], env.get("PYTHONPATH", "")),
        "MINI_ORK_CHECKOUT": str(checkout),
        "MINI_ORK_ORIGINS": _prepended(origins, env.get("MINI_ORK_ORIGINS", "")),
    }


def _prepended(paths: Iterable[Path], others: str) -> str:
    return os.pathsep.join(dict.fromkeys(filter(None, (*map(str, paths), *others.split(os.pathsep)))))
