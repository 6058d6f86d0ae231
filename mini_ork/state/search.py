"""The form in which requests are indexed, and in which typed words are looked up.

The index holds every three characters in a row, so any part of a word can be found. Spaces count as characters, which
is how shorter words are found. A change to `searchable` needs a migration that fills `run_texts` again.
"""

import unicodedata
from functools import cache

from mini_ork.errors import MiniOrkError

LONGEST_SEARCH = 1_000


def searchable(text: str) -> str:
    """The words without case, accents or punctuation, each between spaces."""
    words = "".join(map(_plain, unicodedata.normalize("NFKC", text))).split()
    return f" {' '.join(words)} "


def fragments(search: str) -> list[str]:
    """What a searchable text must hold to match: a fragment for each typed word. Nothing typed is an operator."""
    if len(search) > LONGEST_SEARCH:
        raise MiniOrkError(f"a search has at most {LONGEST_SEARCH:,} characters", "give a few words of the request")
    found = []
    for typed in search.split():
        word = searchable(typed).strip()
        if len(word) == 1:
            found.append(f" {word} ")
        elif len(word) == 2:
            found.append(f" {word}")
        elif word:
            found.append(word)
    return list(dict.fromkeys(found))


@cache
def _plain(character: str) -> str:
    kind = unicodedata.category(character)
    if kind[0] not in "LMN" and kind != "So":
        return " "
    if kind == "So" or unicodedata.east_asian_width(character) == "W":  # An emoji or a CJK character is a word.
        return f" {character} "
    letters = unicodedata.normalize("NFD", character.casefold())
    return "".join(each for each in letters if not _is_accent(each))


def _is_accent(character: str) -> bool:
    """A diacritic of Latin, Greek or Cyrillic, or an emoji's variation selector. Other marks spell their words."""
    return "\u0300" <= character <= "\u036f" or "\ufe00" <= character <= "\ufe0f"
