"""The readers under the real engine and the oracle."""

import gzip
import json
from datetime import UTC, date, datetime
from pathlib import Path

import fsspec
import openpyxl
import pytest

import workbench as wb
from workbench.core.bundled import bundled


@pytest.mark.parametrize("partitions", [1, 5])
def test_late_surprises_restart_the_run(partitions, save):
    rows = '1,"a\nb",x\n' * 30_000 + "2.5,c,Köln\n"
    path = save(("n,text,town\n" + rows).encode("cp1252"))
    expected = [{"n": 1.0, "text": "a\nb", "town": "x"}] * 30_000
    expected.append({"n": 2.5, "text": "c", "town": "Köln"})
    assert repr(wb.read_csv(path, partitions=partitions).collect()) == repr(expected)
    assert repr(wb.single_machine(wb.read_csv(path))) == repr(expected)


def test_a_bad_line_in_one_of_many_files_is_named(save):
    for number in range(6):
        save('{"a": 1}\n' * 3 + ("oops\n" if number == 4 else ""), f"logs/{number}.jsonl")
    with pytest.raises(wb.WorkbenchError, match=r"logs/4\.jsonl, line 4"):
        wb.read_json("logs").count()
    run = wb.read_json("logs", on_error="trap").select("a").run()
    assert (len(run.collect()), len(run.trapped)) == (18, 1)


def test_a_failing_step_names_the_line_of_its_record(save):
    path = save("Title\n\na,b\n" + '1,"x\ny"\n\n' * 20_000 + "0,z\n")
    with pytest.raises(wb.WorkbenchError, match=r"data\.csv, line 60004"):
        wb.read_csv(path, partitions=4).map("1 / a").collect()


@pytest.mark.parametrize("ending", ["txt", "csv", "json", "csv.gz", "parquet", "xlsx"])
def test_an_empty_file_is_an_empty_chain(ending, save):
    assert wb.read(save("", f"empty.{ending}"), partitions=3).chunks() == [[], [], []]


def test_an_input_that_cannot_be_cut_still_fills_its_partitions(save):
    path = save(json.dumps(list(range(10)), indent=1), "a.json")
    chunks = wb.read_json(path, partitions=4).chunks()
    assert [record for chunk in chunks for record in chunk] == list(range(10))
    assert sorted(map(len, chunks)) == [2, 2, 3, 3]


def test_workers_read_files_in_the_kernels_memory():
    memory = fsspec.filesystem("memory")
    memory.pipe("/chains.csv", b"a,b\n1,x\n")
    try:
        assert wb.read("memory://chains.csv").collect() == [{"a": 1, "b": "x"}]
    finally:
        memory.rm("/chains.csv")


@pytest.mark.parametrize("output", ["out", "out.{}"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_what_is_written_reads_back(kind, output, save):
    full = {
        "text": ' a,"b"\r\nc; ',
        "code": "007",
        "n": -(2**62),
        "x": 0.1,
        "ok": True,
        "day": date(2024, 1, 2),
        "at": datetime(2024, 1, 2, 3, 4, 5, 6, tzinfo=UTC),
    }
    records, path = [full, dict.fromkeys(full), full], output.format(kind)
    getattr(wb.from_records(records, partitions=4), f"write_{kind}")(path)
    assert repr(wb.read(path).collect()) == repr(records)


@pytest.mark.parametrize("kind", ["csv", "excel"])
@pytest.mark.parametrize(
    "records",
    [
        [{"0": 1, "1": 2, "2": 3}, {"0": 4, "1": 5, "2": 6}],
        [{"name": "a,b", "10": 1}, {"name": "c", "10": 2}],
        [{"2024-01-31": date(2024, 2, 1)}],
        [{"x": 0.1 + 0.2}, {"x": 1e-7}, {"x": 1e22}],
    ],
)
def test_names_like_values_and_long_floats_read_back(records, kind, save):
    path = {"csv": "out.csv", "excel": "out.xlsx"}[kind]
    getattr(wb.from_records(records, partitions=2), f"write_{kind}")(path)
    assert repr(wb.read(path).collect()) == repr(records)


def test_a_workbook_of_ours_keeps_its_text_and_its_empty_records(save):
    full = {"zip": "80331", "version": "1.10", "id": 10**20, "at": datetime(2024, 1, 2, tzinfo=UTC)}
    full |= {"empty": "", " padded ": " NA ", "": "inf", "whole": 1.0, "day": date(2024, 1, 2)}
    full |= {f"midnight {n}": datetime(2024, 1, 2) for n in range(300)}
    records = [dict.fromkeys(full), full, dict.fromkeys(full), dict.fromkeys(full)]
    path = wb.from_records(records).write_excel("out.xlsx")
    assert repr(wb.read(path).collect()) == repr(records)
    assert wb.read(path, types={"zip": int}).collect()[1]["zip"] == 80331


def test_a_workbook_of_ours_that_was_edited_is_judged_like_any_other(save):
    book = openpyxl.load_workbook(wb.from_records([{"a": 1, "b": 2}]).write_excel("out.xlsx"))
    book.active.insert_rows(1)
    book.active["A1"] = "A title"
    book.save("out.xlsx")
    assert wb.read("out.xlsx").collect() == [{"a": 1, "b": 2}]


def test_an_empty_part_with_numbers_for_names_adds_no_record(save):
    wb.from_chunks([[], [(1, 2, 3)]]).write_csv("parts")
    assert wb.read("parts").collect() == [{"0": 1, "1": 2, "2": 3}]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_function_is_not_blamed_for_a_type_that_is_widened_later(name, save):
    data = b"id,zip\n" + b"1,10000\n" * 60_000 + b"2,K1A\n"
    path = save(gzip.compress(data) if name.endswith("gz") else data, name)
    assert wb.read_csv(path).map("zip.lower()").distinct().sort_by("_").collect() == [
        "10000",
        "k1a",
    ]
    with pytest.raises(wb.WorkbenchError, match="line 2"):
        wb.read_csv(path).map("id.lower()").count()


def test_file_urls_may_be_escaped(save):
    url = Path(save("a,b\n1,2\n", "my data/a.csv")).resolve().as_uri()
    written = wb.read(url).write_csv(url.replace("a.csv", "b.csv"))
    assert written.samefile("my data/b.csv")
    with pytest.raises(wb.WorkbenchError, match="is an input"):
        wb.read(url).write_csv(url, overwrite=True)


def test_a_cached_url_has_its_files_ending(save):
    url = Path(save(gzip.compress(b"a,b\n1,2\n"), "a.csv.gz")).resolve().as_uri()
    assert wb.read(f"simplecache::{url}").collect() == [{"a": 1, "b": 2}]


def test_an_archive_read_through_a_url_is_an_input(save):
    wb.from_records([{"a": 1}]).write_csv("a.csv.zip")
    with pytest.raises(wb.WorkbenchError, match="is an input"):
        wb.read("zip://a.csv::a.csv.zip").write_csv("a.csv.zip", overwrite=True)


def test_the_flights_are_those_of_the_csv_file():
    text = wb.read_csv(bundled("data") / "flights.csv.gz", missing="NA")
    assert wb.datasets.flights(partitions=7).to_pandas().equals(text.to_pandas())
    sizes = wb.datasets.flights(partitions=7).map_partitions(lambda part: [len(part)]).collect()
    assert sizes == [48_111] * 6 + [48_110]
