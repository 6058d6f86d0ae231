import random
from difflib import SequenceMatcher

from mini_ork.certify.hunks import hunks


def test_the_hunks_are_those_of_difflib():
    rng = random.Random(1)
    for _ in range(3000):
        lines = "abcdefgh"[: rng.randint(1, 8)]
        old = rng.choices(lines, k=rng.randrange(30))
        edited = [each for line in old for each in ([line] if rng.random() < 0.8 else rng.choices(lines, k=2)[1:] * 2)]
        for new in (edited, rng.choices(lines, k=rng.randrange(30))):
            expected = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
            assert hunks(old, new) == [each[1:] for each in expected if each[0] != "equal"]


def test_thousands_of_like_edits_among_repeated_lines():
    old, new = ([line for n in range(3000) for line in (f"def f{n}", "if", end, "", "")] for end in ("old", "new"))
    assert hunks(old, new) == [(at, at + 1, at, at + 1) for at in range(2, len(old), 5)]
