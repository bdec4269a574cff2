import os
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.core.errors import UsageError, WriteError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {str(p): p.is_file() and p.read_text() for p in Path().rglob("*")}


def test_fewer_parts_leave_none_stale():
    wb.from_records(list("abcd"), partitions=4).write_text("out")
    wb.from_records([1, 2], partitions=2).write_text("out", overwrite=True)
    assert files() == {"out": False, "out/part-00000.txt": "1\n", "out/part-00001.txt": "2\n"}


@pytest.mark.parametrize("path", ["out.txt", "out"])
def test_what_exists_stays_without_overwrite_or_after_a_failure(path):
    wb.from_records(["old"]).write_text(path)
    before = files()
    with pytest.raises(WriteError, match="overwrite=True"):
        wb.from_records(["new"]).write_text(path)
    with pytest.raises(wb.WorkbenchError, match="ZeroDivisionError"):
        wb.from_records([1, 0]).map("1 / _").write_text(path, overwrite=True)
    assert files() == before


def test_folders_are_made_only_on_success():
    with pytest.raises(wb.WorkbenchError):
        wb.from_records([0]).map("1 / _").write_text("a/b/out.txt")
    assert files() == {}
    assert wb.from_records([1]).write_text("a/b/out.txt").read_text() == "1\n"


@pytest.mark.parametrize("source", ["in", "in/*.txt", "in/part-00000.txt", "link"])
@pytest.mark.parametrize("target", ["in", "in/part-00000.txt", "link/../in/", "link"])
def test_the_input_is_never_replaced(source, target):
    wb.from_records(["a"], partitions=1).write_text("in")
    Path("link").symlink_to("in")
    with pytest.raises(WriteError, match="is an input"):
        wb.from_records([1]).union(wb.read_text(source)).write_text(target, overwrite=True)
    assert Path("in/part-00000.txt").read_text() == "a\n"


def test_nor_is_the_input_of_a_loop_or_of_another_result():
    lines = wb.read_text(wb.from_records(["a"]).write_text("in.txt"))
    loop = wb.iterate(wb.from_records(["b"]), lambda state: state.union(lines), times=1)
    with pytest.raises(WriteError, match="is an input"):
        loop.write_text("in.txt", overwrite=True)
    with pytest.raises(WriteError, match="is an input"):
        wb.run_all(lines, wb.from_records([1]).write_text("in.txt", overwrite=True, compute=False))


@pytest.mark.parametrize("path", ["out", "."])
def test_a_folder_of_other_things_is_never_replaced(path):
    wb.from_records([1]).write_text("out")
    Path("out/notes.txt").write_text("mine")
    before = files()
    with pytest.raises(WriteError, match="holds other things"):
        wb.from_records([2]).write_text(path, overwrite=True)
    assert files() == before


def test_nor_is_the_current_folder():
    with pytest.raises(WriteError, match="current folder"):
        wb.from_records([2]).write_text(".", overwrite=True)


def test_a_file_that_appears_during_the_run_is_kept():
    with pytest.raises(WriteError, match="already exists"):
        wb.from_records(["theirs"]).map(Path("out.txt").resolve().write_text).write_text("out.txt")
    assert files() == {"out.txt": "theirs"}


def test_a_private_file_stays_private():
    Path("out.txt").touch(0o600)
    assert wb.from_records([1]).write_text("out.txt", overwrite=True).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("path", ["", None, "http://127.0.0.1/out.csv", "out.xlsx", "out.parquet"])
def test_paths_that_cannot_be_right(path):
    with pytest.raises(UsageError):
        wb.from_records([1]).write_csv(path)


def test_a_task_that_is_redone_writes_once(tmp_path):
    marker = tmp_path / "died"

    def die_once(number):
        if number == 29_000 and not marker.exists():
            marker.touch()
            os._exit(1)
        return number

    path = wb.from_records(range(60_000), partitions=2).map(die_once).write_text("out.txt")
    assert marker.exists()
    assert path.read_text().split() == list(map(str, range(60_000)))


NO_ROOM = """
import os, resource
import workbench as wb
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
noise = lambda _: os.urandom(4000).hex()
for format, ending in dict(csv="csv", json="jsonl", parquet="parquet", excel="xlsx").items():
    for partitions in 1, 8:  # a worker runs out of room, or the kernel does
        pipe = wb.from_records(range(40), partitions=partitions).map(noise)
        try:
            getattr(pipe, f"write_{format}")(f"out.{ending}")
        except wb.WorkbenchError as error:
            print(type(error).__name__, os.listdir())
"""


def test_no_room_on_the_disk():
    done = subprocess.run([sys.executable, "-c", NO_ROOM], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["ResourceError []"] * 8, done.stderr


def test_run_all_runs_shared_steps_once(tmp_path):
    log = tmp_path / "calls"

    def noted(number):
        with log.open("a") as file:
            file.write("x")
        return number

    shared = wb.from_records(range(6)).map(noted)
    output = shared.write_text("out.txt", compute=False)
    assert files() == {}
    answers = wb.run_all(shared.reduce("a + b"), output, shared.filter("_ > 3"), shared)
    assert answers == [[15], Path("out.txt"), [4, 5], list(range(6))]
    assert files() == {"out.txt": "0\n1\n2\n3\n4\n5\n", "calls": "x" * 6}


def test_run_all_writes_every_output_or_none():
    good = wb.from_records([1]).write_text("good.txt", compute=False)
    with pytest.raises(WriteError):
        wb.run_all(good, wb.from_records([1, "a"]).write_parquet("bad.parquet", compute=False))
    with pytest.raises(UsageError, match="overlap"):
        wb.run_all(good, wb.from_records([2]).write_text("./good.txt", compute=False))
    with pytest.raises(UsageError, match="compute=False"):
        wb.run_all(good, Path("written.txt"))
    assert files() == {}
    assert good.compute().read_text() == "1\n"
