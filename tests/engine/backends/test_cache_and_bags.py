import gc
import os
import shutil
import tracemalloc
from dataclasses import dataclass

import dask.bag
import pytest
from dask.callbacks import Callback
from fault_tools import dying_once

import workbench as wb


@pytest.fixture
def logged(tmp_path):
    """A function that changes nothing, and how many times it has been called."""
    log = tmp_path / "calls"
    log.touch()

    def unchanged(record):
        with log.open("a") as file:
            file.write(".")
        return record

    return unchanged, lambda: log.stat().st_size


def test_a_cache_is_reused(logged):
    unchanged, calls = logged

    @dataclass
    class Row:
        k: int

    rows = wb.from_records([Row(1), Row(2), Row(1)]).map(unchanged).map("{'k': k, 'v': 1}")
    kept = rows.group_by("k").aggregate(n=wb.agg.sum("v")).sort_by("k").cache()
    assert kept.collect() == [{"k": 1, "n": 2}, {"k": 2, "n": 1}]
    assert kept.map("n").collect() == [2, 1]
    kept.take(1), kept.run(), kept.join(kept, "k").count(), kept.to_code()
    assert calls() == 3


def test_a_cache_is_rebuilt_when_its_file_or_a_variable_changes(tmp_path, logged):
    unchanged, calls = logged
    path, scale = tmp_path / "a.txt", 1
    path.write_text("1\n")
    kept = wb.read_text(path).map(unchanged).map(lambda line: int(line) * scale).cache()
    assert (kept.item(), kept.item(), kept.collect(), calls()) == (1, 1, [1], 1)
    path.write_text("2\n")
    assert (kept.collect(), kept.collect(), calls()) == ([2], [2], 2)
    scale = 10
    assert (kept.collect(), kept.collect(), calls()) == ([20], [20], 3)


def test_a_caches_files_go_with_it(spill):
    kept = wb.from_records(range(400_000)).map(str).cache()
    assert kept.count() == 400_000
    (folder,) = spill.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert os.listdir(folder)
    shutil.rmtree(folder)  # as the system's cleaner might
    assert kept.map(int).reduce("a + b").item() == sum(range(400_000))
    del kept
    gc.collect()
    assert os.listdir(spill) == []


def test_a_failed_cache_keeps_nothing(spill):
    with pytest.raises(wb.WorkbenchError):
        wb.from_records(range(400_000)).map("1 / (_ - 399_999)").cache().count()
    assert os.listdir(spill) == []


@pytest.mark.parametrize("scheduler", ["sync", "threads", "processes"])
def test_to_bag_on_each_scheduler(scheduler, tmp_path, spill):
    (tmp_path / "a.txt").write_text("a b\nb c\n")
    words = wb.read_text(tmp_path / "a.txt").flat_map("words(_)")
    odd = wb.from_chunks([[(len, "abc")], [], [("x", 0)]])
    large = wb.from_records(range(100_000), partitions=2).sort_by("-_")
    pipes = [words, words.group_by().count(), odd, odd.map("[_]"), large]
    bags = [pipe.to_bag() for pipe in pipes]
    assert os.listdir(spill) == []
    assert [bag.npartitions for bag in bags] == [len(pipe.chunks()) for pipe in pipes]
    computed = dask.compute(*bags, bags[0].map(str.upper), scheduler=scheduler, num_workers=1)
    assert list(computed) == [*(pipe.collect() for pipe in pipes), list("ABBC")]


def test_to_bag_reports_a_failing_record():
    with pytest.raises(wb.WorkbenchError, match="failed on the record 0") as caught:
        wb.from_records([0]).map(lambda n: 1 / n).to_bag().compute(scheduler="sync")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("scheduler", ["sync", "processes"])
def test_a_large_bag_stays_on_disk_for_as_long_as_it_is_used(scheduler, spill):
    blobs = wb.from_records(range(20), partitions=10).map(lambda n: bytes([n]) * 1_000_000)
    tracemalloc.start()
    try:
        firsts = blobs.repartition(5).to_bag().pluck(0)
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()
    gc.collect()
    assert firsts.compute(scheduler=scheduler, num_workers=1) == list(range(20))
    del firsts
    gc.collect()
    assert os.listdir(spill) == []


def test_from_bag_keeps_partitions_and_runs_on_the_workers(logged, tmp_path):
    unchanged, calls = logged
    bag = dask.bag.range(6, npartitions=2).map(unchanged).map(dying_once(tmp_path / "died"))
    assert wb.from_bag(bag).chunks() == [[0, 1, 2], [3, 4, 5]]
    before = calls()
    assert wb.from_bag(bag.repartition(npartitions=6)).collect() == list(range(6))
    assert calls() == before + 6
    assert wb.from_bag(bag, partitions=3).chunks() == [[0, 1], [2, 3], [4, 5]]
    assert os.getpid() not in wb.from_bag(bag.map(lambda _: os.getpid())).collect()
    counts = wb.from_records("abca").group_by().count()
    assert wb.from_bag(counts.to_bag()).collect() == counts.collect()
    assert wb.from_bag(bag).map("_ + 1").check() is not None


@pytest.mark.parametrize("partitions", [2, 4])
def test_a_failing_bag_gives_its_cause(partitions):
    bag = dask.bag.range(4, npartitions=2).map(lambda n: 1 / n).repartition(npartitions=partitions)
    with pytest.raises(wb.WorkbenchError, match="The bag failed: ZeroDivisionError"):
        wb.from_bag(bag).collect()


def test_dasks_own_diagnostics_see_the_tasks():
    started = []
    with Callback(pretask=lambda key, *_: started.append(key)):
        wb.from_records(range(3)).map("_").count()
    assert len(started) == 3


@pytest.mark.parametrize(("function", "calls"), [("value + 1", 2), (lambda _: os.getpid(), 8)])
def test_light_tasks_share_a_call_unless_they_run_the_users_code(function, calls):
    started, counts = [], wb.from_records(range(200), partitions=1).group_by(partitions=8).count()
    with Callback(pretask=lambda key, *_: started.append(key)):
        assert counts.map(function).count() == 200
    assert len(started) == 1 + calls
