"""How much text a page carries."""

from typing import NamedTuple

FILE_CHARACTERS = 100_000
NODE_CHARACTERS = 2_000_000  # All the files of a node share these.
DIFF_CHARACTERS = 500_000
CHANGED_FILES = 1_000


class Excerpt(NamedTuple):
    text: str | None  # None if it is damaged.
    size: int  # Characters in the whole.
    cut: bool


def excerpt(text: str | None, most: int = FILE_CHARACTERS) -> Excerpt:
    """The start of the text, up to the end of a line if one is near."""
    if text is None or len(text) <= most:
        return Excerpt(text, len(text or ""), False)
    return Excerpt(text[: text.rfind("\n", most // 2, most) + 1 or most], len(text), True)
