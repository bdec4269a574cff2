"""Figures for a Dask cluster on this machine, beside dask.dataframe where it has the same job.

    python benchmarks/cluster.py [shuffle] [wide] [broadcast] [spill] [costs] [--scale 0.1]

The cluster listens on 127.0.0.1 only. Its scheduler has a process of its own, and each worker a
folder. Every answer is checked. Peak memory is read from /proc, so it needs Linux.
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from scale import in_new_process, peak_megabytes

import workbench as wb
from workbench import agg


def serve(pipe, workers, memory_limit, folder):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=memory_limit,
        local_directory=folder,
        silence_logs=logging.ERROR,
    ) as local:
        pipe.send(local.scheduler_address)
        pipe.recv()


@contextlib.contextmanager
def cluster(workers, memory_limit="2GB"):
    from distributed import Client

    ours, theirs = multiprocessing.Pipe()
    with tempfile.TemporaryDirectory() as folder:
        arguments = theirs, workers, memory_limit, folder
        scheduler = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        scheduler.start()
        try:
            with Client(ours.recv()) as client:
                wb.from_records(range(4096), partitions=8 * workers).map(str).distinct().count()
                yield client
        finally:
            ours.send("stop")
            scheduler.join()


class Cost(NamedTuple):
    seconds: float
    cpu: float
    """Of the kernel, the scheduler and the workers together."""
    scheduler_cpu: float
    kernel_cpu: float
    tasks: int
    moved: int
    """Bytes from worker to worker."""

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu:.1f} s of CPU, {self.tasks:,} tasks"


def totals(client):
    def of_worker(dask_worker):
        return time.process_time(), dask_worker.state.executed_count, moved(dask_worker)

    def moved(worker):
        return worker.transfer_outgoing_bytes_total

    cpu, tasks, sent = map(sum, zip(*client.run(of_worker).values(), strict=True))
    scheduler, kernel = client.run_on_scheduler(lambda: time.process_time()), time.process_time()
    return np.array([time.perf_counter(), cpu + scheduler + kernel, scheduler, kernel, tasks, sent])


def measured(client, job, expected):
    before, answer = totals(client), job()
    *seconds, tasks, moved = totals(client) - before
    assert answer == expected, (answer, expected)
    return Cost(*seconds, int(tasks), int(moved))


def peaks(client):
    kernel, scheduler, *workers = (
        peak_megabytes(psutil.Process(pid))
        for pid in (None, client.run_on_scheduler(os.getpid), *client.run(os.getpid).values())
    )
    return f"peaks of {kernel:.0f} MB in the kernel, {scheduler:.0f} in the scheduler, " + (
        f"{max(workers):.0f} in a worker"
    )


def shuffle(scale):
    """100 mappers by 100 reducers, over Parquet files."""
    import dask.dataframe as dd
    import pandas as pd

    rows, draw = int(4_000_000 * scale), np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(rows), "key": draw.integers(rows // 10, size=rows)})
    frame["value"] = draw.integers(1000, size=rows)
    by_key = frame.groupby("key").value

    with tempfile.TemporaryDirectory() as folder, cluster(2) as client:
        for index, part in enumerate(np.array_split(frame.id, 100)):
            frame.iloc[part].to_parquet(Path(folder, f"{index:03}.parquet"), index=False)

        def ours():
            return wb.read_parquet(folder, partitions=100)

        def theirs():
            # A projection would otherwise make Dask fuse the files into fewer partitions.
            return dd.from_map(pd.read_parquet, sorted(Path(folder).iterdir()))

        def our_squares(aggregator):
            grouped = ours().group_by("key").aggregate(x=aggregator)
            return grouped.aggregate(agg.sum("x * x")).item()

        def squares(series):
            return (series * series).sum().compute()

        def our_join():
            right = ours().select("id", other="value")
            joined = ours().join(right, "id", strategy="shuffle")
            return joined.aggregate(agg.sum("value * other")).item()

        def their_join():
            right = theirs()[["id", "value"]].rename(columns={"value": "other"})
            joined = theirs().merge(right, on="id", broadcast=False)
            return (joined.value * joined.other).sum().compute()

        jobs = {
            "sum by key": (
                lambda: our_squares(agg.sum("value")),
                lambda: squares(theirs().groupby("key").value.sum(split_out=100)),
                (by_key.sum() ** 2).sum(),
            ),
            "median by key": (
                lambda: our_squares(agg.quantile("value", q=0.5)),
                lambda: squares(theirs().groupby("key").value.median(split_out=100)),
                (by_key.median() ** 2).sum(),
            ),
            "join": (our_join, their_join, (frame.value**2).sum()),
            "sort": (
                lambda: ours().sort_by("key").aggregate(agg.last("key")).item(),
                lambda: (
                    theirs().sort_values("key").map_partitions(lambda p: p.key.tail(1)).compute()
                ).iloc[-1],
                frame.key.max(),
            ),
        }
        print(f"100 by 100, {rows:,} rows, 2 workers; the better of two runs")
        print(
            "| Job | Workbench | dask.dataframe | Time ratio | CPU ratio |\n|---|---|---|---|---|"
        )
        for name, (*both, expected) in jobs.items():
            a, b = (min(measured(client, job, expected) for _ in range(2)) for job in both)
            ratios = f"{a.seconds / b.seconds:.2f} | {a.cpu / b.cpu:.2f}"
            print(f"| {name} | {a} | {b} | {ratios} |", flush=True)


def wide(scale):
    """1,000 mappers by 1,000 reducers. `scale.py wide` has the same job on the local pool."""
    count = int(1000 * scale)
    keys = wb.from_records(range(count), partitions=count).flat_map("range(_, _ + 3000)")
    with cluster(8) as client:
        cost = measured(
            client,
            lambda: sum(n for _, n in keys.group_by(partitions=count).count().collect()),
            3000 * count,
        )
        print(f"{count:,} by {count:,} on 8 workers: {cost}; {peaks(client)}")


def broadcast(scale):
    size, workers = int(40_000 * scale), 4
    table = wb.from_records(range(size)).map(lambda n: {"k": n, "blob": os.urandom(1000)})
    facts = wb.from_records(range(size), partitions=64).map(lambda n: {"k": n})
    joined = facts.join(table, "k", strategy="broadcast").aggregate(agg.sum("len(blob)"))
    with cluster(workers) as client:
        cost = measured(client, joined.item, 1000 * size)
    copies = cost.moved / (1000 * size)
    print(f"A broadcast of {size / 1000:.0f} MB to 64 tasks on {workers} workers: {cost}; ", end="")
    print(f"it crossed {copies:.1f} times in all")


def spill(scale):
    """Three times the memory of two workers, in few enough partitions that tasks must spill."""
    rows = int(2_400_000 * scale) // 1000 * 1000

    def thousand(start):
        ids = range(start, start + 1000)
        return [{"id": n, "key": n * 7919 % 100_003, "blob": os.urandom(1000)} for n in ids]

    blobs = wb.from_records(range(0, rows, 1000), partitions=8).flat_map(thousand)
    numbers = wb.from_records(range(0, rows, 1000)).flat_map("range(_, _ + 1000)").select(id="_")
    jobs = {
        "group": blobs.group_by("key").to_list().flat_map("value"),
        "sort": blobs.sort_by("key"),
        "join": blobs.join(numbers, "id", strategy="shuffle"),
    }
    with cluster(2, "400MB") as client:
        workers = set(client.nthreads())
        print(f"{rows / 1e6:.1f} GB on two workers of 400 MB")
        for name, pipe in jobs.items():
            cost = measured(client, pipe.aggregate(agg.sum("len(blob)")).item, 1000 * rows)
            print(f"  {name}: {cost}", flush=True)

        def through_a_bag():
            bag = blobs.repartition(max(1, rows // 20_000)).to_bag()
            return bag.map(lambda record: len(record["blob"])).sum().compute()

        print(f"  to_bag: {measured(client, through_a_bag, 1000 * rows)}")
        print(f"  {peaks(client)}; {len(workers - set(client.nthreads()))} workers were lost")


def costs(scale):
    """The unit costs from which to estimate a larger cluster's limits."""
    count = int(2000 * scale)
    with cluster(2) as client:
        one = wb.from_records([1]).map("_")
        seconds = [measured(client, one.count, 1).seconds for _ in range(20)]
        print(f"A job of one task: {1000 * statistics.median(seconds):.0f} ms")
        many = wb.from_records(range(count), partitions=count).map("_")
        cost = measured(client, many.count, count)
        scheduler, kernel = (1000 * cpu / count for cpu in (cost.scheduler_cpu, cost.kernel_cpu))
        print(f"CPU a task: {scheduler:.2f} ms in the scheduler, {kernel:.2f} ms in the kernel")
        keys = wb.from_records(range(60), partitions=60).flat_map("range(600)")
        cost = measured(client, keys.group_by().count().count, 600)
        print(f"CPU a block, with no merge round: {1e6 * cost.cpu / 3600:.0f} us in all, ", end="")
        print(f"{1e6 * cost.kernel_cpu / 3600:.0f} us in the kernel")
        size = int(400 * scale)
        blobs = wb.from_records(range(size), partitions=8).map(lambda n: (n, bytes(1_000_000)))
        cost = measured(client, blobs.group_by_key().to_list().count, size)
        print(f"CPU a GB shuffled: {1000 * cost.cpu / size:.1f} s")


def run(part, scale):
    warnings.simplefilter("ignore")
    part(scale)


def main():
    parts = {part.__name__: part for part in (shuffle, wide, broadcast, spill, costs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each job's size")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        in_new_process(run, parts[name], options.scale)


if __name__ == "__main__":
    main()
