"""Zoned times are instants, in the hour that autumn repeats too."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench import agg
from workbench.core.keys import KeyIndex, canonical, key_hash

NEW_YORK = ZoneInfo("America/New_York")
INSTANTS = [datetime(2024, 11, 3, 4, tzinfo=UTC) + timedelta(minutes=n) for n in range(240)]
LOCAL = [moment.astimezone(NEW_YORK) for moment in INSTANTS]


@dataclass(frozen=True, order=True)
class Stamp:
    at: datetime


WRAPPERS = {
    "alone": lambda r: r["t"],
    "tuple": lambda r: ("x", (r["t"], 1)),
    "dataclass": lambda r: Stamp(r["t"]),
}


@pytest.fixture(params=["engine", "single"])
def run(request):
    return wb.Pipe.collect if request.param == "engine" else wb.single_machine


@pytest.fixture(params=["parquet", "objects", "many objects", "two zones"])
def minutes(request, tmp_path):
    """Each of the 240 minutes, several times over and shuffled."""
    copies = 20 if request.param == "many objects" else 2
    records = [{"t": t, "n": n} for n, t in enumerate(LOCAL)] * copies
    if request.param == "two zones":
        records[240:] = [{"t": t, "n": n} for n, t in enumerate(INSTANTS)]
    random.Random(0).shuffle(records)
    if request.param != "parquet":
        return wb.from_records(records, partitions=2)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "t.parquet")
    return wb.read_parquet(tmp_path / "t.parquet", partitions=3)


@pytest.mark.parametrize("key", WRAPPERS.values(), ids=WRAPPERS)
def test_each_minute_is_one_key(run, minutes, key):
    assert sorted(r["n"] for r in run(minutes.distinct(key))) == list(range(240))
    assert len(run(minutes.map(key).distinct())) == 240
    ordered = [r["n"] for r in run(minutes.sort_by(key, descending=True))]
    assert ordered == sorted(ordered, reverse=True)
    [found] = run(
        minutes.filter("80 <= n < 130").aggregate(
            earliest=agg.min_by("n", by=key),
            latest=agg.max_by("n", by=key),
            top=agg.top_k("n", k=2, by=key),
            distinct=agg.count_distinct(key),
            about=agg.approx_distinct(key),
        )
    )
    assert found == {"earliest": 80, "latest": 129, "top": [129, 129], "distinct": 50, "about": 50}


def test_aggregates_of_times(run, minutes):
    [found] = run(
        minutes.aggregate(
            set=agg.to_set("t"), often=agg.frequencies("t"), n=agg.count_distinct("t")
        )
    )
    assert found["set"] == set(found["often"]) == set(INSTANTS)
    assert found["n"] == 240
    [found] = run(
        minutes.filter("100 <= n < 140").aggregate(
            low=agg.min("t"),
            high=agg.max("t"),
            middle=agg.median("t"),
            bins=agg.histogram("t", bins=[LOCAL[100], LOCAL[125], LOCAL[139]]),
        )
    )
    assert [found[name].astimezone(UTC) for name in ("low", "middle", "high")] == [
        INSTANTS[100],
        INSTANTS[119] + timedelta(seconds=30),
        INSTANTS[139],
    ]
    assert found["bins"][0] * 15 == found["bins"][1] * 25 > 0


@pytest.mark.parametrize("key", WRAPPERS.values(), ids=WRAPPERS)
def test_a_join_meets_the_same_instant_in_any_zone(run, key):
    left, right = (
        wb.from_records([{"t": t} for t in times]) for times in (LOCAL, LOCAL + INSTANTS)
    )
    pairs = left.map(lambda r: (key(r), 0)).join_by_key(right.map(lambda r: (key(r), 0)))
    assert len(run(pairs)) == 480


def test_each_group_s_first_records(run, minutes):
    firsts = minutes.filter("n >= 110").group_by("n % 2").sorted_by("t").limit(1)
    assert sorted(r["n"] for r in run(firsts)) == [110, 111]


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_key_is_shown_as_first_met(partitions):
    times = wb.from_records(LOCAL + INSTANTS, partitions=partitions)
    for chain in (times.group_by().count(), times.map("(_, [1])").reduce_by_key("a + b")):
        keys = sorted((key for key, _ in chain.collect()), key=datetime.timestamp)
        assert repr(keys) == repr(LOCAL)
        assert set(map(type, keys)) == {datetime}


def test_other_spellings_of_an_instant_are_the_same_key():
    skipped = datetime(2024, 3, 10, 2, 30, tzinfo=NEW_YORK)
    for same in (
        [LOCAL[150], INSTANTS[150], pd.Timestamp(INSTANTS[150]).tz_convert(NEW_YORK)],
        [skipped, skipped.replace(hour=3), skipped.astimezone(UTC)],
    ):
        assert len(set(map(canonical, same))) == len({key_hash(canonical(t)) for t in same}) == 1


def test_an_index_that_meets_the_repeated_hour_late():
    index = KeyIndex()
    assert index.codes(["a", INSTANTS[90]]) == [0, 1]
    assert index.codes(["b", LOCAL[150], LOCAL[90], "a"]) == [2, 3, 1, 0]
    assert index.codes([INSTANTS[150], "c"]) == [3, 4]
    assert repr(index.keys()) == repr(["a", INSTANTS[90], "b", LOCAL[150], "c"])


@pytest.mark.parametrize("names", [(1, "1"), (-1, -2), (None, "1852796517"), (b"", 0)], ids=repr)
def test_dicts_are_equal_in_any_order_of_their_keys(run, names):
    a, b = names
    records = [{a: "a", b: ["b"]}, {b: ["b"], a: "a"}, {a: ["b"], b: "a"}]
    assert len(run(wb.from_records(records).distinct())) == 2
    assert run(wb.from_records(records).aggregate(agg.count_distinct())) == [2]


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Sao_Paulo", "2018-02-17"),  # the hour before midnight repeats
        ("America/Sao_Paulo", "2018-11-03"),  # the hour after midnight is skipped
        ("America/Havana", "2024-11-02"),  # the hour after midnight repeats
        ("Australia/Lord_Howe", "2024-04-06"),  # half an hour repeats
        ("Pacific/Apia", "2011-12-29"),  # a whole day is skipped
    ],
)
def test_every_kind_of_clock_change(zone, day):
    clocks = [datetime.fromisoformat(day) + timedelta(minutes=10 * n) for n in range(432)]
    for clock in clocks:
        for fold in (0, 1):
            moment = clock.replace(tzinfo=ZoneInfo(zone), fold=fold)
            assert canonical(moment) in {moment.astimezone(UTC)}
