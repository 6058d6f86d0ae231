"""Which tests an `outdated_tests` entry means. The gate and the judge must agree on that."""

import re
from collections.abc import Sequence

_FOLDERS = re.compile(r"(?:[^\s:\[]*/)?\W*")  # A slash in a title or a parameter is no folder's.


def is_listed(listed: Sequence[str], file: str, spellings: Sequence[str]) -> bool:
    """Whether an entry names the test, its class, its file or its folder, however a runner spells them.

    `file` is empty where the runner does not give it.
    """
    return any(_means(entry.rstrip("/"), file, spelling) for entry in listed for spelling in spellings)


def _means(entry: str, file: str, spelling: str) -> bool:
    name = _FOLDERS.sub("", entry, count=1)
    if entry == spelling or (name and _dotted(entry) in _dotted(spelling)):
        return True
    # A runner may leave the folders out of an id. They still tell two files of one name apart.
    folders = entry.removesuffix(name).strip("./")
    is_there = not file or not folders or _dotted(folders) in _dotted(file)
    return bool(name) and is_there and _dotted(name) in _dotted(spelling)


def _dotted(name: str) -> str:
    return "." + re.sub(r"\W+", ".", name.replace(".py", "")) + "."
