"""Graphs and iteration."""

from itertools import pairwise, permutations
from random import Random
from string import ascii_uppercase
from typing import Any

from workbench.course.checking import SIZES
from workbench.course.exercises.setting import Records, exercise

_ROUTES = [[("A", "B"), ("B", "A"), ("B", "C"), ("A", "D")], [("D", "C"), ("C", "E"), ("F", "A")]]


def _routes(random: Random, size: int) -> list[Records]:
    return [random.sample(list(permutations("ABCDEF"[: 3 + size // 6], 2)), 1 + size // 2)]


@exercise(
    "9.1",
    given={"routes": [[("A", "B"), ("B", "C")], [("B", "A"), ("C", "A")]]},
    generate=_routes,
    hint="The key is the whole route. An `anti` join with the routes turned round leaves the rest.",
    mistakes={
        "Those are the missing ways back. Turn them round.": lambda routes: (
            routes.map("(value, key), 0").join_by_key(routes.map("_, 0"), how="anti").map("key")
        ),
        "Those are the routes that have a way back.": lambda routes: (
            routes.map("_, 0").join_by_key(routes.map("(value, key), 0"), how="semi").map("key")
        ),
    },
)
def one_way(routes: Records) -> Records:
    return [(a, b) for a, b in routes if (b, a) not in routes]


def _trips(routes: Any) -> Any:
    return routes.map("value, key").join_by_key(routes).map("value")


@exercise(
    "9.2",
    given={"routes": _ROUTES},
    generate=_routes,
    hint="`join` the routes, keyed by destination, to the routes, keyed by origin. "
    "`filter` out the round trips. `distinct` keeps each pair once.",
    mistakes={
        "Two different stops can connect the same pair. Add `distinct`().": lambda routes: _trips(
            routes
        ).filter("key != value"),
        "A trip that ends where it started is a round trip.": lambda routes: _trips(
            routes
        ).distinct(),
    },
)
def two_flights(routes: Records) -> Records:
    return sorted({(a, c) for a, b in routes for stop, c in routes if stop == b and a != c})


def _routes_and_start(random: Random, size: int) -> list[Records]:
    if size == SIZES[-1]:  # a long way, which a few rounds do not cover
        way = random.sample(ascii_uppercase, 13)
        return [random.sample(list(pairwise(way)), 12), way[:1]]
    return [*_routes(random, size // 2), random.sample("ABCD", random.randint(1, 2))]


def _one_more_flight(routes: Any, airports: Any) -> Any:
    return airports.union(airports.map("_, 0").join_by_key(routes).map("value[1]")).distinct()


@exercise(
    "9.3",
    given={"routes": _ROUTES, "start": [["A"]]},
    generate=_routes_and_start,
    hint="Use wb.`iterate`. A round adds the destinations of the airports so far, with `union`. "
    "Keep the `distinct` ones. Go on `until` the count no longer grows.",
    mistakes={
        "That is one flight. Repeat until nothing is added.": _one_more_flight,
        "That is two flights. Repeat until nothing is added.": lambda routes, start: (
            _one_more_flight(routes, _one_more_flight(routes, start))
        ),
    },
)
def reachable(routes: Records, start: Records) -> Records:
    reached = set(start)
    while onward := {b for a, b in routes if a in reached} - reached:
        reached |= onward
    return sorted(reached)
