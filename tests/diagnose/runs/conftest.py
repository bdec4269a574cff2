"""A data set for each cause of skew."""

import time
from itertools import count, islice

import pytest

import workbench as wb
from workbench.partitioners import Hash


def mixed(counts):
    """Keys with those counts, spread evenly through the input."""
    spaced = [((i + 0.5) / n, key) for key, n in counts.items() for i in range(n)]
    return [key for _, key in sorted(spaced, key=lambda pair: pair[0])]


def grouped(counts, reducers=4, **options):
    records = wb.from_records(mixed(counts), partitions=4)
    return records.group_by(partitions=reducers, **options)


def light(keys=2000, each=2):
    return {f"k{i}": each for i in range(keys)}


def bound_for(reducer, reducers, how_many):
    names = (f"heavy{i}" for i in count())
    return list(islice((name for name in names if Hash()(name, reducers) == reducer), how_many))


def rows(counts, field):
    records = [{"k": key, field: i} for i, key in enumerate(mixed(counts))]
    return wb.from_records(records, partitions=4)


def _slow_on_k7(values):
    if values[0] == "k7":
        time.sleep(0.8)
    return len(values)


CHAINS = {
    "hot key": lambda: grouped({"hot": 6000} | light(), combine=False).count(),
    "colliding keys": lambda: grouped(
        dict.fromkeys(bound_for(1, 4, 3), 1500) | light(), combine=False
    ).count(),
    "fewer keys than reducers": lambda: grouped(dict.fromkeys("abc", 2000), 8).map_groups(len),
    "uneven input chunks": lambda: (
        wb.from_chunks([range(9000), range(9000, 9100), [], range(9100, 9300)])
        .group_by("_ % 1000", partitions=4)
        .count()
    ),
    "join multiplies records": lambda: rows({"both": 120} | light(each=1), "x").join(
        rows({"both": 100} | light(each=1), "y"), "k", strategy="shuffle", partitions=4
    ),
    "costly records": lambda: grouped(light(200)).map_groups(_slow_on_k7),
}


class Data:
    chains = CHAINS
    mixed, grouped, light = staticmethod(mixed), staticmethod(grouped), staticmethod(light)
    bound_for, rows = staticmethod(bound_for), staticmethod(rows)


@pytest.fixture(scope="session")
def data():
    return Data


@pytest.fixture
def outputs(monkeypatch):
    """Displays an object as a notebook would, and gives the bundle of each output."""

    def shown(thing):
        bundles = []
        monkeypatch.setattr("IPython.display.display", lambda bundle, **_: bundles.append(bundle))
        thing._ipython_display_()
        return bundles

    return shown
