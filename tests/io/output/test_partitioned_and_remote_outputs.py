import os
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.batch import Values
from workbench.core.errors import ReadError, UnknownFieldError, UsageError, WriteError
from workbench.io.output import partitioning, staging, upload
from workbench.io.output.schema import arrow_table


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_order(records):
    return sorted(records, key=lambda record: record["n"])


SALES = [
    {"n": n, "year": 2023 + n % 2, "town": ["São Paulo", "a/b=c%"][n % 3 == 0]} for n in range(9)
]


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_partition_by_reads_back(format):
    write = getattr(wb.from_records(SALES, partitions=2), f"write_{format}")
    write("out", partition_by="n")
    write("out", partition_by=["year", "town"], overwrite=True)
    assert sorted(os.listdir("out")) == ["year=2023", "year=2024"]
    assert in_order(wb.read("out").collect()) == SALES


def test_pandas_and_duckdb_read_partitioned_parquet():
    wb.from_records(SALES).write_parquet("out", partition_by=["year", "town"])
    assert in_order(pd.read_parquet("out").to_dict("records")) == SALES
    table = duckdb.sql("from read_parquet('out/**/*.parquet', hive_partitioning=true)")
    assert in_order(table.df().to_dict("records")) == SALES


@pytest.mark.parametrize(
    "values",
    [
        ["10", "20"],
        ["true", None],
        ["", "NULL", "__HIVE_DEFAULT_PARTITION__", "..", " a ", "a\\b\n", None],
        [True, False, None],
        [0.1, 1e300, -2.0],
        [10**30, -1],
        [Decimal("1.50")],
        [date(2024, 1, 2)],
        [datetime(2024, 1, 2, 3, 4, 5, 6), datetime(2024, 1, 2)],
        [datetime(2024, 1, 2, tzinfo=UTC)],
    ],
    ids=str,
)
def test_a_key_keeps_its_type_and_value(values):
    records = [{"n": n, ".my key": value} for n, value in enumerate(values)]
    wb.from_records(records).write_parquet("out", partition_by=".my key")
    assert repr(in_order(wb.read("out").collect())) == repr(records)


def test_partitioned_text_and_workbooks():
    pairs = wb.from_records([("a", 1), ("b", 2), ("a", 3)], partitions=1)
    pairs.write_text("text", partition_by="key")
    assert Path("text/key=a/part-00000.txt").read_text() == "1\n3\n"
    pairs.write_excel("books", partition_by="key")
    assert wb.read_excel("books/key=a").map("value").collect() == [1, 3]


def test_records_keep_their_order_when_memory_fills(monkeypatch):
    monkeypatch.setattr(staging, "HELD_BYTES", 0)
    batches = [Values([{"k": n % 2, "n": n} for n in range(m, m + 4)]) for m in (0, 4)]
    held = list(staging._gathered(iter(batches), partitioning.Keys(("k",))))
    assert [[part.rows() for part in one["k=1/"]] for one in held if one] == [
        [[{"n": 1}, {"n": 3}]],
        [[{"n": 5}, {"n": 7}]],
    ]


def test_no_records_still_have_their_fields():
    wb.datasets.airlines().limit(0).write_parquet("out", partition_by="carrier")
    assert wb.read("out").select("carrier", "name").collect() == []


@pytest.mark.parametrize(
    ("records", "path", "keys", "error", "message"),
    [
        (SALES, "out", "yaer", UnknownFieldError, "Did you mean 'year'"),
        (SALES, "out.csv", "year", UsageError, "names one file"),
        (SALES, "out", ["n", "n"], UsageError, "different"),
        ([{"k": 1, "n": 1}, {"k": "1", "n": 1}], "out", "k", WriteError, "mixes int and str"),
        ([{"k": [1], "n": 1}], "out", "k", WriteError, "holds a list"),
        ([{"k": n, "n": 1} for n in range(60_000)], "out", "k", WriteError, "50,000 folders"),
    ],
    ids=range(6),
)
def test_keys_that_cannot_name_folders(records, path, keys, error, message):
    with pytest.raises(error, match=message):
        wb.from_records(records, partitions=1).map(dict).write_csv(path, partition_by=keys)
    assert os.listdir() == []


def test_a_partitioned_input_or_another_file_is_never_replaced():
    wb.from_records(SALES).write_json("out", partition_by=["year", "town"])
    with pytest.raises(WriteError, match="is an input"):
        wb.read("out/*/*/*").write_json("out", overwrite=True)
    Path("out/year=2023/notes.txt").touch()
    with pytest.raises(WriteError, match=r"year=2023/notes\.txt"):
        wb.from_records(SALES).write_json("out", overwrite=True)


@pytest.mark.parametrize("zone", [ZoneInfo("America/New_York"), timezone(-timedelta(hours=3.5))])
def test_zoned_times_keep_their_zone_through_parquet(zone):
    start = datetime(2024, 11, 3, 5, 30, tzinfo=UTC)
    times = [(start + timedelta(hours=n)).astimezone(zone) for n in range(3)]
    records = [{"t": t, "all": [t]} for t in times]
    wb.read(wb.from_records(records).write_parquet("a")).write_parquet("b.parquet")
    assert repr(wb.read("b.parquet").collect()) == repr(records)


@pytest.mark.parametrize("partitions", [1, 2])
def test_times_of_several_zones_become_utc(partitions):
    times = [datetime(2024, 1, 2, tzinfo=ZoneInfo(name)) for name in ("CET", "Asia/Tokyo")]
    path = wb.from_records(times, partitions=partitions).write_parquet("t.parquet")
    assert repr(wb.read(path).map("value").collect()) == repr([t.astimezone(UTC) for t in times])


def test_decimals_and_repeated_texts_are_written_in_types_that_all_programs_know():
    records = [{"d": Decimal("1.50"), "s": "a", "in": {"d": [Decimal("0.1")]}}] * 100
    wb.read(wb.from_records(records).write_parquet("a.parquet")).write_parquet("b.parquet")
    table = pq.read_table("b.parquet")
    assert table.to_pylist() == records
    assert not {"decimal64", "dictionary"} & set(str(table.schema).replace("(", " ").split())


def test_batches_as_one_table():
    table = arrow_table([Values([{"a": 1}]), Values([]), Values([{"a": 0.5, "b": "x"}])], ["c"])
    assert table.to_pydict() == {"c": [None, None], "a": [1.0, 0.5], "b": [None, "x"]}
    assert arrow_table([], ["a"]).to_pydict() == {"a": []}


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        ({1: "a", "1": "b"}, "keys 1 and '1' would be the same"),
        ({"in": [{"2024-01-02": 1, date(2024, 1, 2): 2}]}, "would be the same"),
        ({None: 2}, "text, which None is not"),
        ({"in": {(1, 2): 3}}, r"text, which \(1, 2\) is not"),
        ({1: float("inf")}, "no infinity"),
    ],
)
def test_json_refuses_keys_that_it_would_change(record, problem):
    with pytest.raises(WriteError, match=problem):
        wb.from_records([record]).write_json("out.jsonl")
    with pytest.raises(WriteError, match=problem):
        wb.from_records([{"cell": record}]).write_csv("out.csv")


def test_json_spells_other_keys_as_text():
    assert (
        wb.from_records([{1: "a", "b": 2}]).write_json("o.jsonl").read_text() == '{"1":"a","b":2}\n'
    )


KILLED = """
import os, workbench as wb
kernel = os.getpid()
wb.from_records([1]).map(lambda _: os.kill(kernel, 9)).write_text("out.txt")
"""


def test_a_killed_writer_leaves_nothing():
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode
    deadline = time.monotonic() + 30
    while os.listdir() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert os.listdir() == []


def test_the_next_write_clears_what_a_crash_left_but_not_a_running_writers_folder():
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        ended.wait()
    kept = [f".writing-{staging._MACHINE}-{os.getpid()}-00000000", ".writing-00000000-1-00000000"]
    for name in (*kept, f".writing-{staging._MACHINE}-{ended.pid}-00000000", ".writing-long_ago"):
        os.mkdir(name)
    os.utime(".writing-long_ago", (1, 1))
    wb.from_records([1]).write_text("out.txt")
    assert set(os.listdir()) == {*kept, "out.txt"}


def test_no_folder_is_made_with_the_mode_that_windows_passes_on_to_its_files(monkeypatch):
    modes = {}

    def mkdir(path, mode=0o777, *, real=os.mkdir):
        modes[os.fspath(path)] = mode
        real(path, mode)

    monkeypatch.setattr(os, "mkdir", mkdir)
    wb.from_records([1]).write_text("out")
    assert {mode for path, mode in modes.items() if ".writing-" in path} == {0o777}


def test_outputs_go_to_an_object_store(bucket):
    reach, url = {"storage_options": bucket.options}, f"{bucket.url}/out"
    sales = wb.from_records(SALES, partitions=2)
    assert sales.write_parquet(url, partition_by=["year", "town"], **reach) == url
    assert in_order(wb.read(url, **reach).collect()) == SALES
    with pytest.raises(WriteError, match="overwrite=True"):
        sales.write_parquet(url, **reach)
    with pytest.raises(WriteError, match="is an input"):
        wb.read(url.replace("s3", "s3a", 1), **reach).write_parquet(url, overwrite=True, **reach)
    wb.from_records([1], partitions=1).write_text(url, overwrite=True, **reach)
    wb.from_records([2]).write_text(f"{bucket.url}/out.txt", **reach)
    assert bucket.contents() == {"out/part-00000.txt": b"1\n", "out.txt": b"2\n"}
    with pytest.raises(WriteError, match="holds other things"):
        sales.write_text(bucket.url, overwrite=True, **reach)
    with pytest.raises(WriteError, match="cannot be written"):
        sales.write_text(f"{bucket.url}-absent/out", **reach)


def test_an_upload_that_stops_half_way_is_never_read_as_whole(bucket, monkeypatch):
    reach, url = {"storage_options": bucket.options}, f"{bucket.url}/out"
    moves = [upload._move]
    with monkeypatch.context() as patch:
        patch.setattr(upload, "_move", lambda *args: moves.pop()(*args))
        with pytest.raises(WriteError):
            wb.from_records(SALES).write_parquet(url, partition_by="year", **reach)
    for path in (url, f"{url}/*/*.parquet", f"{url}/year=2023"):
        with pytest.raises(ReadError, match="its writer was stopped"):
            wb.read_parquet(path, **reach)
    with pytest.raises(ValueError, match="UNFINISHED"):
        pd.read_parquet(f"{bucket.name}/out", filesystem=bucket.system)
    wb.from_records(SALES).write_parquet(url, overwrite=True, **reach)
    assert wb.read(url, **reach).collect() == SALES


def test_workers_that_share_no_disk_with_the_kernel_send_their_drafts(bucket, monkeypatch):
    def start(self, *args, real=staging.Staging.__init__):
        real(self, *args)
        self.drafter = replace(self.drafter, folder=self.folder / "unseen")

    monkeypatch.setattr(staging.Staging, "__init__", start)
    wb.from_records(range(4)).write_text(f"{bucket.url}/a.txt", storage_options=bucket.options)
    assert bucket.contents() == {"a.txt": b"0\n1\n2\n3\n"}


def test_brackets_in_a_url_are_no_pattern(bucket):
    pipe = wb.from_records([1], partitions=1)
    pipe.write_text(f"{bucket.url}/a[1]", storage_options=bucket.options)
    assert bucket.contents() == {"a[1]/part-00000.txt": b"1\n"}


def test_a_planned_write_has_the_columns_of_todays_file():
    Path("in.csv").write_text("a,b\n1,2\n")
    pipe = wb.read_csv("in.csv")
    output = pipe.write_csv("out.csv", compute=False)
    Path("in.csv").write_text("a,new\n1,2\n")
    assert wb.run_all(pipe.filter("a > 0"), output)[0] == [{"a": 1, "new": 2}]
    assert Path("out.csv").read_text() == "a,new\n1,2\n"


def test_outputs_go_to_ftp(ftp):
    wb.from_records(SALES).write_json(f"{ftp}/new/out", partition_by="year")
    output = wb.from_records([1]).write_text(f"{ftp}/new/a.txt", compute=False)
    assert "hunter2" not in repr(output)
    output.compute()
    wb.from_records([2]).write_text(f"{ftp}/new/a.txt", overwrite=True)
    assert Path("served/new/a.txt").read_text() == "2\n"
    assert in_order(wb.read(f"{ftp}/new/out").collect()) == SALES
    assert sorted(os.listdir("served/new")) == ["a.txt", "out"]
    assert sorted(os.listdir("served/new/out")) == ["year=2023", "year=2024"]


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("path", ["out", "out.parquet"])
def test_an_empty_dict_in_parquet_is_no_missing_value(path, partitions):
    values = [{}, None, {"a": 1}]
    records = [{"empty": {}, "d": value, "in": [{"d": value}]} for value in values]
    wb.from_records(records, partitions=partitions).write_parquet(path)
    assert wb.read(path).collect() == [
        {"empty": {}, "d": value, "in": [{"d": value}]} for value in [{"a": None}, *values[1:]]
    ]


@pytest.mark.parametrize("partitions", [1, 4])
def test_integers_beside_decimals_are_written_as_decimals(partitions):
    records = [{"v": v} for v in (0, Decimal("1.25"), None, Decimal(10) ** 40, 2**62)]
    path = wb.from_records(records, partitions=partitions).write_parquet("sums.parquet")
    assert wb.read_parquet(path).collect() == records


def test_a_written_url_can_be_read_and_shows_no_login(ftp):
    url = wb.from_records([{"a": 1}]).write_csv(f"{ftp}/a.csv")
    assert url == f"{ftp}/a.csv"
    assert "@" in url
    assert "@" not in repr(url) + wb.read(url).to_code()
    assert wb.read(url).collect() == [{"a": 1}]


def test_a_url_in_a_path_is_refused():
    with pytest.raises(UsageError, match="starts with memory://"):
        wb.from_records([1]).write_text(Path("memory://bucket/a.txt"))
    assert not os.listdir()


def test_a_span_of_pandas_is_written_as_one_of_python_is():
    spans = wb.from_records([pd.Timedelta(seconds=-5), timedelta(seconds=-5)])
    assert spans.write_json("spans.jsonl").read_text().split() == ['"-PT5S"'] * 2
