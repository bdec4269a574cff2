"""Missing acts as NaN does, literals adapt, and zoned times are instants. Functions are Python."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

import workbench as wb
from workbench import agg

YORK = ZoneInfo("America/New_York")
FIRST, SECOND = (datetime(2024, 11, 3, 1, 30, tzinfo=YORK, fold=fold) for fold in (0, 1))
NAN = float("nan")


@pytest.fixture(params=["engine", "columns", "single"])
def value(request):
    """An expression's value for one record."""
    copies = 3000 if request.param == "columns" else 1
    run = wb.single_machine if request.param == "single" else wb.Pipe.collect
    return lambda text, **record: run(wb.from_records([record] * copies, partitions=1).map(text))[
        -1
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(x + 1, -x, x / 60, abs(x), round(x, 2), max(x, 1), math.sqrt(x), int(x))", (None,) * 8),
        ("(x.lower(), x.split('/')[0], len(x), x.year, x[:2], 'a' + x)", (None,) * 6),
        ("(x > 15, x <= 15, x == 15, 0 < x < 9, 'a' in x, x in (1, 2))", (False,) * 6),
        ("(x != 15, not x > 15, x is None, x == None, x not in (1,))", (True,) * 5),
        ("(str(x), f'{x}', words(x), x or 0, bool(x))", ("None", "None", [], 0, False)),
        ("(sorted(x, key=len), [c for c in x], sum(c for c in x), sum([x, 1]))", (None,) * 4),
        ("re.match('a', 'b' if x is None else 'a').group()", None),
        ("(bucket(x, '1h'), to_zone(x, 'UTC'), to_time(x), number(x))", (None,) * 4),
    ],
)
def test_missing(value, text, expected):
    assert value(text, x=None) == expected


def test_nan_is_missing_too(value):
    assert value("(x is None, x is not None, x > 1, int(x), x.lower())", x=NAN) == (
        *(True, False, False, None, None),
    )


def test_functions_keep_pythons_meaning():
    late = lambda delay: delay > 15  # noqa: E731
    flights = wb.from_records([{"delay": 20}] * 3000 + [{"delay": None}], partitions=1)
    assert flights.filter("delay > 15").count() == 3000
    for test in (lambda r: late(r["delay"]), lambda r: r["delay"] > 15, "@late(delay)"):
        with pytest.raises(wb.WorkbenchError, match="TypeError"):
            flights.filter(test).count()


def test_a_function_with_effects_is_called_once_for_a_record():
    def noted(value):
        wb.increment("calls")
        return value

    run = wb.from_records([{"x": None}, {"x": 1}] * 500).map("@noted(x) + 1").run()
    assert (run.counters, run.collect()[:2]) == ({"calls": 1000}, [None, 2])


def test_an_assignment_that_is_not_used_still_raises():
    def checked(record):
        _inverse = 1 / record["x"]
        return record["x"]

    with pytest.raises(wb.WorkbenchError, match="ZeroDivisionError"):
        wb.from_records([{"x": x} for x in range(-3000, 1)], partitions=1).map(checked).collect()


def test_a_run_counts_what_a_filter_left_out_for_missing_values():
    flights = wb.datasets.flights()
    frame = flights.select("dep_delay", "month").to_pandas()
    unknown = frame.dep_delay.isna()
    assert f"{unknown.sum():,}" in repr(flights.filter("dep_delay > 15").select("month").run())
    january = flights.filter("dep_delay > 15 and month == 1").run()
    assert f"{(unknown & (frame.month == 1)).sum():,}" in repr(january)
    mean = flights.aggregate(agg.mean("air_time / 60")).item()
    assert mean == pytest.approx(flights.aggregate(agg.mean("air_time")).item() / 60)


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        ("x == '2024-01-05'", date(2024, 1, 5), True),
        ("'2024-01-01' <= x < '2024-02-01'", date(2024, 1, 5), True),
        ("x in ['2024-01-05', '2024-01-06']", date(2024, 1, 5), True),
        ("(x - '2024-01-01').days", date(2024, 1, 5), 4),
        ("x >= '2024-01-05'", datetime(2024, 1, 5, 9), True),
        ("x < '09:30'", time(9), True),
        ("x == '2024-01-05'", "2024-01-05", True),
        ("x == '2024-11-03 01:30'", FIRST, True),
        ("x == '2024-11-03T06:30Z'", SECOND, True),
        ("0.05 <= x", Decimal("0.05"), True),
        ("0.06 - 0.01 == x", Decimal("0.05"), True),
        ("x in (0.05, 0.07)", Decimal("0.05"), True),
        ("x * 0.07", Decimal("1.55"), Decimal("0.1085")),
        ("x * 0.07", 1.55, 1.55 * 0.07),
    ],
)
def test_literals_adapt(value, text, given, expected):
    assert repr(value(text, x=given)) == repr(expected)


def test_a_variable_adapts_too():
    last = "2024-01-05"  # noqa: F841
    assert wb.from_records([date(2024, 1, 5), date(2024, 1, 6)]).filter("_ <= @last").count() == 1


def test_an_attribute_of_a_variable_is_read_at_each_run():
    settings = SimpleNamespace(least=0)
    numbers = wb.from_records([{"n": n} for n in range(3000)], partitions=1)
    kept = numbers.sort_by("n").filter("n >= @settings.least")
    assert kept.count() == 3000
    settings.least = 2990
    assert kept.count() == len(wb.single_machine(kept)) == 10


def test_the_hour_that_repeats_is_two_hours(value):
    found = value("(a < b, a == b, b - a, max(a, b).fold, a in [b])", a=FIRST, b=SECOND)
    assert found == (True, False, timedelta(hours=1), 1, False)
    assert value("bucket(b, '1h') - bucket(a, '1h')", a=FIRST, b=SECOND) == timedelta(hours=1)
    assert value("bucket(b, 'day')", b=SECOND) == datetime(2024, 11, 3, tzinfo=YORK)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bucket(t, '15min')", datetime(2024, 5, 9, 14, 45)),
        ("bucket(t, '2 hours')", datetime(2024, 5, 9, 14)),
        ("bucket(t, timedelta(days=1))", datetime(2024, 5, 9)),
        ("bucket(t, '1w')", datetime(2024, 5, 6)),
        ("bucket(t.date(), 'month')", date(2024, 5, 1)),
        ("bucket(t.date(), '3mo')", date(2024, 4, 1)),
        ("to_zone(t.replace(tzinfo=datetime.UTC), 'Asia/Tokyo').hour", 23),
        ("to_time('9/5/24', '%d/%m/%y').date() == date(2024, 5, 9) == t.date()", True),
        ("to_time('2024-05-09T14:00Z')", datetime(2024, 5, 9, 14, tzinfo=UTC)),
        ("t.time() > time(14)", True),
    ],
)
def test_time_helpers(value, text, expected):
    assert value(text, t=datetime(2024, 5, 9, 14, 52)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bucket(t, '5m')", "not a span"),
        ("bucket(str(t), '1h')", "to_time"),
        ("to_zone(t, 'UTC')", "has a zone"),
        ("to_zone(t, 'Mars/Base')", "not a time zone"),
        ("to_time('5 May')", "Give its format"),
    ],
)
def test_time_helpers_say_what_is_wrong(text, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.from_records([{"t": datetime(2024, 5, 9)}]).map(text).collect()


def test_fields_named_like_the_time_helpers(value):
    found = value("(date.isoformat(), time.hour)", date=date(2024, 1, 5), time=time(9))
    assert found == ("2024-01-05", 9)


@pytest.mark.parametrize("copies", [1, 3000])
@pytest.mark.parametrize("run", [wb.Pipe.collect, wb.single_machine])
def test_where_on_every_kind_of_aggregator(run, copies):
    records = [{"k": 1, "x": x, "d": d} for x, d in [(4, 2), (9, 0), (6, 1), (None, 1)]] * copies
    totals = wb.from_records(records).group_by("k")
    totals = totals.aggregate(
        n=agg.count(where="d"),
        seen=agg.count("x", where="d > 0"),
        total=agg.sum(lambda r: r["x"] // r["d"], where="d and x"),
        best=agg.max_by("d", by="x", where="d != 0"),
        kinds=agg.approx_distinct("x", where=lambda r: r["d"] == 1),
        own=agg.monoid(int, "max(a, b)", "x", where="d == 2"),
        none=agg.mean("x", where="d > 5"),
    )
    counts = {"n": 3 * copies, "seen": 2 * copies, "total": 8 * copies}
    assert run(totals) == [{"k": 1, **counts, "best": 1, "kinds": 1, "own": 4, "none": None}]
    pairs = wb.from_records([("a", 1), ("a", 5)]).group_by_key()
    assert run(pairs.aggregate(agg.sum(where="value > 2 and key == 'a'"))) == [("a", 5)]


def test_the_schema_follows_the_steps():
    flights = wb.datasets.flights().join(wb.datasets.airlines(), "carrier")
    late = flights.assign(late="dep_delay > 15", hours=lambda f: f["air_time"] / 60, tag=repr)
    totals = late.group_by("name", "late").aggregate(n=agg.count(), hours=agg.max("hours"))
    assert totals.schema == {"name": str, "late": bool, "n": int, "hours": float}
    assert late.map("hours").schema is None
    assert wb.from_records([{"a": 1}, {"a": "x"}]).schema == {"a": object}
