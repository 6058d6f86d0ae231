"""Text as the stems that are indexed, searched for and hashed. A stem is letters and digits, nothing else."""

import re
import unicodedata

import Stemmer

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("[\u0e01-\u0e30\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff]{2,}")  # Thai, kana and Han.
_WORD = re.compile(r"[^\W_]{1,64}")
_FILLER = """
a about after all also an and any are as at be been before but by can could did do does for from had has have how i if
in into is it its may me must my no not of on or our please s should so some t than that the their them then there these
they this to up us was we were what when where which while who why will with would you your
"""


def stems(text: str) -> list[str]:
    """`parseDates` and `parse_date` give the same two."""
    return _stemmed(_words(text))


def telling_stems(text: str) -> list[str]:
    """Without the words that any English text has, unless it has no others."""
    words = _words(text)
    return _stemmed([word for word in words if word not in _FILLER_WORDS] or words)


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(_UNSPACED.sub(_pairs, _HUMP.sub(" ", plain).casefold()))


def _pairs(run: re.Match[str]) -> str:
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0]) - 1))


def _stemmed(words: list[str]) -> list[str]:
    return list(Stemmer.Stemmer("english", 0).stemWords(words))  # A new one each time: threads cannot share one.


_FILLER_WORDS = frozenset(_FILLER.split())
