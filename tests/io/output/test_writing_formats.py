import csv
import json
import math
import subprocess
import sys
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb

ROWS = [
    {"n": i, "x": i / 2, "text": f'é "{i}",\n=1', "code": f"00{i}", "gap": i % 2 or None}
    for i in range(7)
]
FORMATS = {
    "csv": (wb.read_csv, lambda path: pd.read_csv(path, dtype={"code": str})),
    "json": (wb.read_json, lambda path: pd.read_json(path, lines=True, dtype={"code": str})),
    "parquet": (wb.read_parquet, pd.read_parquet),
    "excel": (
        wb.read_excel,
        lambda path: pd.read_excel(path, engine="openpyxl", dtype={"code": str}),
    ),
}
COMPRESSED = ["", ".gz", ".bz2", ".xz", ".zst", ".zip"]


@pytest.mark.parametrize(
    ("format", "name"),
    [
        *(("csv", f"out.csv{ending}") for ending in COMPRESSED),
        *(("json", f"out.jsonl{ending}") for ending in COMPRESSED),
        ("parquet", "out.parquet"),
        ("excel", "out.xlsx"),
    ],
)
def test_we_and_pandas_read_it_back(format, name, tmp_path):
    path = getattr(wb.from_records(ROWS, partitions=3), f"write_{format}")(tmp_path / name)
    ours, theirs = FORMATS[format]
    assert list(tmp_path.iterdir()) == [path]
    assert ours(path).collect() == ROWS
    pd.testing.assert_frame_equal(theirs(path), pd.DataFrame(ROWS))


@pytest.mark.parametrize("format", FORMATS)
def test_a_folder_has_a_part_for_each_partition(format, tmp_path):
    pipe = wb.from_chunks([ROWS[:2], [], ROWS[2:]])
    folder = getattr(pipe, f"write_{format}")(tmp_path / "out")
    assert sorted(path.stem for path in folder.iterdir()) == [f"part-0000{i}" for i in range(3)]
    assert FORMATS[format][0](folder).collect() == ROWS


@pytest.mark.parametrize(
    ("format", "name"),
    [
        *(("csv", f"out.csv{ending}") for ending in COMPRESSED),
        ("csv", "out"),
        ("parquet", "out.parquet"),
        ("parquet", "out"),
        ("excel", "out.xlsx"),
    ],
)
def test_differing_fields_lose_nothing(format, name, tmp_path):
    chunks = [[{"a": 1, "b\nb": None}], [{"c": 'x,"\r\n', "a": 2.5}], [{"b\nb": "y"}]]
    pipe = wb.from_chunks(chunks).map(lambda record: record)
    path = getattr(pipe, f"write_{format}")(tmp_path / name)
    records = FORMATS[format][0](path).collect()
    assert [list(record.values()) for record in records] == [
        [1, None, None],
        [2.5, None, 'x,"\r\n'],
        [None, "y", None],
    ]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_field_that_first_appears_late_in_a_partition(format, tmp_path):
    pipe = wb.from_records(range(40_000), partitions=1)
    pipe = pipe.map(lambda i: {"i": i} if i < 39_999 else {"late": "x", "i": 0.5})
    frame = FORMATS[format][1](getattr(pipe, f"write_{format}")(tmp_path / f"out.{format}"))
    assert frame["i"].tolist() == [*range(39_999), 0.5]
    assert frame["late"].dropna().to_dict() == {39_999: "x"}


cells = st.text(st.sampled_from('a ,;"\r\n\t=é\0'), max_size=4)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(cells, cells, max_size=3), min_size=1), st.integers(1, 4))
def test_csv_holds_any_text_exactly(tmp_path_factory, records, partitions):
    records = [*records, {"last": ""}]
    pipe = wb.from_records(records, partitions=partitions).map(lambda record: record)
    with pipe.write_csv(tmp_path_factory.mktemp("csv") / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == list(dict.fromkeys(name for record in records for name in record))
    assert rows == [[record.get(name, "") for name in header] for record in records]


@pytest.mark.parametrize(
    ("records", "text"),
    [
        ([("a", 1)], "key,value\na,1\n"),
        ([[1, 2], [3, 4, 5]], '"0","1","2"\n1,2,\n3,4,5\n'),
        ([(1, 2, 3)], '"0","1","2"\n1,2,3\n'),
        ([namedtuple("Point", "x y")(1, 2)], "x,y\n1,2\n"),
        (["a", None, math.nan, " "], 'value\na\n""\n""\n" "\n'),
        ([{"a": [1, "x"], "b": 1.0, "c": 10**20}], f'a,b,c\n"[1,""x""]",1.0,{10**20}\n'),
        ([{"a": date(2024, 1, 2), "b": np.float64(0.1)}], "a,b\n2024-01-02,0.1\n"),
    ],
)
def test_csv_of_other_records(records, text, tmp_path):
    assert wb.from_records(records).write_csv(tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize(
    "records",
    [[{"a": 1, "b": 2}, {"a": None, "b": None}], [{"a;b": "x;y"}, {"a;b": None}, {"a;b": "z;w"}]],
)
def test_csv_that_a_reader_might_take_for_empty_rows_or_other_columns(records, tmp_path):
    assert wb.read_csv(wb.from_records(records).write_csv(tmp_path / "o.csv")).collect() == records


def test_tsv_has_tabs(tmp_path):
    assert wb.from_records([("a", 1)]).write_csv(tmp_path / "o.TSV").read_text() == (
        "key\tvalue\na\t1\n"
    )


@pytest.mark.parametrize(("format", "name"), [("csv", "o.csv"), ("parquet", "o.parquet")])
def test_an_empty_table_keeps_its_columns(format, name, tmp_path):
    pipe = wb.datasets.airlines().filter("False")
    frame = FORMATS[format][1](getattr(pipe, f"write_{format}")(tmp_path / name))
    assert (list(frame.columns), len(frame)) == (["carrier", "name"], 0)


def test_text(tmp_path):
    pipe = wb.from_records(["a", ("b", 1, None), 2.5, ""], partitions=3)
    assert pipe.write_text(tmp_path / "out.txt", sep="|").read_text() == "a\nb|1|\n2.5\n\n"


@pytest.mark.parametrize("chunks", [[[]], [[], [1, [2]], [], [{"a": "\n"}]], [range(20_000)]])
@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_a_json_file_is_one_array(chunks, name, tmp_path):
    import fsspec

    path = wb.from_chunks(chunks).write_json(tmp_path / name)
    with fsspec.open(path, compression="infer") as file:
        assert json.load(file) == [record for chunk in chunks for record in chunk]


def test_json_of_other_values(tmp_path):
    record = namedtuple("R", "a b c d")(np.int64(1), math.nan, date(2024, 1, 2), 10**30)
    path = wb.from_records([record]).write_json(tmp_path / "out.jsonl")
    assert json.loads(path.read_text()) == {"a": 1, "b": None, "c": "2024-01-02", "d": 10**30}


@pytest.mark.parametrize("bad", [{"x": [math.inf]}, {(1, 2): 3}, "\ud800", range])
def test_json_names_the_record_that_it_cannot_hold(bad, tmp_path):
    with pytest.raises(wb.WorkbenchError, match=r"the record \{'id': 7"):
        wb.from_records([{"id": 1}, {"id": 7, "v": bad}], partitions=1).write_json(tmp_path / "o")
    assert list(tmp_path.iterdir()) == []


def test_parquet_keeps_types_and_nesting(tmp_path):
    moment = datetime(2024, 1, 2, 3, tzinfo=UTC)
    records = [
        {"t": None, "d": Decimal("1.5"), "l": [], "s": {"a": 1}, "b": True},
        {"t": moment, "d": Decimal("100.25"), "l": ["x"], "s": {"b": [2]}, "b": None},
    ]
    path = wb.from_records(records, partitions=2).write_parquet(tmp_path / "out.parquet")
    records[0]["s"], records[1]["s"] = {"a": 1, "b": None}, {"a": None, "b": [2]}
    assert pq.read_table(path).to_pylist() == records


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize(
    "values",
    [
        [1, "a"],
        [True, 2.5],
        ["a", b"b"],
        [["a"], [b"b"]],
        [date(2024, 1, 2), datetime(2024, 1, 2, 3)],
        [datetime(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC)],
        [2**53 + 1, 0.5],
        [Decimal("0.1"), 0.5],
        [10**30, 1],
    ],
    ids=str,
)
def test_parquet_refuses_a_mixture_rather_than_change_it(values, partitions, tmp_path):
    pipe = wb.from_records([{"v": value} for value in values], partitions=partitions)
    with pytest.raises(wb.WorkbenchError, match="Parquet cannot hold the field 'v'"):
        pipe.write_parquet(tmp_path / "out.parquet")
    assert list(tmp_path.iterdir()) == []


def test_spreadsheet_text_stays_text(tmp_path):
    texts = ["=1+1", "{=SUM(A1)}", "+1", "@a", "https://example.org", "007", "<r><t>x</t></r>"]
    path = wb.from_records([{"=A1": text} for text in texts]).write_excel(tmp_path / "out.xlsx")
    column = openpyxl.load_workbook(path).active["A"]
    assert [(c.value, c.data_type, c.hyperlink) for c in column] == [
        (text, "s", None) for text in ["=A1", *texts]
    ]


def test_what_a_cell_cannot_hold_becomes_text(tmp_path):
    values = [10**17 + 1, math.inf, date(1851, 10, 18), datetime(2024, 1, 2, tzinfo=UTC)]
    pipe = wb.from_records([*values, datetime(2024, 1, 2, 3), True])
    column = openpyxl.load_workbook(pipe.write_excel(tmp_path / "out.xlsx")).active["A"]
    assert [c.value for c in column] == ["value", *map(str, values), datetime(2024, 1, 2, 3), True]


def test_a_spreadsheet_is_never_cut_short(tmp_path):
    with pytest.raises(wb.WorkbenchError, match="32,767 characters"):
        wb.from_records(["x" * 40_000]).write_excel(tmp_path / "out.xlsx")
    with pytest.raises(wb.WorkbenchError, match="1,048,575 records"):
        wb.from_records([1, 2]).flat_map("[None] * 2**19").write_excel(tmp_path / "out.xlsx")


@pytest.mark.parametrize(
    ("kind", "ending"),
    [("csv", "csv"), ("json", "json"), ("parquet", "parquet"), ("excel", "xlsx")],
)
def test_the_missing_values_of_pandas_are_missing(kind, ending, tmp_path):
    records = [{"id": 1, "n": pd.NA, "at": pd.NaT}, {"id": 2, "n": 5, "at": None}]
    path = getattr(wb.from_records(records, partitions=1), f"write_{kind}")(
        tmp_path / f"a.{ending}"
    )
    assert wb.read(path).select("n", "at").collect() == [{"n": n, "at": None} for n in (None, 5)]


def test_a_numpy_time_is_text_in_json(tmp_path):
    path = wb.from_records([np.datetime64("2024-01-02", "ns")]).write_json(tmp_path / "a.jsonl")
    assert path.read_text() == '"2024-01-02T00:00:00.000000000"\n'


def test_bytes_are_not_written_as_their_repr(tmp_path):
    with pytest.raises(wb.WorkbenchError, match="cannot hold bytes"):
        wb.from_records([b"ab"]).write_csv(tmp_path / "a.csv")


@pytest.mark.parametrize("ending", ["csv.gzip", "csv.zstd", "parq"])
def test_rarer_endings_read_back(ending, tmp_path):
    pipe, path = wb.from_records(ROWS), tmp_path / f"out.{ending}"
    (pipe.write_parquet if ending == "parq" else pipe.write_csv)(path)
    assert wb.read(path).collect() == ROWS


USUAL = {
    "text": "é",
    "n": -(2**63),
    "x": -0.0,
    "ok": False,
    "day": date(1, 1, 1),
    "at": datetime(1970, 1, 1),
    "zoned": datetime(1960, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=2))),
    "nested": {"sizes": [1.5, None, 2], "tags": [[], None, ["a"]]},
}
WITHOUT_PANDAS = f"""
import datetime, pathlib, sys
from workbench.batch import Values
from workbench.io.output.parquet import Parquet
records = [{USUAL!r}, {{}}]
Parquet(None, False).draft(iter([Values(records)]), pathlib.Path(sys.argv[1]))
print("pandas" in sys.modules)
"""


def test_a_worker_writes_parquet_of_the_usual_types_without_pandas(tmp_path):
    command = [sys.executable, "-c", WITHOUT_PANDAS, tmp_path]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False\n"
    assert pq.read_table(tmp_path / "0").to_pylist() == [USUAL, dict.fromkeys(USUAL)]


def test_parquet_is_refused_past_the_nesting_that_reads_back(tmp_path):
    def nested(depth):
        return wb.from_records([{"v": json.loads("[" * depth + "1" + "]" * depth)}])

    assert wb.read(nested(48).write_parquet(tmp_path / "a.parquet")).take(1) == nested(48).take(1)
    with pytest.raises(wb.WorkbenchError, match="limit of 48 levels"):
        nested(49).write_parquet(tmp_path / "b.parquet")


def test_the_end_of_time_stays_a_date_in_a_spreadsheet(tmp_path):
    path = wb.from_records([datetime.max]).write_excel(tmp_path / "a.xlsx")
    assert wb.read(path).collect() == [{"value": datetime.max.replace(microsecond=999_000)}]
