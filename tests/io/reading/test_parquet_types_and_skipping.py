import operator
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.core.errors import ReadError
from workbench.engine.driver import job
from workbench.engine.options import Options
from workbench.io.parquet import reader
from workbench.plan.source import Condition


def kinds(pipe):
    return {name: field.kind for name, field in pipe.node.source.schema().items()}


def test_the_schema_is_that_of_the_values(save):
    record = {"i": 1, "f": 0.5, "s": "a", "d": Decimal("1.5"), "on": date.min, "l": [1], "b": True}
    save("", "t/k=2024-01-01/empty.parquet")
    pq.write_table(pa.Table.from_pylist([record]), "t/k=2024-01-01/a.parquet")
    assert kinds(wb.read("t")) == {"k": date} | {n: type(value) for n, value in record.items()}
    pq.write_table(pa.table({"i": ["text"]}), "t/k=2024-01-01/b.parquet")
    assert kinds(wb.read("t"))["i"] is object


def test_a_field_is_complete_only_where_every_file_shows_it(save):
    def complete():
        return {name for name, one in wb.read("t").node.source.schema().items() if one.complete}

    first = {"n": [1, 2], "gap": [1, None], "f": [0.5, 1.5], "own": ["a", "b"]}
    save("", "t/k=1/_")
    pq.write_table(pa.table(first), "t/k=1/a.parquet", row_group_size=1)
    assert complete() == {"n", "own", "k"}
    pq.write_table(pa.table({"n": [3]}), "t/b.parquet")
    assert complete() == {"n"}
    pq.write_table(pa.table({"n": [None, 3]}), "t/b.parquet", write_statistics=False)
    assert complete() == set()


@pytest.mark.parametrize("name", ["flights", "fleet"])
def test_the_data_sets_know_their_types(name):
    pipe = getattr(wb.datasets, name)()
    assert kinds(pipe) == {field: type(value) for field, value in pipe.take(1)[0].items()}


def test_decimals_and_repeated_texts_stay_in_arrow(save):
    columns = {"price": [Decimal("-1.50"), None] * 500, "flag": ["a", "b"] * 500}
    pq.write_table(pa.table(columns), "t.parquet")
    ((batch, _),) = wb.read("t.parquet").node.source.read_whole(None)
    assert pa.types.is_decimal64(batch.columns["price"].array.type)
    assert pa.types.is_dictionary(batch.columns["flag"].array.type)
    assert {name: column.rows() for name, column in batch.columns.items()} == columns


def test_a_dot_in_a_name_is_no_path(save, scan):
    record = {"a": {"b": 1, "c": 2}, "a.b": "flat"}
    pq.write_table(pa.Table.from_pylist([record]), "t.parquet")
    assert scan(wb.read("t.parquet")).records == [record]
    assert scan(wb.read("t.parquet"), 1, ["a.b"]).records == [{"a.b": "flat"}]


def test_sparks_times_keep_their_year_and_their_nanoseconds(save, scan):
    times = [datetime(9999, 12, 31), None, datetime(1, 1, 1), datetime(1969, 1, 2, 3, 4, 5, 6)]
    fine = [pd.Timestamp("1969-01-02 03:04:05.000000007"), None, None, pd.Timestamp("2024-01-01")]
    columns = {"t": times, "in": [[t] for t in times], "fine": pa.array(fine, pa.timestamp("ns"))}
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table(columns), "t.parquet", **options)
    found = scan(wb.read("t.parquet")).records
    assert found == [{"t": t, "in": [t], "fine": f} for t, f in zip(times, fine, strict=True)]


@pytest.mark.parametrize(
    "array",
    [
        pa.array([2**58], pa.timestamp("us")),
        pa.array([-(2**50)], pa.timestamp("ms")),
        pa.array([3_000_000], pa.date32()),
        pa.array([2**62], pa.duration("s")),
        pa.array([[2**58]], pa.list_(pa.timestamp("us"))),
        pa.array([[("a", 3_000_000)]], pa.map_(pa.string(), pa.date32())),
        pa.array([datetime(9999, 12, 31, 23, tzinfo=UTC)], pa.timestamp("us", "Asia/Tokyo")),
    ],
)
def test_a_time_that_python_cannot_hold_names_its_file(array, save, scan):
    pq.write_table(pa.table({"n": [1], "t": array}), "t.parquet")
    with pytest.raises(ReadError, match=r"t\.parquet has a date or time in 't'"):
        scan(wb.read("t.parquet"))
    assert scan(wb.read("t.parquet"), 1, ["n"]).records == [{"n": 1}]


def test_an_unknown_zone_names_its_file(save, scan):
    pq.write_table(pa.table({"t": pa.array([1], pa.timestamp("us", "Mars/Base"))}), "t.parquet")
    with pytest.raises(ReadError, match=r"t\.parquet has an unknown time zone.*Mars/Base"):
        scan(wb.read("t.parquet"))


MONTHS = pd.period_range("2024-01", periods=3, freq="M")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2020, 2005, -5, name="year"),
        pd.Index([2020, 2021, 2025], name="year"),
        pd.date_range("2024-01-01", periods=3),
        pd.Index(["x", "y", "z"]),
        MONTHS.rename("month"),
        pd.interval_range(0, 3, name="span"),
        pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]], names=["k", None]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_an_index_and_periods_are_as_pandas_reads_them(index, save, scan):
    frame = pd.DataFrame({"n": [1, 2, 3], "when": MONTHS}, index=index)
    frame.to_parquet("t.parquet", row_group_size=2)
    assert scan(wb.read("t.parquet"), 2).records == frame.reset_index().to_dict("records")


def test_periods_on_a_worker_that_has_not_imported_pandas(save):
    pd.DataFrame({"when": MONTHS}).to_parquet("t.parquet")
    assert wb.read("t.parquet").map("when").collect() == list(MONTHS)


def test_row_numbers_and_copies_of_a_column_are_no_field(save, scan):
    frame = pd.DataFrame({"k": ["a", "b", "c", "d"]})
    frame.iloc[[0, 1, 3]].to_parquet("a.parquet")
    frame.set_index("k", drop=False).to_parquet("b.parquet")
    assert wb.read("*.parquet").node.source.fields() == ("k",)


def narrowed(path, *conditions):
    source = wb.read(path).node.source.where([Condition(*one) for one in conditions])
    chunks = (chunk for split in source.splits(3, None) for chunk in split.read(None, None))
    return [row for batch, _ in chunks for row in batch.rows()]


START = datetime(2024, 11, 3, 4, tzinfo=UTC)
NEW_YORK = ZoneInfo("America/New_York")
COLUMNS = {
    "int": (lambda n: n - 20, pa.int8()),
    "unsigned": (lambda n: 2**63 - 20 + n, pa.uint64()),
    "float": (lambda n: n / 4 - 5, pa.float32()),
    "decimal": (lambda n: Decimal(n - 20) / 4, pa.decimal128(9, 2)),
    "text": (lambda n: chr(100 + n * 20) * 3, pa.string()),
    "date": (lambda n: date(1969, 12, 10) + timedelta(n), pa.date32()),
    "time": (lambda n: datetime(1969, 12, 31) + timedelta(hours=n), pa.timestamp("ns")),
    "zoned": (lambda n: START + timedelta(minutes=5 * n), pa.timestamp("ms", "America/New_York")),
}
TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@pytest.mark.parametrize("name", COLUMNS)
def test_skipping_row_groups_loses_no_match(name, save):
    (make, kind), chance = COLUMNS[name], random.Random(name)
    gap = float("nan") if name == "float" else None
    values = [chance.choice([gap, None]) if chance.random() < 0.3 else make(n) for n in range(40)]
    table = pa.table({"tags": [{"a": 1, "b": [2]}] * 40, "n": range(40)})
    pq.write_table(table.append_column("v", pa.array(values, kind)), "t.parquet", row_group_size=2)
    for test, holds in (TESTS | {"in": operator.eq}).items():
        for limit in map(make, (10, 19, 28)):
            asked = limit.astimezone(NEW_YORK) if name == "zoned" else limit
            kept = narrowed("t.parquet", ("v", test, (asked,) if test == "in" else asked))
            matches = {n for n, v in enumerate(values) if v is not None and holds(v, limit)}
            assert matches <= {row["n"] for row in kept}
            assert len(kept) < 40


def test_what_proves_nothing_skips_nothing(save):
    columns = {"n": [1, 2], "d": [Decimal("0.1")] * 2, "long": ["x" * 5000] * 2, "l": [[1], [2]]}
    pq.write_table(pa.table(columns), "t.parquet")
    for condition in [
        ("n", "in", ("1",)),
        ("d", ">=", 0.1),
        ("long", ">", "x" * 4999),
        ("l", "<", 0),
        ("misspelt", "<", 0),
    ]:
        source = wb.read("t.parquet").node.source
        assert source.where([Condition(*condition)]) is source


def test_a_greatest_text_that_was_cut_short_is_still_a_bound(save):
    import polars as pl

    text = "é" * 300
    pl.DataFrame({"s": [text]}).write_parquet("t.parquet")
    assert narrowed("t.parquet", ("s", "in", (text,))) == [{"s": text}]


def test_folders_that_cannot_match_are_skipped(save):
    table = pa.table({"n": [1, 2, 3], "day": [date(2024, 1, 1), date(2024, 1, 2), None]})
    pq.write_to_dataset(table, "t", ["day"])
    assert [row["n"] for row in narrowed("t", ("day", ">", date(2024, 1, 1)))] == [2]
    assert narrowed("t", ("day", ">", date(2024, 1, 1)), ("n", "in", (1, 3))) == []


@pytest.mark.parametrize("as_integers", [False, True])
@pytest.mark.parametrize("also", ["int64", "INT96", "list"])
def test_decimals_of_each_width_and_storage_keep_their_values(save, as_integers, also):
    columns = {
        f"d{digits}": pa.array(
            [Decimal(f"-{'9' * (digits - 2)}.99"), None, Decimal("0.10")], pa.decimal128(digits, 2)
        )
        for digits in (3, 9, 10, 18, 19, 38)
    }
    columns["text"] = pa.array(["a", None, "longer than a view holds"], pa.string_view())
    value = {"int64": 1, "INT96": datetime(9999, 12, 31), "list": [Decimal("1.5")]}[also]
    table = pa.table(columns | {"also": [value] * 3})
    pq.write_table(
        table,
        "t.parquet",
        store_decimal_as_integer=as_integers,
        use_deprecated_int96_timestamps=also == "INT96",
    )
    assert repr(wb.read("t.parquet").collect()) == repr(table.to_pylist())


def test_batches_are_large_only_for_steps_on_columns_that_read_everything(save, monkeypatch):
    pq.write_table(pa.table({"n": range(300_000), "other": range(300_000)}), "t.parquet")
    pipe, sizes, batch_of = wb.read_parquet("t.parquet", partitions=1), [], reader.batch_of
    monkeypatch.setattr(reader, "batch_of", lambda *a: sizes.append(len(a[0])) or batch_of(*a))

    def largest(chain):
        sizes.clear()
        job.evaluate(chain.node, options=Options(inline=True))
        return max(sizes)

    assert largest(pipe.aggregate(wb.agg.sum("n + 1"))) == 300_000
    assert largest(pipe.aggregate(wb.agg.sum(lambda r: r["n"] + random.random()))) < 150_000
    assert largest(pipe.select("n").limit(5)) < 150_000
    for value, most in (("word " * 200, 40_000), (b"a", 150_000), ([1], 150_000)):
        pq.write_table(pa.table({"v": pa.repeat(value, 300_000), "n": range(300_000)}), "u.parquet")
        assert (
            largest(wb.read_parquet("u.parquet", partitions=1).aggregate(wb.agg.sum("len(v)")))
            < most
        )


def test_a_map_with_a_key_twice_is_refused_by_its_entries(tmp_path):
    maps = pa.array([[("a", 1)], [("b", 2), ("b", 3)]], pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"m": maps}), tmp_path / "maps.parquet")
    with pytest.raises(wb.WorkbenchError, match=r"a key twice.*\('b', 2\), \('b', 3\)"):
        wb.read_parquet(tmp_path / "maps.parquet").collect()
