import sqlite3
import threading
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import workbench as wb
from workbench.batch import Values

ROWS = [{"k": "a", "n": 1, "day": date(2024, 1, 2)}, {"k": None, "n": None, "day": None}]


def views(pipe):
    """The records by every route."""
    replayed = pipe.call.replay()
    return [
        pipe.take(10**6),
        pipe.cache().collect(),
        replayed.collect(),
        wb.single_machine(pipe),
    ]


@pytest.mark.parametrize(
    "start",
    [
        wb.from_records,
        lambda r: wb.from_records(tuple(r)),
        lambda r: wb.from_chunks([r[:1], r[1:]]),
    ],
)
@pytest.mark.parametrize("tags", [str, list])
def test_later_edits_of_dicts_are_seen_nowhere(start, tags):
    def made():
        return [{"v": n, "tags": tags("ab")} for n in range(3)]

    rows = made()
    pipe = start(rows)
    rows[2].update(v=99, new=1)
    rows[1]["tags"] += "c"
    assert views(pipe) == [made()] * 4
    assert pipe.map("v").collect() == [0, 1, 2]
    assert "99" not in pipe.to_code()


def test_later_edits_of_objects_arrays_and_frames_are_seen_nowhere():
    @dataclass
    class Box:
        items: list

    box, numbers = Box([1]), np.arange(3)
    frame = pd.DataFrame({"n": [1], "items": [box.items]})
    locked = [{"lock": threading.Lock(), "items": box.items}]
    pipes = [wb.from_records(one) for one in ([(1, box)], frame, pa.table({"n": numbers}), locked)]
    box.items.append(2)
    frame.loc[0, "n"] = numbers[0] = 7
    assert views(pipes[0]) == [[(1, Box([1]))]] * 4
    assert pipes[1].collect() == [{"n": 1, "items": [1]}]
    assert pipes[1].call.replay().map("n").collect() == [1]
    assert pipes[2].map("n").collect() == [0, 1, 2]
    assert pipes[3].map("items").collect() == [[1]]


def tables():
    table = pa.Table.from_pylist(ROWS)
    return {
        "table": lambda: table,
        "batch": lambda: table.to_batches()[0],
        "reader": lambda: table.to_reader(max_chunksize=1),
        "polars": lambda: pytest.importorskip("polars").DataFrame(ROWS),
        "lazy polars": lambda: pytest.importorskip("polars").LazyFrame(ROWS),
        "duckdb": lambda: pytest.importorskip("duckdb").from_arrow(table),
        "duckdb cursor": lambda: (
            pytest.importorskip("duckdb")
            .connect()
            .execute("from (values ('a', 1, date '2024-01-02'), (null, null, null)) t(k, n, day)")
        ),
    }


@pytest.mark.parametrize("name", tables())
def test_a_table_gives_its_rows(name):
    pipe = wb.from_records(tables()[name]())
    assert views(pipe) == [ROWS] * 4
    assert [field.kind for field in pipe.node.source.schema().values()] == [str, int, date]
    assert wb.from_chunks([tables()[name](), tables()[name]()], partitions=3).collect() == ROWS * 2
    assert "from_records" in pipe.to_code()


def test_a_column_gives_its_values_and_an_empty_table_its_fields():
    polars = pytest.importorskip("polars")
    for column in (pa.array([1, None]), pa.chunked_array([[1], [None]]), polars.Series([1, None])):
        assert wb.from_records(column).collect() == [1, None]
    empty = wb.from_records(polars.DataFrame(ROWS).clear())
    assert (empty.collect(), empty.node.fields) == ([], ("k", "n", "day"))


def test_a_dask_dataframe_gives_its_rows_from_the_workers():
    import dask.dataframe

    frame = pd.DataFrame({"k": ["a", None, "c"], "x": [1.5, None, 3]}).rename_axis("id")
    lazy, rows = dask.dataframe.from_pandas(frame, npartitions=2), wb.from_records(frame).collect()
    pipe = wb.from_records(lazy)
    assert pipe.chunks() == [rows[:2], rows[2:]]
    assert (pipe.node.fields, wb.single_machine(pipe)) == (("id", "k", "x"), rows)
    assert wb.from_records(lazy.x).collect() == [1.5, None, 3]


@pytest.mark.parametrize("factory", [None, sqlite3.Row, lambda _, row: {"a": row[0], "b": row[1]}])
def test_a_cursor_gives_dicts(factory):
    database = sqlite3.connect(":memory:")
    database.row_factory = factory
    pipe = wb.from_records(database.execute("select 1 a, null b"))
    with pytest.raises(wb.WorkbenchError, match="Execute a query"):
        wb.from_records(database.cursor())
    with pytest.raises(wb.WorkbenchError, match="two columns named 'a'"):
        wb.from_records(database.execute("select 1 a, 2 a"))
    database.close()
    assert views(pipe) == [[{"a": 1, "b": None}]] * 4


def test_the_schema_has_each_fields_one_type():
    first = {"n": 1, "mixed": 1, "text": "a", "when": pd.Timestamp("2024"), "none": None}
    second = {"n": None, "mixed": "1", "text": float("nan"), "when": datetime(2024, 1, 1)}
    source = wb.from_chunks([[first], [], [second | {"late": Decimal(1)}]]).node.source
    kinds = [int, object, str, datetime, object, Decimal]
    assert [field.kind for field in source.schema().values()] == kinds
    assert source.head(1).schema()["mixed"].kind is object
    assert wb.from_records([1, 2]).node.source.schema() is None


@pytest.mark.parametrize(
    ("values", "dtype", "packed"),
    [
        (["é", None], "str", True),
        (["é", None], object, True),
        (["é", None], "category", True),
        ([2**62, None], "Int64", True),
        ([True, None], "boolean", True),
        ([True, False], bool, True),
        ([0.1, None], "float32", True),
        ([0.1, None], "Float64", True),
        ([1, 2], "int8", True),
        ([2**63, 1], "uint64", True),
        ([date(1, 1, 1), None], object, True),
        (["\ud800", "a"], object, False),
        ([1, 2.0], object, False),
        ([date(2024, 1, 1), datetime(2024, 1, 1, 5)], object, False),
        (["2024-01-01", None], "datetime64[ns]", False),
    ],
)
def test_a_long_column_has_the_values_of_a_short_one(values, dtype, packed):
    short, long = (
        wb.from_records(pd.Series(values * times, dtype=dtype)).node.source.chunks[0]
        for times in (1, 2000)
    )
    assert repr(long.rows()) == repr(short.rows() * 2000)
    assert isinstance(long, Values) != packed


@pytest.mark.parametrize("last", [(1, "a", 0.5), (True, None, 2), (2**70, "\ud800", [1]), (1,), 7])
def test_many_tuples_keep_their_values_and_types(last):
    records = [(i, f"w {i % 7}", i / 4) for i in range(60_000)] + [last]
    pipe, expected = wb.from_records(records), repr(records)
    if last == (2**70, "\ud800", [1]):
        records[-1][2].append("edited afterwards")
    assert repr(pipe.collect()) == expected


def test_texts_in_many_tuples_split_as_python_does():
    records = [(i, f" Call\u2003me {i % 3}\n") for i in range(60_000)]
    counts = wb.from_records(records).flat_map("value.split()").group_by().count()
    assert dict(counts.collect()) == {"Call": 60_000, "me": 60_000} | dict.fromkeys("012", 20_000)
