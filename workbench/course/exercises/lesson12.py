"""Similarity."""

from collections import Counter
from itertools import combinations
from random import Random
from typing import Any

from workbench.course.exercises.setting import Records, exercise, grouped, rows, table

_ITEMS = ["oar", "rope", "sail", "tar", "wax"]


@exercise(
    "12.1",
    given={"baskets": [[["rope", "oar", "tar"], ["tar"]], [["oar", "rope", "oar"], []]]},
    generate=lambda random, size: [
        [random.choices(_ITEMS, k=random.randint(0, 4)) for _ in range(size)]
    ],
    hint="A basket gives each pair once, and always the same way round. "
    "`combinations`(items, 2) gives the pairs. Make a `set` of the items. Have them `sorted`.",
    mistakes={
        "An item that is twice in a basket made pairs twice.": lambda baskets: (
            baskets.flat_map("itertools.combinations(sorted(_), 2)").group_by().count()
        ),
        "Each pair is wanted one way round only.": lambda baskets: (
            baskets.flat_map("itertools.permutations(set(_), 2)").group_by().count()
        ),
        "Items make a pair even if others lie between them.": lambda baskets: (
            baskets.flat_map("itertools.pairwise(sorted(set(_)))").group_by().count()
        ),
    },
)
def bought_together(baskets: Records) -> Records:
    pairs = (pair for basket in baskets for pair in combinations(sorted(set(basket)), 2))
    return list(Counter(pairs).items())


def _signatures(random: Random, size: int) -> list[Records]:
    names, length = random.sample("abcdefghi", 2 + size // 4), random.choice([4, 6])
    return [[(name, random.choices([1, 2, 3], [3, 2, 1], k=length)) for name in names]]


def _pairs_by(signatures: Any, band: str) -> Any:
    buckets = signatures.flat_map(f"[({band}, key) for i in range(0, len(value), 2)]").distinct()
    return buckets.group_by_key().map_groups(sorted).flat_map("itertools.combinations(value, 2)")


@exercise(
    "12.2",
    given={
        "signatures": [
            [("b", [1, 2, 3, 4]), ("c", [3, 4, 1, 2]), ("e", [1, 9, 9, 4])],
            [("a", [1, 2, 3, 4]), ("d", [5, 6, 3, 4])],
        ]
    },
    generate=_signatures,
    hint="A bucket's key is a band's position and its two numbers. "
    "`combinations`(names, 2) gives a bucket's pairs. `distinct` keeps each pair once.",
    mistakes={
        "Two names may share several bands, and are still one pair.": lambda signatures: _pairs_by(
            signatures, "(i, value[i], value[i + 1])"
        ),
        "Equal numbers in different bands are no match. A key needs the band's position.": (
            lambda signatures: _pairs_by(signatures, "(value[i], value[i + 1])").distinct()
        ),
    },
)
def candidate_pairs(signatures: Records) -> Records:
    return [
        (a, b)
        for (a, mine), (b, theirs) in combinations(sorted(signatures), 2)
        if any(mine[i : i + 2] == theirs[i : i + 2] for i in range(0, len(mine), 2))
    ]


def _flights(random: Random, size: int) -> list[Records]:
    choices = ["AA", "AA", "B6", "DL", "UA"], ["JFK", "LGA"], ["BOS", "BOS", "MIA", "ORD"]
    flights = [tuple(map(random.choice, choices)) for _ in range(size)]
    return [rows("carrier origin dest", flights)]


def _closest(served: Records, score: Any) -> Records:
    """From (carrier, what it serves) pairs, each carrier's best other by `score` of two sets."""
    sets = {carrier: set(routes) for carrier, routes in grouped(served).items()}
    scores = grouped(
        (a, (-score(sets[a], sets[b]), b))
        for a in sets
        for b in sets
        if a != b and sets[a] & sets[b]
    )
    return [(carrier, min(others)[1]) for carrier, others in scores.items()]


def _jaccard(a: set[Any], b: set[Any]) -> float:
    return len(a & b) / len(a | b)


def _on_one_machine(flights: Any, route: str, score: Any) -> Any:
    served = flights.map(f"carrier, ({route})").repartition(1)
    return served.map_partitions(lambda pairs: _closest(pairs, score))


@exercise(
    "12.3",
    given={
        "flights": table(
            "carrier origin dest",
            [
                ("UA", "JFK", "BOS"),
                ("UA", "JFK", "MIA"),
                ("DL", "JFK", "BOS"),
                ("B6", "JFK", "MIA"),
            ],
            [("AA", "JFK", dest) for dest in ("BOS", "MIA", "ORD", "SFO", "LAX")],
            [("DL", "JFK", "BOS"), ("DL", "JFK", "BOS"), ("WN", "LGA", "BOS")],
        )
    },
    generate=_flights,
    hint="An airline's set holds its `distinct` (origin, dest) routes. The similarity is the "
    "routes that two airlines share, over the routes that either has. Of equally similar rivals, "
    "the first in the alphabet wins.",
    mistakes={
        "That is the airline with the most shared routes, which favours the large ones.": (
            lambda flights: _on_one_machine(flights, "origin, dest", lambda a, b: len(a & b))
        ),
        "A route has an origin as well as a dest.": lambda flights: _on_one_machine(
            flights, "dest", _jaccard
        ),
    },
)
def rivals(flights: Records) -> Records:
    return _closest([(f["carrier"], (f["origin"], f["dest"])) for f in flights], _jaccard)
