"""Figures for scale and faults: memory, wide shuffles, leaks, stopping and starting.

    python benchmarks/scale.py [memory] [wide] [leaks] [stop] [start] [--data FOLDER]

Each measurement runs in a new process. Peak memory is read from /proc, so it needs Linux.
"""

import argparse
import contextlib
import multiprocessing
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

import workbench as wb
from workbench import agg
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options

JOBS = {
    "group": lambda events: events.group_by("user").aggregate(
        n=agg.count(), median=agg.quantile("amount", q=0.5)
    ),
    "group to lists": lambda events: events.group_by("user").to_list(),
    "sort": lambda events: events.sort_by("amount"),
    "distinct": lambda events: events.distinct("(user, time)"),
    "join": lambda events: events.join(events.select("id", paid="amount"), "id"),
}


def event(n):
    mixed = n * 2654435761 % 2**32
    return {
        "id": n,
        "time": 1_700_000_000 + n // 7,
        "user": f"user-{mixed % 1_000_003}",
        "kind": ("view", "click", "buy")[mixed % 3],
        "amount": mixed % 99_991 / 100,
        "page": f"/p/{mixed % 5000}",
    }


def events_file(data, count):
    path = data / f"events-{count}.jsonl"
    if not path.exists():
        starts = wb.from_records(range(0, count, 1000), partitions=16)
        starts.flat_map(lambda start: map(event, range(start, start + 1000))).write_json(path)
    return path


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measured(action):
    """Seconds, CPU seconds, the kernel's peak MB, and the largest peak of its workers."""
    peaks, finished = [0], threading.Event()

    def watch():
        while not finished.wait(0.1):
            for child in psutil.Process().children():
                with contextlib.suppress(OSError, IndexError):
                    peaks.append(peak_megabytes(child))

    warm_up()
    threading.Thread(target=watch, daemon=True).start()
    before, seconds = cpu_seconds(), timed(action)
    finished.set()
    return seconds, cpu_seconds() - before, peak_megabytes(psutil.Process()), max(peaks)


def cpu_seconds():
    kernel = psutil.Process()
    return sum(sum(one.cpu_times()[:4]) for one in (kernel, *kernel.children()))


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def warm_up():
    wb.from_records(range(64), partitions=64).map("_").count()


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def one_job(name, path):
    wb.configure(memory_limit="1GB")
    try:
        return measured(lambda: JOBS[name](wb.read_json(path)).write_json(path.parent / "out"))
    finally:
        shutil.rmtree(path.parent / "out", ignore_errors=True)


def memory(options):
    paths = [events_file(options.data, count) for count in (1_000_000, 10_000_000)]
    print(f"10 million events, {paths[1].stat().st_size / 1e9:.2f} GB of JSON, memory_limit='1GB'")
    print("| Job | 1 million | 10 million | Ratio | CPU ratio | Kernel | Largest worker |")
    print("|---|---|---|---|---|---|---|")
    for name in options.jobs:
        small, small_cpu, _, _ = in_new_process(one_job, name, paths[0])
        large, large_cpu, kernel, worker = in_new_process(one_job, name, paths[1])
        times = f"{small:.1f} s | {large:.1f} s | {large / small:.1f} | {large_cpu / small_cpu:.1f}"
        print(f"| {name} | {times} | {kernel:.0f} MB | {worker:.0f} MB |", flush=True)


def wide_shuffle():
    def shuffle():
        keys = wb.from_records(range(1000), partitions=1000).flat_map("range(_, _ + 3000)")
        _, log = evaluate(keys.group_by(partitions=1000).count().node)
        blocks = (log.shuffles[0].sent > 0).sum()
        print(f"1,000 by 1,000: {len(log.tasks):,} tasks, {blocks:,} blocks")

    print(
        "{:.1f} s, {:.1f} s of CPU; peaks of {:.0f} MB in the kernel, {:.0f} MB in a worker".format(
            *measured(shuffle)
        )
    )


def many_runs():
    def held(runs):
        for _ in range(runs):
            wb.from_records(range(100)).group_by(lambda n: n % 7).count().collect()
        kernel = psutil.Process()
        everyone = [kernel, *kernel.children()]
        return (
            f"{sum(one.memory_info().rss for one in everyone) / 1e6:.1f} MB, "
            f"{sum(one.num_fds() for one in everyone)} open files, {len(everyone)} processes, "
            f"{len(os.listdir(spill))} temporary files"
        )

    with tempfile.TemporaryDirectory() as spill:
        wb.configure(temp_dir=spill)
        print(f"After 100 runs: {held(100)}\nAfter 1,000 more: {held(1000)}")


def stopping():
    endless = wb.from_records(range(8)).map(lambda _: sum(range(10**13))).node
    for how in ("Cancel", "Interrupt"):
        warm_up()
        options = Options()
        stop = (
            options.cancel.set if how == "Cancel" else lambda: os.kill(os.getpid(), signal.SIGINT)
        )
        threading.Timer(1, stop).start()
        started = time.perf_counter()
        with contextlib.suppress(KeyboardInterrupt, wb.WorkbenchError):
            evaluate(endless, options=options)
        print(f"{how}: stopped in {time.perf_counter() - started - 1:.2f} s")


FIRST_ANSWER = """
import time
started = time.perf_counter()
import workbench as wb
imported = time.perf_counter()
wb.from_records([1, 2, 3]).map(lambda n: n + 1).collect()
print(imported - started, time.perf_counter() - started)
"""


def starting():
    outputs = [subprocess.check_output([sys.executable, "-c", FIRST_ANSWER]) for _ in range(5)]
    columns = zip(*(map(float, output.split()) for output in outputs), strict=True)
    print("Import: {:.2f} s; first answer: {:.2f} s".format(*map(statistics.median, columns)))
    warm_up()
    job = wb.from_records([1, 2, 3]).map(lambda n: n + 1).collect
    print(f"Three records, warm: {statistics.median(timed(job) for _ in range(200)) * 1000:.1f} ms")


def main():
    parts = {"wide": wide_shuffle, "leaks": many_runs, "stop": stopping, "start": starting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of memory, {', '.join(parts)}")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "scale-data"))
    options = parser.parse_args()
    if unknown := set(options.parts) - {"memory", *parts}:
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or [*parts, "memory"]:
        if name == "memory":
            options.data.mkdir(parents=True, exist_ok=True)
            memory(options)
        else:
            in_new_process(parts[name])


if __name__ == "__main__":
    main()
