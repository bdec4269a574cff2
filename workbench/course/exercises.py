"""Each exercise's input, wanted records and hints. The questions are in the lessons."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workbench.course.checking import Exercise

if TYPE_CHECKING:
    from workbench.display.run import Run


def _table(fields: str, *chunks: list[tuple[Any, ...]]) -> list[list[dict[str, Any]]]:
    return [[dict(zip(fields.split(), row, strict=True)) for row in chunk] for chunk in chunks]


def _by_parity(run: Run[Any]) -> str | None:
    parities = [{number % 2 for number, _ in chunk} for chunk in run.pipe.chunks()]
    return (
        None
        if parities == [{0}, {1}]
        else "the even numbers are not alone on the first of two reducers"
    )


def _combined(run: Run[Any]) -> str | None:
    sent = max((shuffle.records_sent for shuffle in run.shuffles), default=0)
    return f"{sent} records crossed the shuffle, where 4 would do" if sent > 4 else None


def _load_within(most: int, reducers: int | None = None) -> Callable[[Run[Any]], str | None]:
    def objection(run: Run[Any]) -> str | None:
        if reducers and [shuffle.reducers for shuffle in run.shuffles[:1]] != [reducers]:
            return f"the shuffle should have {reducers} reducers"
        load = max((shuffle.largest_load for shuffle in run.shuffles), default=0)
        return f"one reducer received {load:,} records" if load > most else None

    return objection


_LINES = [["the whale the sea", ""], ["a whale"]]
_SIZES = {"cod": 300, "eel": 300, "ray": 200, "tuna": 200}
_ROUTES = [[("A", "B"), ("B", "A"), ("B", "C"), ("A", "D")], [("D", "C"), ("C", "E"), ("F", "A")]]

EXERCISES = {
    "1.1": Exercise(
        {"lines": _LINES},
        [(1, 1), (3, 3), (5, 2)],
        "Turn lines into words with flat_map. Then group by a word's length, and count.",
        {
            "Those are the lengths of lines. Make a record of each word first.": [
                (17, 1),
                (0, 1),
                (7, 1),
            ],
            "map gave one list for each line. flat_map gives its words.": [(4, 1), (0, 1), (2, 1)],
        },
    ),
    "1.2": Exercise(
        {"lines": _LINES},
        [("a", 1), ("sea", 1), ("the", 1), ("whale", 2)],
        "It is a word count in which each line gives each of its words once.",
        {
            "A word that is twice in a line was counted twice. Make a set of each line's words.": [
                *[("a", 1), ("sea", 1), ("the", 2), ("whale", 2)]
            ]
        },
    ),
    "1.3": Exercise(
        {"words": [["mats", "sea", "rope"], ["pore", "mast", "mates", "toot", "to"]]},
        [["mast", "mats"], ["pore", "rope"]],
        "Find a key that anagrams share, such as their letters in order, joined into a string.",
        {
            "A word alone is no family. Filter the groups by their size.": [
                *[["mast", "mats"], ["pore", "rope"], ["sea"], ["mates"], ["toot"], ["to"]]
            ],
            "Sort each family.": [["mats", "mast"], ["rope", "pore"]],
        },
    ),
    "2.1": Exercise(
        {"numbers": [[7, 3], [], [12, 5, 6]]},
        [9],
        "Carry a pair (smallest, largest) through the reduce, and subtract at the very end.",
        {"A difference forgets what it came from. Reduce (smallest, largest) pairs.": [3]},
    ),
    "2.2": Exercise(
        {"classes": _table("pupils mean", [(4, 90), (1, 40)], [(5, 50)])},
        [65],
        "Turn each mean back into a total. Add the totals and the pupils, then divide.",
        {"That is the mean of the means. A large class must count for more.": [60]},
    ),
    "2.3": Exercise(
        {"numbers": [[1, 2, 3], [10, 11, 15]]},
        [10, 11, 15],
        "Use two passes: get the mean with item(), then filter by it.",
        {"Each chunk used its own mean. Find the mean of them all first.": [3, 15]},
    ),
    "3.1": Exercise(
        {"numbers": [[1, 2, 2, 3], [4, 3, 3, 5, 6, 8]]},
        [(1, 1), (2, 2), (3, 3), (4, 1), (5, 1), (6, 1), (8, 1)],
        "group_by takes partitions=, and a partitioner=: a function of the key and the reducers.",
        {"Keep the number as the key. Only the partitioner needs its parity.": [(0, 5), (1, 5)]},
        objection=_by_parity,
    ),
    "3.2": Exercise(
        {"catches": [[("N", 4), ("N", 9), ("S", 2), ("S", 1)], [("N", 5), ("S", 7), ("S", 3)]]},
        [("N", 9), ("S", 7)],
        "map_groups needs all the values at once. reduce_by_key can start on the mappers.",
        objection=_combined,
    ),
    "3.3": Exercise(
        {"clicks": [[("a", 50), ("b", 7), ("a", 0)], [("a", 60), ("a", 20)]]},
        [("a", 30), ("b", 0)],
        "Group by key, order the minutes with sorted_by('_'), and look at them with pairwise.",
        {"The minutes were not in order. Add sorted_by('_').": [("a", 60), ("b", 0)]},
    ),
    "4.1": Exercise(
        {"flights": _table("delay", [(5,), (None,)], [(-3,), (40,), (0,)])},
        [{"flights": 5, "flown": 4, "worst": 40}],
        "Give aggregate three named aggregators. Those over a field skip its missing values.",
        {
            "agg.count() counts records, and agg.count('delay') those that have a delay.": [
                {"flights": 5, "flown": 5, "worst": 40}
            ]
        },
    ),
    "4.2": Exercise(
        {"sets": [[set("whale"), set("sale")], [], [set("leak")]]},
        [set("ael")],
        "The merge is a & b. For the zero, find a set z such that z & s is always s.",
        {"The empty set wipes out any other under &. Which set changes none?": [set()]},
    ),
    "4.3": Exercise(
        {"days": [[True, False, True], [True, True], [], [True, False, True, True, True]]},
        [4],
        "Describe a stretch by four numbers: its days, the wet days at its start and at its end, "
        "and its longest spell. Two such descriptions can be merged.",
        {
            "A spell was cut at a chunk's edge. Carry the wet days at both ends of a stretch.": [3],
            "Those are all the wet days. A dry day ends a spell.": [8],
        },
    ),
    "5.1": Exercise(
        {"keys": [list("aaaaabb"), list("bcccc")]},
        ["a", "c"],
        "Count each key, and compare with keys.count(). Then keep only the key.",
        {"Exactly a quarter is not more than a quarter.": ["a", "b", "c"]},
    ),
    "5.2": Exercise(
        {"pairs": [[(key, n) for n in range(size)] for key, size in _SIZES.items()]},
        [("cod", 149.5), ("eel", 149.5), ("ray", 99.5), ("tuna", 99.5)],
        "A hash knows nothing of the keys' sizes. Which of wb.partitioners measures them first?",
        objection=_load_within(500, reducers=2),
    ),
    "5.3": Exercise(
        {"views": [[("/", n % 30) for n in range(490)] + [("/pay", 7)] * 10] * 2},
        [("/", 30), ("/pay", 1)],
        "Let the mappers do most of it: use an aggregator that combines, or distinct() first.",
        {"Those are views. A visitor counts once for a page.": [("/", 980), ("/pay", 20)]},
        objection=_load_within(100),
    ),
    "6.1": Exercise(
        {
            "planes": _table("tailnum", [("N1",), ("N2",)], [("N3",)]),
            "flights": _table("tailnum", [("N2",), ("N2",)], [("N9",)]),
        },
        ["N1", "N3"],
        "An anti join keeps the left records that have no match. Then map to the field.",
        {"That is a flight with no plane. Swap the sides.": ["N9"]},
    ),
    "6.2": Exercise(
        {
            "airlines": _table("carrier name", [("A", "Albatross"), ("P", "Petrel")]),
            "flights": _table("carrier dest", [("A", "BOS")], [("A", "ACK")]),
        },
        [("Albatross", 2), ("Petrel", 0)],
        "Use a left join, then count a field that only the flights have.",
        {
            "An inner join drops an airline with no flights. Use how='left'.": [("Albatross", 2)],
            "A left join gives an unmatched airline one record. Count its dest, which is None.": [
                *[("Albatross", 2), ("Petrel", 1)]
            ],
        },
    ),
    "6.3": Exercise(
        {
            "delivered": [[("rope", 10), ("sail", 2)], [("rope", 5)]],
            "sold": [[("rope", 3), ("rope", 4)]],
        },
        [("rope", 8), ("sail", 2)],
        "cogroup gives each item both lists. Subtract one sum from the other.",
        {"A join paired every delivery with every sale. cogroup keeps them apart.": [("rope", 16)]},
    ),
    "7.1": Exercise(
        {"texts": [["12", "two", "-3"], ["", " 7 ", "0", "1.5"]]},
        [12, -3, 7, 0],
        "Write a function that returns [int(text)], or [] on a ValueError, and flat_map it.",
        {
            "isdigit refuses signs and spaces that int can read. Try int itself.": [12, 0],
            "Zero is a good number, but a filter takes it for false.": [12, -3, 7],
        },
    ),
    "7.2": Exercise(
        {"orders": _table("port", [("MYSTIC",), (None,)], [(" mystic ",), ("new bedford",)])},
        [("Mystic", 2), ("New Bedford", 1), ("Unknown", 1)],
        "Group by a tidied key. (port or 'Unknown') deals with None; then strip and title.",
        {"The order with no port was lost. Give it a key.": [("Mystic", 2), ("New Bedford", 1)]},
    ),
    "7.3": Exercise(
        {"orders": _table("number quantity", [(1, 5), (2, 3), (3, 1)], [(1, 5), (2, 4)])},
        [2],
        "Group by number, and count the distinct quantities.",
        {"An exact copy is no conflict. Count different quantities, not rows.": [1, 2]},
    ),
    "8.1": Exercise(
        {"events": _table("robot time battery", [("r", 5, 60), ("s", 2, 80)], [("r", 1, 95)])},
        [("r", 95), ("s", 80)],
        "Put the order in the data: agg.min_by takes a by=.",
        {"That is not the record with the least time. Choose by time.": [("r", 60), ("s", 80)]},
    ),
    "8.2": Exercise(
        {"words": [["sea", "whale", "oar", "whale"], ["sea", "ahab", "whale", "ahab"]]},
        [("whale", 3), ("ahab", 2)],
        "Count, sort by two keys, then limit. '-value' sorts the counts downwards.",
        {"A tie was left to chance. Sort by the word as well.": [("whale", 3), ("sea", 2)]},
        ordered=True,
    ),
    "8.3": Exercise(
        {"levels": [[(1, 10), (2, 13)], [(3, 12), (4, 20)]]},
        [(2, 3), (3, -1), (4, 8)],
        "Make a copy of the chain with each day moved on by one, and join the two by key.",
        {"The pair across the seam is missing. Join each day to the next.": [(2, 3), (4, 8)]},
    ),
    "9.1": Exercise(
        {"routes": [[("A", "B"), ("B", "C")], [("B", "A"), ("C", "A")]]},
        [("B", "C"), ("C", "A")],
        "Make the whole route the key, and anti join with the routes turned round.",
        {"Those are the missing ways back. Turn them round.": [("C", "B"), ("A", "C")]},
    ),
    "9.2": Exercise(
        {"routes": _ROUTES},
        [("A", "C"), ("B", "D"), ("B", "E"), ("D", "E"), ("F", "B"), ("F", "D")],
        "Join the routes, keyed by destination, to the routes, keyed by origin.",
        {
            "Two different stops can connect the same pair. Add distinct().": [
                *[("A", "C")] * 2,
                *[("B", "D"), ("B", "E"), ("D", "E"), ("F", "B"), ("F", "D")],
            ]
        },
    ),
    "9.3": Exercise(
        {"routes": _ROUTES, "start": [["A"]]},
        ["A", "B", "C", "D", "E"],
        "In each round of wb.iterate, add the destinations of the airports so far, and keep the "
        "distinct ones. Stop when the count no longer grows.",
        {"That is one flight. Repeat until nothing is added.": ["A", "B", "D"]},
    ),
    "10.1": Exercise(
        {"old": [["rope,1250", "oar,300"]], "new": _table("item dollars", [("rope", 10.0)])},
        [("oar", 3), ("rope", 22.5)],
        "Map each source to (item, dollars) pairs, then union and add up.",
        {"The old till counts in cents.": [("oar", 300), ("rope", 1260)]},
    ),
    "10.2": Exercise(
        {
            "facts": _table(
                "user time action",
                [("a", 1, "join"), ("b", 4, "leave"), ("c", 1, "join"), ("c", 2, "leave")],
                [("b", 3, "join"), ("c", 6, "join")],
            )
        },
        ["a", "c"],
        "Find each user's action with the greatest time, and keep the joins.",
        {
            "The last fact to arrive is not the last to happen. Choose by time.": ["a", "b", "c"],
            "Someone who left can join again.": ["a"],
        },
    ),
    "10.3": Exercise(
        {"payments": _table("id user amount", [(1, "a", 5), (2, "a", 5)], [(1, "a", 5)])},
        [("a", 10)],
        "Keep one record for each id before you add up.",
        {
            "A payment that was delivered twice counted twice. Use distinct('id').": [("a", 15)],
            "Two payments can have the same amount. Only the id tells a copy.": [("a", 5)],
        },
    ),
}
