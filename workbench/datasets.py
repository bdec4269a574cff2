"""Data sets that come with the workbench. Their credits are in `data/README.md`."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, TypeAlias

from workbench.api.pipe import Pipe
from workbench.api.readers import read_text
from workbench.api.table_readers import read_csv
from workbench.core.arguments import partition_count, whole_number
from workbench.core.bundled import bundled
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.io.fleet import Fleet
from workbench.plan.nodes import Read

__all__ = ["airlines", "airports", "fleet", "flights", "moby_dick", "planes", "routes"]

Table: TypeAlias = Pipe[dict[str, Any]]

MAX_ROBOTS = 1_000_000


def _table(file: str, partitions: int | None, /, **types: type) -> Table:
    return read_csv(
        bundled("data") / file,
        encoding="utf-8",
        delimiter=",",
        header=True,
        types=types,
        missing=["NA"],
        partitions=partitions,
    )


@step("wb.datasets")
def moby_dick(*, partitions: int | None = None) -> Pipe[str]:
    """The 21,424 lines of Moby Dick.

    >>> wb.datasets.moby_dick().take(1)
    ['CHAPTER 1. Loomings.']
    """
    return read_text(bundled("data") / "moby_dick.txt", encoding="utf-8", partitions=partitions)


@step("wb.datasets")
def flights(*, partitions: int | None = None) -> Table:
    """The 336,776 flights that left New York in 2013. Delays are in minutes, distances in miles.

    >>> wb.datasets.flights().select("carrier", "dest", "dep_delay").take(1)
    [{'carrier': 'UA', 'dest': 'IAH', 'dep_delay': 2}]
    """
    from workbench.io.parquet.source import EvenParquet

    return Pipe(Read(EvenParquet(bundled("data") / "flights.parquet"), partition_count(partitions)))


@step("wb.datasets")
def airlines(*, partitions: int | None = None) -> Table:
    """The names of the 16 carriers in `flights`.

    >>> wb.datasets.airlines().take(1)
    [{'carrier': '9E', 'name': 'Endeavor Air Inc.'}]
    """
    return _table("airlines.csv", partitions, carrier=str, name=str)


@step("wb.datasets")
def airports(*, partitions: int | None = None) -> Table:
    """1,458 airports, whose `faa` code is the `origin` or `dest` of `flights`.

    >>> wb.datasets.airports().filter("faa == 'JFK'").map("name").collect()
    ['John F Kennedy Intl']
    """
    texts = dict.fromkeys(("faa", "name", "dst", "tzone"), str)
    return _table("airports.csv", partitions, **texts, lat=float, lon=float, alt=int, tz=int)


@step("wb.datasets")
def planes(*, partitions: int | None = None) -> Table:
    """3,322 planes, by the `tailnum` of `flights`.

    >>> wb.datasets.planes().select("tailnum", "seats", "speed").take(1)
    [{'tailnum': 'N10156', 'seats': 55, 'speed': None}]
    """
    texts = dict.fromkeys(("tailnum", "type", "manufacturer", "model", "engine"), str)
    return _table("planes.csv", partitions, **texts, year=int, engines=int, seats=int, speed=int)


@step("wb.datasets")
def routes(*, partitions: int | None = None) -> Table:
    """5,366 US air routes with their number of flights in 2008: a directed graph.

    >>> wb.datasets.routes().take(1)
    [{'origin': 'ABE', 'destination': 'ATL', 'count': 853}]
    """
    return _table("routes.csv", partitions, origin=str, destination=str, count=int)


@step("wb.datasets")
def fleet(
    n: int = 100_000,
    skew: float = 1.0,
    seed: int = 0,
    *,
    robots: int = 1000,
    partitions: int | None = None,
) -> Table:
    """`n` made-up robot events, one a second. At `skew=0` all robots are equally busy.

    >>> wb.datasets.fleet(1000, skew=20).map("robot").distinct().collect()
    ['r000']

    The k-th robot's share of the events is proportional to `1 / k ** skew`. The fields are `time`,
    `robot`, `event`, `zone`, `battery` and `distance`. Workers generate a block at a time.
    """
    if isinstance(skew, bool) or not isinstance(skew, Real) or not 0 <= float(skew) < math.inf:
        raise UsageError(f"skew must be a number, 0 or more, not {brief(skew)}.")
    if whole_number("robots", robots, 1) > MAX_ROBOTS:
        raise UsageError(f"robots can be at most {MAX_ROBOTS:,}, not {robots:,}.")
    source = Fleet(whole_number("n", n), float(skew), whole_number("seed", seed), int(robots))
    return Pipe(Read(source, partition_count(partitions)))
