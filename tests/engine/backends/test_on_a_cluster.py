"""A real `dask scheduler` and two `dask worker` processes on the loopback interface."""

import gc
import importlib.util
import os
import random
import shutil
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.bag
import distributed
import pytest
from fault_tools import dying_once, wait_for

import workbench as wb
from workbench import agg
from workbench.core.errors import Cancelled, RecordError, ResourceError, WorkerError
from workbench.engine.backends import remote
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options

ROWS = [{"k": ("a", None, "c", ("a", None))[i % 7 % 4], "g": i % 5, "v": i} for i in range(600)]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self._start("scheduler", "--port", "0")
        self.client = distributed.Client(scheduler_file=folder / "scheduler.json", timeout=200)

    def _start(self, *command):
        home = self.folder / f"home-{len(self.processes)}"
        home.mkdir()
        variables = {"PYTHONHASHSEED": str(len(self.processes) + 1), "TMPDIR": str(home)}
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        options += ["--scheduler-file", self.folder / "scheduler.json"]
        with open(home / "log", "w") as log:
            self.processes.append(
                subprocess.Popen(
                    [sys.executable, "-m", "dask", *command, *options],
                    cwd=home,
                    env=os.environ | variables,
                    stderr=log,
                )
            )

    def staff(self):
        """Bring the workers up to two. Each new one has a hash seed of its own."""
        for _ in range(2 - sum(worker.poll() is None for worker in self.processes[1:])):
            self._start("worker", "--nthreads", "1", "--no-nanny")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.client.close()
    for process in cluster.processes:
        process.kill()
        process.wait()


@pytest.fixture
def client(running, monkeypatch):
    for wait in ("cluster.GRACE", "cluster.PATIENCE", "monitor.WAIT_FOR_WORKERS"):
        monkeypatch.setattr(f"workbench.engine.backends.{wait}", 200)  # for a slow machine
    wait_for(lambda: running.staff() or len(running.client.nthreads()) == 2)
    return running.client


def locally(pipe):
    return evaluate(pipe.node, options=Options(inline=True))[0][0].rows()


def chains():
    rows = wb.from_records(ROWS, partitions=3)
    names = wb.from_records([{"k": "a", "name": "A"}, {"k": "z", "name": "Z"}])
    pairs = rows.map("(k, v)")
    return {
        "per record": rows.filter("v % 2").assign(w="v * 2").flat_map(lambda r: [r, r]),
        "group": rows.group_by("k").aggregate(n=agg.count(), m=agg.quantile("v", q=0.5)),
        "balanced": rows.group_by("g", partitioner=wb.partitioners.Balanced()).count(),
        "sorted groups": rows.group_by("k").sorted_by("-v").limit(2),
        "share": rows.assign(total=agg.sum("v")),
        "sort": rows.sort_by("g", descending=True),
        "limit": rows.sample(0.5, seed=1).union(rows).repartition(5).limit(400),
        "distinct": rows.distinct("(k, g)"),
        "parse": rows.map("f'n={v}'").parse(r"n=(?P<n>\d+)"),
        "cogroup": pairs.cogroup(pairs),
        "bag": wb.from_bag(dask.bag.range(9, npartitions=2).repartition(npartitions=3)),
        "iterate": wb.iterate(pairs, lambda p: p.reduce_by_key("a + b").map_values("_+1"), times=3),
        **{
            strategy: rows.join(names, "k", how="left", strategy=strategy)
            for strategy in ("shuffle", "broadcast", "skew")
        },
    }


@pytest.mark.parametrize("name", chains())
def test_every_kind_of_step_gives_the_same_answer(client, name):
    assert chains()[name].collect() == locally(chains()[name])


def test_work_runs_on_the_clusters_workers(client, spill):
    pids = wb.from_records(range(8), partitions=8).map(lambda _: os.getpid()).collect()
    assert set(pids) <= set(client.run(os.getpid).values())
    assert len(set(client.run(hash, "seed").values())) == 2
    wait_for(lambda: not any(client.has_what().values()))


def test_runs_show_the_same_pictures_and_progress(client):
    counts, seen = wb.from_records(ROWS).group_by("k").count(), []
    options = Options(measure=True, inline=True)
    expected = evaluate(counts.node, options=options)[1].shuffles[0].sent
    run = counts.run()
    assert run.shuffles[0].matrix.to_numpy().tolist() == expected.tolist()
    assert "<img" in run.html()
    assert counts.compare().ok
    evaluate(counts.node, options=Options(on_progress=seen.append))
    assert [(one.stage, one.done) for one in seen] == [(s, d) for s in (0, 1) for d in range(5)]


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_files_are_written_and_read(client, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = wb.from_records(ROWS).drop("k")
    for path in ("parts", f"one.{kind}"):
        getattr(rows, f"write_{kind}")(path)
        assert getattr(wb, f"read_{kind}")(path).collect() == locally(rows)


def test_cache_and_to_bag(client):
    kept = wb.from_records(range(4)).map(lambda _: random.random()).cache()
    assert kept.collect() == kept.collect() == kept.to_bag().compute()
    counts = wb.from_records("abca").group_by().count()
    assert counts.to_bag().compute() == counts.collect()


def test_errors_name_the_record_and_keep_their_class(client):
    class Refused(Exception):
        pass

    def refuse(record):
        raise Refused(record)

    with pytest.raises(RecordError, match="on the record 'a'") as caught:
        wb.from_records("abcd").map(refuse).collect()
    assert type(caught.value.__cause__) is Refused


def test_an_exception_that_cannot_be_pickled_still_names_the_record(client):
    def refuse(record):
        raise ValueError(threading.Lock())

    with pytest.raises(RecordError, match="on the record 'a'"):
        wb.from_records("a").map(refuse).collect()


def test_a_cache_whose_data_the_cluster_dropped_is_rebuilt(client):
    kept = wb.from_records(range(4)).map("_ + 1").cache()
    assert kept.count() == 4
    client.cancel([distributed.Future(key, client) for key in list(client.futures)], force=True)
    assert kept.collect() == [1, 2, 3, 4]


def test_shuffle_data_does_not_pass_through_the_kernel(client):
    blobs = wb.from_records(range(1000)).map(lambda n: (n, os.urandom(50_000)))
    tracemalloc.start()
    try:
        assert blobs.group_by_key().to_list().count() == 1000
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def on_workers(client, measure):
    return sum(client.run(lambda dask_worker: measure(dask_worker)).values())


@pytest.mark.parametrize("reducers", [20, 100], ids=["direct", "merge round"])
def test_tasks_grow_with_mappers_plus_reducers(client, reducers):
    keys = wb.from_records(range(100), partitions=100).flat_map("range(1000)")
    before = on_workers(client, lambda worker: worker.state.executed_count)
    counts = keys.group_by(partitions=reducers).count().collect()
    assert sorted(counts) == [(key, 100) for key in range(1000)]
    assert on_workers(client, lambda worker: worker.state.executed_count) - before < 300


@pytest.mark.parametrize("how", ["join", "function"])
def test_a_broadcast_crosses_to_each_worker_once(client, how):
    blobs = {n: random.Random(n).randbytes(10_000) for n in range(200)}
    facts = wb.from_records([{"k": n} for n in blobs], partitions=20)
    table = wb.from_records([{"k": n, "blob": blob} for n, blob in blobs.items()])
    joined = facts.join(table, "k", strategy="broadcast").map("len(blob)")
    sizes = joined if how == "join" else facts.map(lambda row: len(blobs[row["k"]]))
    before = on_workers(client, lambda worker: worker.transfer_outgoing_bytes_total)
    assert sum(sizes.collect()) == 2_000_000
    moved = on_workers(client, lambda worker: worker.transfer_outgoing_bytes_total) - before
    assert moved < 2_400_000


def test_tasks_spill_to_their_workers_folders_which_are_left_empty(client, monkeypatch):
    monkeypatch.setattr("workbench.engine.driver.job._LARGEST_BUDGET", 500_000)
    monkeypatch.setattr("workbench.engine.backends.bundling.LARGEST_BUNDLE", 400_000)
    monkeypatch.setattr("workbench.engine.backends.cluster._BUNDLES_MEMORY", 0)

    def spilled(pair):
        folder = Path(distributed.get_worker().local_directory)
        return pair[0], len(pair[1]), any(folder.glob("workbench-*/*"))

    blobs = wb.from_records(range(6000)).map(lambda n: (n % 300, b"%1000d" % n))
    found = blobs.group_by_key(partitions=7).to_list().map(spilled).sort_by("_").collect()
    assert found == [(key, 20, True) for key in range(300)]
    gc.collect()
    homes = client.run(lambda dask_worker: dask_worker.local_directory).values()
    wait_for(lambda: not any(any(Path(home).glob("workbench-*")) for home in homes))


def test_a_large_bag_stays_with_the_workers(client):
    blobs = wb.from_records(range(20), partitions=5).map(lambda n: bytes([n]) * 1_000_000)
    tracemalloc.start()
    try:
        bag = blobs.repartition(21).to_bag()
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    gc.collect()
    assert bag.pluck(0).compute() == wb.from_bag(bag).map("_[0]").collect() == list(range(20))


def test_files_that_were_cleaned_away_are_made_again(client):
    def clean(dask_worker):
        for folder in Path(dask_worker.local_directory).glob("workbench-*"):
            shutil.rmtree(folder)

    def between_stages(progress):
        if (progress.stage, progress.done) == (1, 0):
            client.run(clean)

    counts = wb.from_records(ROWS).group_by("k").count()
    (result,), _ = evaluate(counts.node, options=Options(on_progress=between_stages))
    assert result.rows() == locally(counts)


def test_a_worker_that_stays_paused_ends_the_run(client, monkeypatch):
    def pause(dask_worker, status):
        dask_worker.memory_manager.memory_pause_fraction = False
        dask_worker.status = distributed.Status[status]

    monkeypatch.setattr("workbench.engine.backends.monitor.WAIT_FOR_WORKERS", 0.1)
    client.run(pause, status="paused")
    try:
        with pytest.raises(ResourceError, match=r"paused .* for lack of memory"):
            wb.from_records([1]).count()
    finally:
        client.run(pause, status="running")


def test_workers_with_another_version_are_refused(client, monkeypatch):
    monkeypatch.setitem(remote.versions(), "Python", "2.7")
    with pytest.raises(WorkerError, match=r"has Python 3\.\d+, and this machine 2\.7"):
        wb.from_records([1]).count()


def test_cancel_frees_the_workers(client, tmp_path):
    def spin(n):
        (tmp_path / str(n)).touch()
        while True:
            time.sleep(0.01)

    options = Options()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(evaluate, wb.from_records(range(4)).map(spin).node, options=options)
        wait_for(lambda: len(os.listdir(tmp_path)) == 2)
        options.cancel.set()
        assert isinstance(run.exception(), Cancelled)
    assert wb.from_records(range(4)).count() == 4


def test_a_task_that_starts_after_its_stage_was_stopped_does_nothing():
    remote.stop([("stopped stage", 0)])
    assert remote.run(remote.Order(("stopped stage", 0), None, {}, []), b"", []) is None


def test_a_worker_that_lacks_the_file_says_what_to_do(client, tmp_path):
    path = tmp_path / "here.txt"
    path.write_text("a\n")
    lines = wb.read_text(path, partitions=1)
    options = Options(on_progress=lambda _: path.unlink(missing_ok=True))
    with pytest.raises(wb.WorkbenchError, match="every worker must see the file"):
        evaluate(lines.node, options=options)


def test_a_worker_that_lacks_the_package_says_what_to_do(client):
    def hide():
        sys.hidden = sys.modules.get("workbench") or importlib.import_module("workbench")
        sys.modules["workbench"] = None

    address = min(client.nthreads())
    client.run(hide, workers=[address])
    try:
        with pytest.raises(WorkerError, match=f"missing on {address}. Install"):
            wb.from_records([1]).collect()
    finally:
        client.run(lambda: sys.modules.update(workbench=sys.hidden), workers=[address])


def test_a_worker_killed_mid_shuffle(client, tmp_path):
    rows = wb.from_records(range(60_000), partitions=6).map("(str(_ % 1000), f'{_:50}')")
    grouped = rows.group_by_key().to_list()
    assert grouped.map(dying_once(tmp_path / "died")).collect() == locally(grouped)
    assert len(client.nthreads()) == 1


def test_redone_work_in_another_order_loses_and_doubles_nothing(client, tmp_path):
    sets = wb.from_records(range(4)).flat_map(lambda n: {f"{n}-{i}" for i in range(500)})
    dying = dying_once(tmp_path / "died", lambda word: word.startswith("3-"))
    assert sorted(sets.repartition(7).map(dying).collect()) == sorted(locally(sets))
    assert len(client.nthreads()) == 1


def test_a_record_that_always_kills_names_its_partition(client, running):
    poisoned = wb.from_records(range(4)).map(lambda n: os._exit(1) if n == 2 else n)
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(poisoned.collect)
        wait_for(lambda: running.staff() or run.done())
    with pytest.raises(WorkerError, match=r"Partition (\d or )*2( or \d)* of .* killed its worker"):
        run.result()


def test_losing_every_worker_ends_the_run(client, monkeypatch):
    monkeypatch.setattr("workbench.engine.backends.monitor.WAIT_FOR_WORKERS", 0.5)
    with pytest.raises(WorkerError, match=r"Every worker .* died .* partitions 0 unfinished"):
        wb.from_records([1]).map(os._exit).collect()
