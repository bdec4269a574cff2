"""Word count."""

from collections import Counter
from random import Random

from workbench.course.exercises.setting import Records, exercise, grouped

_LINES = {"lines": [["the whale the sea", ""], ["a whale"]]}
_WORDS = ["a", "of", "the", "sea", "ship", "whale", "harpoon", "leviathan"]
_LOOKALIKES = [
    *["mast", "mats", "tams", "mates", "steam", "teams", "meats"],
    *["rope", "pore", "to", "toot", "otto", "sea", "seas", "oar", "pal", "lap", "oak"],
]


def _lines(random: Random, size: int) -> list[Records]:
    return [[" ".join(random.choices(_WORDS, k=random.randint(0, 6))) for _ in range(size)]]


@exercise(
    "1.1",
    given=_LINES,
    generate=_lines,
    hint="Turn lines into words with `flat_map`. The key for `group_by` is a word's length. "
    "End with `count`.",
    mistakes={
        "Those are the lengths of lines. Make a record of each word first.": lambda lines: (
            lines.group_by(len).count()
        ),
        "Those are the numbers of words in a line. `flat_map` gives the words.": lambda lines: (
            lines.map("words").group_by(len).count()
        ),
        "A word that occurs twice counts twice.": lambda lines: (
            lines.flat_map("words").distinct().group_by(len).count()
        ),
    },
)
def word_lengths(lines: Records) -> Records:
    return list(Counter(len(word) for line in lines for word in line.split()).items())


@exercise(
    "1.2",
    given=_LINES,
    generate=_lines,
    hint="It is a word count in which each line gives each of its words once.",
    mistakes={
        "A word that is twice in a line was counted twice. Make a `set` of each line's words.": (
            lambda lines: lines.flat_map("words").group_by().count()
        ),
        "A word counts once for each line, not once in all.": lambda lines: (
            lines.flat_map("words").distinct().group_by().count()
        ),
    },
)
def lines_with_word(lines: Records) -> Records:
    return list(Counter(word for line in lines for word in set(line.split())).items())


_LETTERS = "''.join(sorted(_))"


@exercise(
    "1.3",
    given={"words": [["mats", "sea", "rope", "tams"], ["pore", "mast", "mates", "toot", "to"]]},
    generate=lambda random, size: [random.sample(_LOOKALIKES, min(size, len(_LOOKALIKES)))],
    hint="Anagrams need a key that they share, and that no other word has. "
    "Try a word's letters, `sorted` and joined into a string.",
    mistakes={
        "A word alone is no family. Keep, with `filter`, the groups of two or more.": (
            lambda words: words.group_by(_LETTERS).map_groups(sorted).map("value")
        ),
        "Sort each family.": lambda words: (
            words.group_by(_LETTERS).to_list().map("value").filter("len(_) > 1")
        ),
        "A family may have more than two words.": lambda words: (
            words.group_by(_LETTERS).map_groups(sorted).map("value").filter("len(_) == 2")
        ),
        "Anagrams have each letter equally often, which a set forgets.": lambda words: (
            words.group_by(frozenset).map_groups(sorted).map("value").filter("len(_) > 1")
        ),
    },
)
def anagrams(words: Records) -> Records:
    families = grouped(("".join(sorted(word)), word) for word in words)
    return [sorted(family) for family in families.values() if len(family) > 1]
