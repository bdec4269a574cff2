"""A `LocalCluster`, whose nannies replace a worker that dies."""

import logging
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest
from fault_tools import die_once, dying_once, is_gone, wait_for

import workbench as wb
from workbench.core.errors import Cancelled
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("workers"),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_cancelling_reducers_frees_the_workers_and_their_files(client, tmp_path):
    def spin(pair):
        (tmp_path / str(os.getpid())).touch()
        while True:
            time.sleep(0.01)

    def files(dask_worker):
        return [name for name in os.listdir(dask_worker.local_directory) if "workbench" in name]

    options, counts = Options(), wb.from_records(range(99)).group_by().count()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(evaluate, counts.map(spin).node, options=options)
        wait_for(lambda: os.listdir(tmp_path))
        options.cancel.set()
        cancelled = run.exception()
    assert isinstance(cancelled, Cancelled)
    assert counts.count() == 99
    wait_for(lambda: not any(client.run(files).values()))  # though the traceback is still held


@pytest.mark.parametrize("dies_in", ["mapper", "reducer"])
def test_only_the_mappers_on_a_killed_worker_are_redone(client, tmp_path, dies_in):
    def calls():
        lines = (tmp_path / "log").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def logged(n):
        with open(tmp_path / "log", "a") as log:
            print(n, os.getpid(), file=log)
        if dies_in == "mapper" and sum(pid == os.getpid() for _, pid in calls()) == 3:
            die_once(tmp_path / "died")
        time.sleep(0.05)
        return n

    client.wait_for_workers(2, timeout=200)
    numbers = wb.from_records(range(8), partitions=8).map(logged).flat_map("range(_, _ + 50)")
    counts = numbers.group_by().count().map(dying_once(tmp_path / "died")).collect()
    assert dict(counts) == Counter(k for n in range(8) for k in range(n, n + 50))
    times, first_on = Counter(n for n, _ in calls()), dict(reversed(calls()))
    redone = {n for n in times if times[n] > 1}
    lost = {n for n, pid in first_on.items() if is_gone(pid)}
    assert (tmp_path / "died").exists()
    assert redone <= lost
    # By the time that a reducer dies, its worker's blocks may have crossed to the other.
    assert dies_in == "reducer" or (redone == lost and len(lost) == 3)
