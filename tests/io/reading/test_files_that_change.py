import gzip
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.io import versions
from workbench.io.versions import FileChanged

ROWS = 20_000


def content(ending, words):
    if ending == "parquet":
        table, sink = pa.table({"word": words}), pa.BufferOutputStream()
        pq.write_table(table, sink, 5000, compression="none", use_dictionary=False)
        return sink.getvalue().to_pybytes()
    if ending.endswith(".gz"):
        return gzip.compress(content(ending[:-3], words), 0)
    if ending == "json":
        return ("[" + ",\n".join(f'"{word}"' for word in words) + "]").encode()
    form = {"txt": "{}\n", "csv": "{},1\n", "jsonl": '{{"word": "{}"}}\n'}[ending]
    return ("word,n\n" * (ending == "csv") + "".join(map(form.format, words))).encode()


def records(splits):
    return [row for split in splits for batch, _ in split.read(None, None) for row in batch.rows()]


CHANGES = {
    "same size": ["new"] * ROWS,
    "only in the middle": ["old"] * 12_000 + ["new"] + ["old"] * (ROWS - 12_001),
    "longer": ["new"] * 2 * ROWS,
    "shorter": ["old"] * (ROWS // 2),
}


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("ending", ["txt", "csv", "jsonl", "json", "jsonl.gz", "parquet"])
def test_a_file_that_is_replaced_after_planning_is_refused(
    ending, change, renamed, save, monkeypatch
):
    monkeypatch.setattr(versions, "_APPEND_SECONDS", 0)
    os.utime(path := save(content(ending, ["old"] * ROWS), f"t.{ending}"), (1, 1))
    splits = wb.read(path).node.source.splits(2, None)
    os.replace(save(content(ending, CHANGES[change]), "new" if renamed else path), path)
    with pytest.raises(FileChanged, match=f"{path} changed while"):
        records(splits[-1:])


def test_an_open_file_gives_its_old_version_whole_or_an_error(save):
    (split,) = wb.read(save(content("txt", ["old"] * ROWS), "t.txt")).node.source.splits(1, None)
    renamed, truncated = split.read(None, None), split.read(None, None)
    first, _ = next(renamed), next(truncated)
    os.link("t.txt", "same")
    os.replace(save("new", "new"), "t.txt")
    assert [row for batch, _ in [first, *renamed] for row in batch.rows()] == ["old"] * ROWS
    os.truncate("same", 30_000)
    with pytest.raises(FileChanged):
        list(truncated)


@pytest.mark.parametrize("ending", ["txt", "csv", "jsonl", "jsonl.gz"])
def test_appending_to_a_log_does_not_fail_a_run(ending, save):
    log = Path(save(content(ending, ["old"] * ROWS), f"t.{ending}")).resolve()
    more = content(ending, ["new"]).removeprefix(b"word,n\n")

    def append(record):
        with log.open("ab") as file:
            file.write(more)
        return record

    found = wb.read(log).map_partitions(lambda rows: [append(sum(1 for _ in rows))]).collect()
    assert sum(found) == ROWS
    assert wb.read(log).count() == ROWS + len(found)


def test_a_last_line_that_was_half_written_is_read_to_its_end(save):
    splits = wb.read(save('{"n": 1}\n{"n": 2', "t.jsonl")).node.source.splits(1, None)
    with open("t.jsonl", "a") as file:
        file.write('0}\n{"n": 3')
    assert records(splits) == [{"n": 1}, {"n": 20}]


def test_a_run_says_that_its_file_changed(save):
    path = Path(save(content("jsonl", ["old"] * ROWS), "t.jsonl")).resolve()
    with pytest.raises(FileChanged):
        wb.read(path, partitions=4).map(lambda record: path.write_text("1\n")).collect()


def test_another_machine_may_have_its_own_copy(save, monkeypatch):
    splits = wb.read(save("one\n", "t.txt"), encoding="utf-8").node.source.splits(1, None)
    monkeypatch.setattr(versions, "_MACHINE", "another")
    os.utime("t.txt", (1, 1))
    assert records(splits) == ["one"]
    save("two\n", "t.txt")
    with pytest.raises(FileChanged):
        records(splits)


@pytest.mark.skipif(not os.path.exists("/proc/version"), reason="Linux only")
def test_a_file_that_has_bytes_but_no_size():
    assert wb.read_text("/proc/version").collect() == Path("/proc/version").read_text().splitlines()
