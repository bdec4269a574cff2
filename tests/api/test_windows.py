"""Window functions agree with DuckDB, pandas and one machine, wherever the partitions are cut."""

import enum
import operator
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import workbench as wb
from workbench import agg
from workbench.core.errors import RecordError, UsageError
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.engine.tasks import window
from workbench.plan import nodes
from workbench.plan.pruning import needed_fields


def computed(pipe):
    return evaluate(pipe.node, options=Options(inline=True))[0][0].rows()


def events(count, keys=4):
    draw = random.Random(count)

    def some(value):
        return None if draw.random() < 0.1 else value

    return [
        {
            "id": index,
            "k": some(f"k{draw.randrange(keys)}"),
            "t": some(draw.randrange(count // 3)),
            "at": datetime(2024, 1, 1) + timedelta(hours=draw.randrange(count)),
            "n": some(draw.randrange(-9, 99)),
            "x": some(draw.uniform(-1, 1) * 10 ** draw.randrange(4)),
            "eur": some(Decimal(draw.randrange(9999)).scaleb(-2)),
        }
        for index in range(count)
    ]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(window, "_CHUNK", 1)


IN_SQL = {
    "row_number() over w": agg.row_number(),
    "rank() over peers": agg.rank(),
    "dense_rank() over peers": agg.dense_rank(),
    "lag(n) over w": agg.lag("n"),
    "lag(k, 30) over w": agg.lag("k", 30),
    "lead(x) over w": agg.lead("x"),
    "lead(eur, 30) over w": agg.lead("eur", n=30),
    "count(*) over w": agg.cumulative(agg.count()),
    "count(n) filter (n > 50) over w": agg.cumulative(agg.count(where="n > 50")),
    "coalesce(sum(n) over w, 0)": agg.cumulative(agg.sum("n")),
    "coalesce(sum(eur) over w, 0)": agg.cumulative(agg.sum("eur")),
    "coalesce(sum(x) over w, 0)": agg.cumulative(agg.sum("x")),
    "avg(x) over w": agg.cumulative(agg.mean("x")),
    "max(x) over w": agg.cumulative(agg.max("x")),
    "last(n ignore nulls) over w": agg.cumulative(agg.last("n")),
    "count(distinct n) over w": agg.cumulative(agg.count_distinct("n")),
    "avg(n) over (w rows 6 preceding)": agg.rolling(agg.mean("n"), size=7),
    "min(n) over (w rows 49 preceding)": agg.rolling(agg.min("n"), size=50),
    "median(n) over (w rows 4 preceding)": agg.rolling(agg.median("n"), size=5),
    "stddev(x) over (w rows 299 preceding)": agg.rolling(agg.std("x"), size=300),
    "count(*) over (w rows between unbounded preceding and unbounded following)": agg.count(),
}


@pytest.mark.parametrize(("count", "partitions"), [(90, 1), (90, 13), (7000, 3)])
@pytest.mark.parametrize("grouped", [True, False])
def test_windows_agree_with_duckdb(count, partitions, grouped):
    records = events(count)
    named = {f"w{index}": scan for index, scan in enumerate(IN_SQL.values())}
    source = wb.from_records(records, partitions=partitions)
    if grouped:
        pipe = source.group_by("k").sorted_by("t", descending=True).assign(**named)
    else:
        pipe = source.sort_by("t", descending=True).assign(**named)
    order = "partition by k " * grouped + "order by t desc nulls last"
    query = f"select {', '.join(IN_SQL)} from t window w as ({order}, id), peers as ({order})"
    expected = duckdb.from_arrow(pa.Table.from_pylist(records)).query("t", query + " order by id")
    columns = list(zip(*expected.fetchall(), strict=True))
    for found in [computed(pipe), *([wb.single_machine(pipe)] if count < 100 else [])]:
        found.sort(key=operator.itemgetter("id"))
        for name, sql, column in zip(named, IN_SQL, columns, strict=True):
            own = tuple(record[name] for record in found)
            assert own == column or own == pytest.approx(column), sql


@pytest.mark.parametrize(("count", "partitions"), [(90, 13), (7000, 3)])
def test_a_span_agrees_with_pandas(count, partitions):
    records = [record for record in events(count) if record["k"]]
    week = agg.rolling(agg.mean("x"), size="7d")
    source = wb.from_records(records, partitions=partitions)
    pipe = source.group_by("k").sorted_by("at").assign(week=week).map("week")
    frame = pd.DataFrame(records).sort_values(["k", "at"], kind="stable")
    expected = frame.groupby("k").rolling("7D", on="at")["x"].mean()
    expected = [None if mean != mean else mean for mean in expected]
    assert computed(pipe) == pytest.approx(expected)
    assert wb.single_machine(pipe) == pytest.approx(expected)


def both(pipe):
    found = computed(pipe)
    assert found == wb.single_machine(pipe)
    return found


@pytest.mark.parametrize("copies", [1, 1200])
def test_a_span_is_real_time_across_a_clock_change(copies):
    start, oslo = datetime(2024, 10, 26, 23, tzinfo=UTC), ZoneInfo("Europe/Oslo")
    times = [(start + timedelta(minutes=30 * step)).astimezone(oslo) for step in range(7)]
    records = [{"k": k, "t": t} for k in range(copies) for t in [*times[::-1], None]]
    ordered = wb.from_records(records, partitions=3).group_by("k").sorted_by("t")
    pipe = ordered.assign(n=agg.rolling(agg.count(), size="1h"), r=agg.rank()).map("n, r")
    assert both(pipe) == [(1, 1), *((2, rank) for rank in range(2, 8)), (None, 8)] * copies


def test_a_span_of_dates_may_run_backwards():
    days = wb.from_records([{"d": date(2024, 1, day)} for day in (1, 2, 8, 9)], partitions=2)
    pipe = days.sort_by("d", descending=True).assign(n=agg.rolling(agg.count(), "1w"))
    assert both(pipe.map("n")) == [1, 2, 2, 2]


def test_a_large_float_leaves_no_trace_once_it_is_out_of_the_window():
    source = wb.from_records([{"i": i, "x": 0.1 if i else 1e20} for i in range(3000)])
    pipe = source.sort_by("i").assign(s=agg.rolling(agg.sum("x"), size=2)).map("s")
    assert both(pipe)[2:] == [0.2] * 2998


@pytest.mark.parametrize("size", [3, 400])
def test_an_aggregator_that_changes_its_state_in_place(size):
    def extend(state, more):
        state += more
        return state

    listing = agg.monoid(list, extend, of="[i]")
    source = wb.from_records([{"i": i} for i in range(600)], partitions=3).sort_by("i")
    found = both(source.assign(all=agg.cumulative(listing), last=agg.rolling(listing, size)))
    for i, record in enumerate(found):
        assert record["all"] == list(range(i + 1))
        assert record["last"] == record["all"][-size:]


class Colour(enum.Enum):
    RED, BLUE = 1, 2


def test_keys_need_no_order_of_their_own():
    keys = [1, "1", 1.0, None, float("nan"), (1, None), (1, "a"), Colour.RED, Colour.BLUE]
    keys += [frozenset({1}), frozenset({2}), date(2024, 1, 1), datetime(2024, 1, 1)]
    source = wb.from_records([{"k": k, "i": i} for i, k in enumerate(keys * 2)], partitions=5)
    pipe = source.group_by("k").sorted_by("i").assign(n=agg.row_number()).sort_by("i")
    assert both(pipe.map("n")) == [1, 1, 2, *[1] * 10, 3, 2, 4, *[2] * 10]


def test_none_and_nan_are_two_keys_in_a_column_too():
    table = pa.table({"k": [None, float("nan")] * 1500, "i": range(3000)})
    groups = wb.from_records(table, partitions=1).group_by("k")
    numbered = groups.sorted_by("i").assign(n=agg.row_number())
    assert max(both(numbered.map("n"))) == max(both(groups.count().map("value")))


def test_one_key_is_scanned_by_every_partition():
    source = wb.from_records([{"k": 0, "i": i} for i in range(4000)], partitions=4)
    chunks = source.group_by("k").sorted_by("i").assign(n=agg.row_number()).map("n").chunks()
    assert [n for chunk in chunks for n in chunk] == list(range(1, 4001))
    assert max(map(len, chunks)) < 1200


def test_later_fields_see_earlier_ones_with_one_sort():
    source = wb.from_records([{"k": "a", "t": t} for t in (50, 1, 2, 51)], partitions=2)
    pipe = (
        source.group_by("k")
        .sorted_by("t")
        .assign(was=agg.lag("t"), gap="t - was", visit=agg.cumulative(agg.count(where="gap > 9")))
    )
    assert both(pipe.map("gap, visit")) == [(None, 0), (1, 0), (48, 1), (1, 1)]
    assert pipe.schema == {"k": str, "t": int, "was": int, "gap": int, "visit": int}
    assert str(pipe.explain()).count("shuffle by range") == 1


def test_groups_of_values_and_of_pairs():
    source = wb.from_records([{"k": "a", "x": 2, "t": 2}, {"k": "a", "x": 5, "t": 1}])
    values = source.group_by("k", value="x").sorted_by("t")
    assert both(values.assign(s=agg.cumulative(agg.sum())).map("x, s")) == [(5, 5), (2, 7)]
    pairs = source.map("k, {'x': x}").group_by_key().sorted_by("x").assign(n=agg.row_number())
    assert both(pairs) == [("a", {"x": 2, "n": 1}), ("a", {"x": 5, "n": 2})]


def test_only_the_fields_in_use_are_read(tmp_path):
    (tmp_path / "a.csv").write_text("k,t,x,unused\na,1,2,3\n")
    pipe = wb.read_csv(tmp_path / "a.csv").group_by("k").sorted_by("t").assign(was=agg.lag("x"))
    plan = nodes.upstream(end := pipe.select("was").node)
    assert needed_fields(plan, {end: None})[plan[0]] == {"k", "t", "x"}


ROWS = wb.from_records([{"k": "a", "t": 1, "s": "x"}, {"k": "a", "t": 2, "s": "y"}])
NUMBERED = ROWS.group_by("k").sorted_by("t").assign(n=agg.row_number())


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ROWS.assign(n=agg.rank()), "needs the records in order"),
        (lambda: ROWS.group_by("k").assign(n=agg.lag("t")), "needs the records in order"),
        (lambda: NUMBERED.assign(m=agg.row_number()), "needs the records in order"),
        (lambda: ROWS.sort_by("t").assign(t="0", r=agg.rank()), "may have changed"),
        (lambda: ROWS.group_by("k").sorted_by("t").assign(k=agg.lag("k"), r=agg.rank()), "last"),
        (lambda: ROWS.aggregate(n=agg.rank()), "belongs in assign"),
        (lambda: agg.cumulative("t"), "Expected an aggregator"),
        (lambda: agg.rolling(agg.count(), size=0), "1 or more"),
        (lambda: agg.rolling(agg.count(), size="week-ish"), "not a span"),
        (lambda: agg.rolling(agg.count(), size="2mo"), "60d"),
        (lambda: agg.lag("t", -1), "0 or more"),
        (lambda: wb.Running(NUMBERED.aggregate(agg.max("n"))), "old facts"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(UsageError, match=words):
        build()


@pytest.mark.parametrize("run", [computed, wb.single_machine])
@pytest.mark.parametrize(
    ("scan", "words"),
    [(agg.cumulative(agg.sum("s")), "not a number"), (agg.rolling(agg.count(), "1d"), "a span")],
)
def test_a_failure_names_its_record(run, scan, words):
    with pytest.raises(RecordError, match=words) as raised:
        run(ROWS.sort_by("t", partitions=2).assign(w=scan))
    assert raised.value.record == {"k": "a", "t": 1, "s": "x"}


def test_compare_finds_an_unlawful_aggregator_in_a_window():
    source = wb.from_records([{"x": x} for x in (1, 4, 7, 50)], partitions=2).sort_by("x")
    found = source.assign(w=agg.cumulative(agg.monoid(int, "a - b", of="x"))).compare()
    assert found.cause == "not associative"


def test_the_tools_follow_a_window():
    assert NUMBERED.compare().ok
    assert NUMBERED.check().ok
    assert "'n': 2" in repr(NUMBERED.trace())
    assert ".assign(n=agg.row_number())" in NUMBERED.to_code()


def test_a_key_with_effects_is_computed_once_for_each_record():
    def drawn(_):
        wb.increment("keys")
        return random.randrange(3)

    rows = [{"t": t} for t in range(60)]
    pipe = wb.from_records(rows).group_by(drawn)
    for named in (
        {"n": agg.count()},
        {"n": agg.rank(), "before": agg.lag("t"), "all": agg.count()},
    ):
        run = (pipe if len(named) == 1 else pipe.sorted_by("t")).assign(**named).run()
        records = run.collect()
        assert run.counters == {"keys": 60}
        assert {tuple(one) for one in records} == {("t", *named)}
    assert 1 <= sum(one["n"] == 1 for one in records) <= 3
    run = (
        wb.from_records(enumerate(rows)).group_by_key().sorted_by(drawn).assign(n=agg.rank()).run()
    )
    assert run.counters == {"keys": 60}
    assert sorted(run.collect()) == [(t, {"t": t, "n": 1}) for t in range(60)]


def test_an_error_in_sorted_values_shows_them_as_they_were_given():
    rows = [{"k": 1, "v": "a", "t": 1}, {"k": 1, "v": 3, "t": 2}]
    with pytest.raises(wb.WorkbenchError, match=r"\(1, \['a', 3\]\)"):
        wb.from_records(rows).group_by("k").sorted_by("t").aggregate(m=agg.max("v")).collect()


def test_distinct_values_so_far_count_nan_once_across_partitions():
    records = [{"n": n, "pair": (n % 700, float("nan"))} for n in range(3000)]
    ordered = wb.from_records(records, partitions=3).sort_by("n")
    counts = ordered.assign(seen=agg.cumulative(agg.count_distinct("pair"))).map("seen")
    assert counts.collect() == [min(n + 1, 700) for n in range(3000)]
