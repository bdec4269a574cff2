"""Pivots, named keys, `describe`, the cleaning steps, log patterns, `to_arrow` and `plot`."""

import random
from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pytest

import workbench as wb
from workbench import agg
from workbench.core.errors import KindError, RecordError, UnknownFieldError, UsageError
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options


def both(pipe):
    found = evaluate(pipe.node, options=Options(inline=True))[0][0].rows()
    assert repr(found) == repr(wb.single_machine(pipe))
    return found


def sales(count):
    draw = random.Random(count)
    return [
        {"shop": draw.randrange(count // 6), "week": draw.randrange(12), "eur": draw.random()}
        for _ in range(count)
    ]


@pytest.mark.parametrize("count", [60, 9000])
@pytest.mark.parametrize("fill", [None, 0])
def test_pivot_agrees_with_pandas(count, fill):
    records = sales(count)
    wide = wb.from_records(records, partitions=2).group_by("shop")
    found = pd.DataFrame(both(wide.pivot("week", agg.sum("eur"), fill=fill).sort_by("shop")))
    expected = pd.DataFrame(records).pivot_table("eur", "shop", "week", "sum", fill_value=fill)
    expected = expected.rename(columns=str).rename_axis(columns=None).reset_index()
    pd.testing.assert_frame_equal(found, expected)


def test_pivot_names_missing_and_mixed_values_and_takes_sorted_values():
    records = [{"k": 1, "c": c, "x": x} for x, c in enumerate([None, "b", 2, 2.0, "b"])]
    groups = wb.from_records(records, partitions=3).group_by("k", value="x")
    wide = groups.sorted_by("x", descending=True).pivot("c", agg.first())
    assert both(wide) == [{"k": 1, "2": 3, "b": 4, "None": 0}]


def test_pivot_makes_one_field_of_all_nans():
    source = wb.from_records([{"k": k, "c": float("nan")} for k in range(9)], partitions=3)
    assert both(source.group_by("k").pivot("c", agg.count()).map("_['nan']")) == [1] * 9


@pytest.mark.parametrize(
    ("values", "words"),
    [(range(20_000), "over 10,000 different"), ([1, "1"], "both be the field"), ("k", "the key")],
)
def test_pivot_refuses_too_many_fields_and_clashes(values, words):
    wide = wb.from_records([{"k": 0, "c": c} for c in values]).group_by("k").pivot("c", agg.count())
    with pytest.raises(wb.WorkbenchError, match=words):
        wide.collect()


def test_named_keys():
    source = wb.from_records([{"a": 1, "t": datetime(2024, 1, 1, 9)}] * 2)
    hourly = source.group_by("a", hour="t.hour").aggregate(n=agg.count())
    assert both(hourly) == [{"a": 1, "hour": 9, "n": 2}]
    assert hourly.schema == {"a": int, "hour": int, "n": int}
    assert both(source.group_by(hour="t.hour").count()) == [(9, 2)]
    with pytest.raises(UsageError, match="two keys are named 'a'"):
        source.group_by("a", a="t")


def test_a_mistyped_option_is_not_taken_for_a_key():
    with pytest.raises(UsageError, match="Did you mean partitions"):
        wb.from_records([1]).group_by("_", partition=2)


def test_an_expression_may_follow_a_groups_aggregate():
    groups = wb.from_records([{"k": 0, "x": 1}, {"k": 0, "x": 3}]).group_by("k")
    assert both(groups.assign(m=agg.mean("x"), d="x - m").map("d").sort_by()) == [-1, 1]


def test_describe_agrees_with_pandas():
    records = sales(9000)
    records[5]["eur"] = None
    frame = pd.DataFrame(records)
    for row in both(wb.from_records(records, partitions=2).describe()):
        column = frame[row["field"]]
        expected = [column.count(), column.isna().sum(), column.nunique()]
        expected += [column.min(), column.max(), column.mean()]
        assert list(row.values())[2:] == pytest.approx(expected)


def test_describe_copes_with_mixed_nested_and_absent_fields():
    records = [{"a": 1, "b": [1], "d": None}, {"a": "x", "b": [1], "c": date(2024, 1, 2)}]
    found = both(wb.from_records(records, partitions=2).describe())
    assert [tuple(row.values()) for row in found] == [
        ("a", "int | str", 2, 0, 2, None, None, None),
        ("b", "list", 2, 0, 1, None, None, None),
        ("d", None, 0, 2, 0, None, None, None),
        ("c", "date", 1, 1, 1, date(2024, 1, 2), date(2024, 1, 2), None),
    ]


def test_describe_marks_an_estimate():
    summary = wb.from_records(range(80_000), partitions=3).describe()
    estimate = summary.item()["distinct"]
    assert repr(estimate).startswith("~")
    assert estimate == pytest.approx(80_000, rel=0.02)
    assert summary.to_arrow()["distinct"].to_pylist() == [estimate]


@pytest.mark.parametrize("copies", [1, 1500])
def test_cleaning(copies):
    table = pa.Table.from_pylist(
        [
            {"at": {"x": 1, "y": None}, "name": "Ann B Cee", "n": float("nan")},
            {"at": {"x": 2, "y": "b"}, "name": None, "n": 1.5},
        ]
        * copies
    )
    pipe = (
        wb.from_records(table)
        .split("name", " ", into=["first", "rest"])
        .unnest("at")
        .fill_missing(n=0.0, y="none", first="?")
        .assign(one=1, gap=None)
        .drop("name")
    )
    assert [tuple(row.items()) for row in both(pipe)] == [
        tuple(zip(["x", "y", "n", "first", "rest", "one", "gap"], values, strict=True))
        for values in [(1, "none", 0.0, "Ann", "B Cee", 1, None), (2, "b", 1.5, "?", None, 1, None)]
    ] * copies


def test_no_two_records_share_a_constant_list():
    first, second = wb.from_records([{"a": None}] * 2).fill_missing(a=[]).assign(b=[1]).collect()
    assert first == second == {"a": [], "b": [1]}
    assert first["a"] is not second["a"]
    assert first["b"] is not second["b"]


def test_unnest_loses_no_field_to_a_clash():
    source = wb.from_records([{"id": 1, "user": {"id": 2}}, {"id": 3, "user": None}])
    with pytest.raises(RecordError, match="prefix='user_'"):
        source.unnest("user").collect()
    assert both(source.unnest("user", prefix="user_")) == [{"id": 1, "user_id": 2}, {"id": 3}]


def test_split_gives_text_or_a_list():
    source = wb.from_records([{"s": "1-2"}])
    assert both(source.split("s", "-")) == [{"s": ["1", "2"]}]
    with pytest.raises(KindError):
        source.split("s", "-", into=["a", "b"]).filter("a == 1")


def test_distinct_by_several_keys():
    source = wb.from_records([{"a": 1, "b": b, "c": c} for c, b in enumerate([1, 1, 2])])
    for pipe in (source.distinct("a", "b"), source.distinct(key=["a", "b"])):
        assert both(pipe.map("c").sort_by()) == [0, 2]


@pytest.mark.parametrize("copies", [1, 300])
def test_parse_takes_formats_and_names_of_types(copies):
    types = {"d": "%d/%m/%Y", "t": "%Y%m%d%H", "i": date, "n": "int"}
    lines = wb.from_records(["02/03/2024 2024030209 2024-03-02 -"] * copies)
    pipe = lines.parse(r"(?P<d>\S+) (?P<t>\S+) (?P<i>\S+) (?P<n>\S+)", types=types)
    day = date(2024, 3, 2)
    assert both(pipe) == [{"d": day, "t": datetime(2024, 3, 2, 9), "i": day, "n": None}] * copies
    assert pipe.schema == {"d": date, "t": datetime, "i": date, "n": int}


NOON, LOGGED = datetime(2024, 3, 1, 12, tzinfo=UTC), datetime(2024, 3, 1, 9, 15, 2, 123_000)
LINES = {
    "ACCESS_LOG": {
        r'::1 - al b [01/Mar/2024:13:00:00 +0100] "GET /a?q=\"x\" HTTP/2.0" 200 5 "-" "c \"d\""': (
            *("::1", "al b", NOON, "GET", r"/a?q=\"x\"", 200, 5, None, r"c \"d\""),
        ),
        r'1.2.3.4 - - [01/Mar/2024:12:00:00 +0000] "\x16\x03" 400 -': (
            *("1.2.3.4", None, NOON, None, None, 400, None, None, None),
        ),
    },
    "SYSLOG": {
        "Mar  1 09:15:02 7 sshd[42]: ok: yes": ("Mar  1 09:15:02", "7", "sshd", 42, "ok: yes"),
        "2024-03-01T09:15:02Z h -- MARK --": (
            "2024-03-01T09:15:02Z",
            "h",
            None,
            None,
            "-- MARK --",
        ),
    },
    "LOG4J": {
        "2024-03-01 09:15:02,123 INFO [IPC 1] a.B: up: 1": (
            LOGGED,
            "IPC 1",
            "INFO",
            "a.B",
            "up: 1",
        ),
        "2024-03-01 09:15:02.123 [main] WARN  a.B - low": (LOGGED, "main", "WARN", "a.B", "low"),
        "2024-03-01 09:15:02,123 ERROR it broke": (LOGGED, None, "ERROR", None, "it broke"),
    },
}


@pytest.mark.parametrize("name", LINES)
def test_log_patterns(name):
    pipe = wb.from_records(list(LINES[name])).parse(getattr(wb.patterns, name))
    assert [tuple(record.values()) for record in both(pipe)] == list(LINES[name].values())
    assert object not in pipe.schema.values()
    assert f"parse(wb.patterns.{name})" in repr(pipe)
    assert f"parse(wb.patterns.{name})" in pipe.to_code()


def test_to_arrow():
    records = [{"a": 1, "b": None}, {"a": 2, "b": date(2024, 1, 1)}]
    source = wb.from_records(records, partitions=2)
    assert source.to_arrow().to_pylist() == records
    assert source.limit(0).to_arrow().column_names == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "title"),
    [
        ({}, "Bar chart of n by name"),
        ({"x": "day"}, "Line of n by day"),
        ({"x": "day", "kind": "bar"}, "Bar chart of n by day"),
        ({"x": "n"}, "Histogram of n: 2 values"),
    ],
)
def test_plot_chooses_a_chart(options, title):
    records = [{"name": f"${n}$", "day": date(2024, 1, n), "n": n} for n in (1, 2)]
    figure = wb.from_records(records).plot(**options)
    assert title in repr(figure)


ROW = wb.from_records([{"a": "x"}])


@pytest.mark.parametrize(
    "build",
    [
        ROW.fill_missing,
        ROW.union,
        lambda: ROW.fill_missing(b=1),
        lambda: ROW.fill_missing(a=agg.mean("a")),
        lambda: ROW.split("a", ""),
        lambda: ROW.split("a", ",", into=["b", "b"]),
        lambda: ROW.unnest("a", prefix=1),
        lambda: ROW.assign(b=ROW),
        lambda: ROW.parse("(?P<a>.)", types=["a"]),
        lambda: ROW.parse("(?P<a>.)", types={"a": "whole"}),
        lambda: ROW.group_by("a").pivot("a", "sum"),
        lambda: ROW.join_asof(ROW, ["a"]),
        lambda: ROW.cross([1]),
        lambda: ROW.plot(kind="pie"),
        lambda: ROW.plot("b"),
    ],
)
def test_a_wrong_option_gives_our_error(build):
    with pytest.raises((UsageError, UnknownFieldError)):
        build()
