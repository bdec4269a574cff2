"""The readers under the real engine and the oracle."""

import json
from datetime import UTC, date, datetime

import fsspec
import pytest

import workbench as wb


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
