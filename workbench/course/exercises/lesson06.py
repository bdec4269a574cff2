"""Joins."""

from random import Random

from workbench import agg
from workbench.course.exercises.setting import Records, exercise, grouped, rows, table

_TAILS = [f"N{n}" for n in range(1, 10)]
_AIRLINES = [("A", "Albatross"), ("P", "Petrel"), ("G", "Gannet"), ("T", "Tern"), ("S", "Skua")]


@exercise(
    "6.1",
    given={
        "planes": table("tailnum", [("N1",), ("N2",)], [("N3",)]),
        "flights": table("tailnum", [("N2",), ("N2",)], [("N9",)]),
    },
    generate=lambda random, size: [
        rows("tailnum", zip(random.sample(_TAILS, 1 + size // 4))),
        rows("tailnum", zip(random.choices(random.sample(_TAILS, 5), k=size))),
    ],
    hint="An `anti` join keeps the left records that have no match. Then `map` to the field.",
    mistakes={
        "Those are flights with no plane. Swap the sides.": lambda planes, flights: flights.join(
            planes, "tailnum", how="anti"
        ).map("tailnum"),
        "Those are the planes that flew.": lambda planes, flights: planes.join(
            flights, "tailnum", how="semi"
        ).map("tailnum"),
        "Give the tail numbers, not the whole records.": lambda planes, flights: planes.join(
            flights, "tailnum", how="anti"
        ),
    },
)
def never_flew(planes: Records, flights: Records) -> Records:
    return [plane["tailnum"] for plane in planes if plane not in flights]


def _airlines_and_flights(random: Random, size: int) -> list[Records]:
    airlines = random.sample(_AIRLINES, random.randint(2, 5))
    flights = [(random.choice(airlines[1:])[0], random.choice(["BOS", "ACK"])) for _ in range(size)]
    return [rows("carrier name", airlines), rows("carrier dest", flights)]


@exercise(
    "6.2",
    given={
        "airlines": table("carrier name", _AIRLINES[:2]),
        "flights": table("carrier dest", [("A", "BOS")], [("A", "ACK"), ("A", "BOS")]),
    },
    generate=_airlines_and_flights,
    hint="A `left` join keeps an airline that has no flights. "
    "Count a field that only the flights have, such as `dest`.",
    mistakes={
        "An inner join drops an airline with no flights. Use how='`left`'.": (
            lambda airlines, flights: airlines.join(flights, "carrier").group_by("name").count()
        ),
        "A left join gives an unmatched airline one record, in which its dest is None.": (
            lambda airlines, flights: (
                airlines.join(flights, "carrier", how="left").group_by("name").count()
            )
        ),
        "Two flights to one place are two flights.": lambda airlines, flights: (
            airlines.join(flights, "carrier", how="left")
            .group_by("name")
            .aggregate(agg.count_distinct("dest"))
        ),
    },
)
def flights_by_name(airlines: Records, flights: Records) -> Records:
    return [(a["name"], sum(f["carrier"] == a["carrier"] for f in flights)) for a in airlines]


def _deliveries_and_sales(random: Random, size: int) -> list[Records]:
    items = random.choices(["rope", "sail", "oar", "tar"], k=size)
    sold = random.choices(items, k=1 + size // 2)
    return [
        [(item, random.randint(3, 8)) for item in items],
        [(item, random.randint(1, 3)) for item in sold],
    ]


@exercise(
    "6.3",
    given={
        "delivered": [[("rope", 10), ("sail", 2)], [("rope", 5)]],
        "sold": [[("rope", 3), ("rope", 4)]],
    },
    generate=_deliveries_and_sales,
    valid=lambda delivered, sold: dict(sold).keys() <= dict(delivered).keys(),
    hint="`cogroup` gives each item both lists. Each delivery and each sale must count just once.",
    mistakes={
        "A join paired every delivery with every sale. cogroup keeps them apart.": (
            lambda delivered, sold: (
                delivered.join_by_key(sold).map_values("_[0] - _[1]").reduce_by_key("a + b")
            )
        ),
        "An item that was never sold is in stock too.": lambda delivered, sold: delivered.cogroup(
            sold, how="inner"
        ).map_values("sum(_[0]) - sum(_[1])"),
    },
)
def stock(delivered: Records, sold: Records) -> Records:
    changes = grouped([*delivered, *((item, -quantity) for item, quantity in sold)])
    return [(item, sum(quantities)) for item, quantities in changes.items()]
