"""Dirty data."""

from collections import Counter
from contextlib import suppress
from random import Random

from workbench import agg
from workbench.course.exercises.setting import (
    Records,
    exercise,
    grouped,
    rows,
    table,
    uses_a_sketch,
)

_FORMS = ["{}", "-{}", "+{}", " {} ", "{}.0", "{}.5", "{}e2", "--{}", "{} oars", "0", "", "two"]


@exercise(
    "7.1",
    given={"texts": [["12", "two", "-3", "+4"], ["", " 7 ", "0", "1.5", "--2", "12"]]},
    generate=lambda random, size: [
        [form.format(random.randrange(50)) for form in random.choices(_FORMS, k=size)]
    ],
    hint="Write a function that gives [int(text)], or [] on a `ValueError`. Pass it to `flat_map`.",
    mistakes={
        "isdigit refuses signs and spaces that int can read.": lambda texts: texts.filter(
            str.isdigit
        ).map(int),
        "Zero is a good number, but a filter takes it for false.": lambda texts: texts.map(
            int, on_error="trap"
        ).filter("_"),
        "float reads texts that int cannot.": lambda texts: texts.map(
            "int(float(_))", on_error="trap"
        ),
    },
)
def whole_numbers(texts: Records) -> Records:
    numbers = []
    for text in texts:
        with suppress(ValueError):
            numbers.append(int(text))
    return numbers


def _ports(random: Random, size: int) -> list[Records]:
    def typed(port: str) -> str:
        case = random.choice([port, port.lower(), port.upper()])
        return " " * random.randint(0, 1) + case + " " * random.randint(0, 2)

    ports = random.choices(["Mystic", "New Bedford", "Sag Harbor", None], k=size)
    return [rows("port", [(port and typed(port),) for port in ports])]


@exercise(
    "7.2",
    given={"orders": table("port", [("MYSTIC",), (None,)], [(" mystic ",), ("new bedford",)])},
    generate=_ports,
    hint="A missing port needs the key '`Unknown`'. `strip` drops the spaces around a text. "
    "`title` gives each word a capital.",
    mistakes={
        "An order with no port was lost. Give it a key.": lambda orders: (
            orders.drop_missing("port").group_by("port.strip().title()").count()
        ),
        "A missing port is to be counted under 'Unknown'.": lambda orders: orders.group_by(
            "port and port.strip().title()"
        ).count(),
        "Spaces around a port made it another port.": lambda orders: orders.group_by(
            "(port or 'Unknown').title()"
        ).count(),
        "Each word of a port has a capital.": lambda orders: orders.group_by(
            "(port or 'Unknown').strip().capitalize()"
        ).count(),
    },
)
def by_port(orders: Records) -> Records:
    return list(Counter((order["port"] or "Unknown").strip().title() for order in orders).items())


@exercise(
    "7.3",
    given={
        "orders": table(
            "number quantity", [(1, 5), (2, 3), (3, 1), (4, 1), (4, 2)], [(1, 5), (2, 4), (4, 3)]
        )
    },
    generate=lambda random, size: [
        rows(
            "number quantity",
            [(random.randint(1, 2 + size // 3), random.choice([1, 1, 2, 3])) for _ in range(size)],
        )
    ],
    hint="Bring an order's rows together with `group_by`. agg.`count_distinct` counts the "
    "quantities that differ.",
    mistakes={
        "An exact copy is no conflict. Count different quantities, not rows.": lambda orders: (
            orders.group_by("number").count().filter("value > 1").map("key")
        ),
        "An order may have more than two quantities.": lambda orders: (
            orders.group_by("number")
            .aggregate(agg.count_distinct("quantity"))
            .filter("value == 2")
            .map("key")
        ),
    },
    objection=uses_a_sketch,
)
def conflicts(orders: Records) -> Records:
    quantities = grouped((order["number"], order["quantity"]) for order in orders)
    return [number for number, seen in quantities.items() if len(set(seen)) > 1]
