import random

import pytest

from warden.changes.undoing.merge import merge


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a b c ", "a b c d ", "x b c ", "x b c d "),
        ("a b ", "a b c ", "a ", "a c "),
        ("a b ", "x b ", "a y ", "x y "),
        ("a b ", "x b ", "x b ", "x b "),
        ("a b ", "x b ", "y b ", None),
        ("a b ", "a x b ", "a y b ", None),
        ("a b c d ", "a b x c d ", "a d ", None),
        ("a ab ", "a ab c ", "a a", None),
        ("a \0 ", "a \0 b ", "\0 ", None),
    ],
)
def test_table(base, ours, theirs, merged):
    texts = [text and text.replace(" ", "\n").encode() for text in (base, ours, theirs, merged)]
    assert merge(*texts[:3]) == texts[3]


def test_a_merge_has_what_either_side_added_and_nothing_that_either_removed():
    chance, merges = random.Random(1), 0
    for _ in range(2000):
        base = [b"%d\n" % number for number in range(chance.randrange(12))]
        sides = [list(base), list(base)]
        for name, side in enumerate(sides):
            for number in range(chance.randrange(3)):
                at = chance.randint(0, len(side))
                side[at : at + chance.randrange(3)] = [b"%d.%d\n" % (name, number)] * chance.randrange(2)
        if (merged := merge(*(b"".join(lines) for lines in (base, *sides)))) is not None:
            merges += 1
            ours, theirs = map(set, sides)
            assert sorted(merged.splitlines(True)) == sorted(ours & theirs | (ours | theirs) - set(base))
    assert merges > 1000
