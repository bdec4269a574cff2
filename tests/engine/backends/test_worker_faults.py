import multiprocessing
import os
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from fault_tools import dying_once, hanging, is_gone, pids_in, run_script, start_script, wait_for

import workbench as wb
from workbench.core.errors import Cancelled, RecordError, WorkerError
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options

ROWS = [{"k": 0 if i % 3 else i % 50, "v": i} for i in range(3000)]
NAMES = [{"k": k, "name": f"n{k}"} for k in range(50)]
SHUFFLES = {
    "group": lambda rows: rows.group_by("k", value="v").to_list(),
    "sort": lambda rows: rows.sort_by("k"),
    "repartition": lambda rows: rows.repartition(7),
    "skew join": lambda rows: rows.join(wb.from_records(NAMES), "k", strategy="skew"),
}


def worker_pids():
    return set(wb.from_records(range(4)).map(lambda _: os.getpid()).collect())


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_killed_mappers_and_reducers_are_redone(shuffle, tmp_path):
    rows, shuffled = wb.from_records(ROWS, partitions=4), SHUFFLES[shuffle]
    mapped = rows.map(dying_once(tmp_path / "mapper", lambda row: row["v"] == 1700))
    answer = shuffled(mapped).map(dying_once(tmp_path / "reducer")).collect()
    assert sorted(os.listdir(tmp_path)) == ["mapper", "reducer"]
    assert answer == shuffled(rows).collect()
    assert Counter(map(repr, answer)) == Counter(map(repr, wb.single_machine(shuffled(rows))))


def test_redone_work_is_counted_and_written_once(tmp_path):
    def chain(marker):
        numbers = wb.from_records(range(100_000), partitions=2)
        dying = numbers.map(dying_once(tmp_path / marker, lambda n: n == 90_000))
        return dying.filter("1 / (_ % 60_000)", on_error="trap")

    run = chain("first").group_by("_ % 3").count().run()
    assert (run.shuffles[0].records_in, len(run.trapped)) == (99_998, 2)
    with pytest.warns(wb.TrappedWarning):
        folder = chain("second").write_text(tmp_path / "out")
    lines = [line for part in sorted(folder.iterdir()) for line in part.read_text().split()]
    assert lines == [str(n) for n in range(100_000) if n % 60_000]
    assert sorted(os.listdir(tmp_path)) == ["first", "out", "second"]


def test_a_record_that_always_kills_names_its_partition(spill):
    with pytest.raises(WorkerError, match=r"Partition 2 of .*map.* killed its worker"):
        wb.from_records(range(4)).map(lambda n: os._exit(3) if n == 2 else n).collect()
    assert os.listdir(spill) == []
    assert wb.from_records([1, 2]).count() == 2


def test_workers_that_died_while_idle_are_not_blamed_on_a_record():
    wb.configure(workers=3)
    pids = worker_pids()
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, pids)))
    _, measured = evaluate(wb.from_records([1]).map("_").node)
    assert [task.attempts for task in measured.tasks] == [1]


def test_the_first_failing_record_is_reported(monkeypatch):
    monkeypatch.setattr("workbench.engine.backends.local.PATIENCE", 200)
    for _ in range(5):
        with pytest.raises(RecordError) as caught:
            wb.from_records("abcdefgh", partitions=8).map(int).collect()
        assert caught.value.record == "a"


def test_a_failure_stops_the_other_partitions(tmp_path):
    hang = hanging(tmp_path)

    def fail_or_hang(n):
        return hang(n) if n == 0 else wait_for(lambda: pids_in(tmp_path)) / 0

    with pytest.raises(RecordError):
        wb.from_records([0, 1]).map(fail_or_hang).collect()
    assert all(map(is_gone, pids_in(tmp_path)))


def test_cancel_stops_the_workers(tmp_path, spill):
    options = Options()
    with ThreadPoolExecutor(1) as thread:
        node = wb.from_records(range(8)).map(hanging(tmp_path)).node
        running = thread.submit(evaluate, node, options=options)
        wait_for(lambda: pids_in(tmp_path))
        options.cancel.set()
        assert isinstance(running.exception(), Cancelled)
    assert all(map(is_gone, pids_in(tmp_path)))
    assert os.listdir(spill) == []
    assert wb.from_records([1, 2]).count() == 2


def test_runs_in_threads_do_not_disturb_each_other():
    def job(n):
        if n % 4 == 3:
            with pytest.raises(RecordError):
                wb.from_records(range(50)).map("1 / _").count()
        return dict(wb.from_records(range(100 * n)).group_by(lambda x: x % n).count().collect())

    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(job, range(1, 13)))
    assert answers == [dict.fromkeys(range(n), 100) for n in range(1, 13)]


def test_many_runs_leak_nothing(tmp_path):
    code = """
        import gc, os, psutil, threading, workbench as wb
        wb.configure(workers=2, temp_dir=".")

        def held(runs):
            for _ in range(runs):
                wb.from_records(range(9), partitions=2).group_by("_ % 3").count().count()
            gc.collect()
            me = psutil.Process()
            return len(gc.get_objects()), me.num_fds(), threading.active_count(), me.children()

        (objects, *before), (later_objects, *after) = held(10), held(100)
        assert after == before and later_objects < objects + 100, (objects, later_objects)
        print(os.listdir())
    """
    assert run_script(tmp_path, code) == ["['script.py']"]


def test_a_function_that_forks_gets_one_answer():
    def fork(n):
        if child := os.fork():
            return os.waitpid(child, 0) and n
        sys.exit()

    assert wb.from_records([1, 2]).map(fork).collect() == [1, 2]
    assert wb.from_records([1, 2]).map("_ * 3").collect() == [3, 6]


def test_a_function_that_exits_names_its_record():
    numbers = wb.from_records([1, 2])
    with pytest.raises(wb.WorkbenchError, match=r"reduce.*SystemExit.* the record 2"):
        numbers.reduce(lambda a, b: sys.exit(3)).collect()
    with pytest.raises(wb.WorkbenchError, match=r"flat_map.*SystemExit.* the record 1"):
        numbers.flat_map(lambda n: (sys.exit(3) for _ in "a")).collect()


def test_workers_have_the_scripts_arguments_but_not_its_input(tmp_path):
    code = """
        import subprocess, sys, workbench as wb
        wb.configure(workers=1)
        read = lambda _: (sys.argv, sys.stdin.read(), subprocess.check_output("cat"))
        print(wb.from_records([1]).map(read).item(), sys.stdin.read())
    """
    (tmp_path / "input").write_text("mine")
    with open(tmp_path / "input") as stdin:
        assert run_script(tmp_path, code, stdin=stdin) == ["(['script.py'], '', b'') mine"]


def test_a_forked_script_exits_quietly_and_leaves_its_parents_things(tmp_path):
    code = """
        import os, sys, workbench as wb
        wb.configure(workers=1, temp_dir=".")
        kept = wb.from_records([1]).map(lambda _: os.urandom(1 << 18)).cache()  # in a file
        look = lambda: (kept.item(), kept.map(lambda _: os.getpid()).item(), sorted(os.listdir()))
        before = look()
        if not (child := os.fork()):
            sys.exit(wb.from_records([1, 2]).map("_").count())
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), look() == before)
    """
    quiet = os.environ | {"PYTHONWARNINGS": "ignore::DeprecationWarning"}
    assert run_script(tmp_path, code, env=quiet) == ["2 True"]


@pytest.mark.parametrize("call", ["os.mkdir", "os.scandir", "pool.ThreadPoolExecutor.submit"])
def test_an_interrupt_just_after_a_call_leaves_nothing(call, tmp_path):
    code = f"""
        import os, workbench as wb
        from workbench.engine.backends import pool
        wb.configure(workers=1, temp_dir=".")
        numbers, real = wb.from_records([1, 2]).map("_"), {call}

        def interrupted(*arguments):
            {call} = real
            real(*arguments)
            raise KeyboardInterrupt

        {call} = interrupted
        try:
            numbers.count()
        except KeyboardInterrupt as error:
            kept = error  # as a notebook keeps it
            print(os.listdir(), numbers.count())
    """
    unwritten = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    assert run_script(tmp_path, code, env=unwritten) == ["['script.py'] 2"]


def _count_in_child():
    assert wb.from_records([1, 2]).map("_").count() == 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_starts_workers_of_its_own():
    pids = worker_pids()
    child = multiprocessing.get_context("fork").Process(target=_count_in_child)
    child.start()
    child.join(200)
    child.kill()
    assert child.exitcode == 0
    assert worker_pids() == pids


BUSY = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    import os, subprocess, workbench as wb
    wb.configure(workers=2, temp_dir="spill é")
    kept = wb.from_records(range(100_000)).cache()
    kept.count()

    def hold_the_interpreter(_):
        helper = subprocess.Popen(["sleep", "600"])
        open(f"pids/{helper.pid}", "w").close()
        open(f"pids/{os.getpid()}", "w").close()
        return sum(range(10**13))

    try:
        kept.map(hold_the_interpreter).collect()
    except KeyboardInterrupt:
        print(len(os.listdir("spill é")), kept.count())
"""


@pytest.fixture
def busy_script(tmp_path):
    (tmp_path / "spill é").mkdir()
    (tmp_path / "pids").mkdir()
    with start_script(tmp_path, BUSY, start_new_session=True) as script:
        try:
            wait_for(lambda: len(pids_in(tmp_path / "pids")) == 4)
            yield script
        finally:
            script.kill()


def test_an_interrupt_stops_the_work_and_the_next_run_succeeds(busy_script, tmp_path):
    os.killpg(busy_script.pid, signal.SIGINT)
    assert busy_script.communicate(timeout=200) == ("1 100000\n", "")
    wait_for(lambda: all(map(is_gone, pids_in(tmp_path / "pids"))))
    assert os.listdir(tmp_path / "spill é") == []


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_a_killed_kernel(kill, busy_script, tmp_path):
    children = [child.pid for child in psutil.Process(busy_script.pid).children(recursive=True)]
    kill(busy_script.pid, signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, children)))
    assert os.listdir(tmp_path / "spill é") == []


def test_a_script_needs_no_main_guard_and_its_workers_stay_light(tmp_path):
    (tmp_path / "a.csv").write_text("k,v\na,1\nb,\na,3\n")
    (tmp_path / "a.jsonl").write_text('{"k": "a", "w": 1}\n')
    wb.from_records(NAMES).write_parquet(tmp_path / "a.parquet")
    code = """
        import sys, workbench as wb
        wb.configure(workers=1)
        print("once", flush=True)
        wb.from_records(["printed"]).map(print).collect()
        rows = wb.read_csv("a.csv").join(wb.read_json("a.jsonl"), "k").sort_by("v").distinct("v")
        print(rows.group_by("k").aggregate(m=wb.agg.mean("v")).collect())
        wb.read_parquet("a.parquet").collect()
        wb.read_text("a.csv").flat_map("words(_)").group_by().count().run()
        rows.write_csv("b.csv"), rows.write_json("b.jsonl")
        heavy = {"pandas", "matplotlib", "ipywidgets", "dask"}
        print(wb.from_records([1]).flat_map(lambda _: heavy & set(sys.modules)).collect())
    """
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    printed = run_script(tmp_path, code, env=buffered)
    assert printed == ["once", "printed", "[{'k': 'a', 'm': 2.0}]", "[]"]


def test_a_script_ends_without_waiting_for_a_run_in_the_background(tmp_path):
    code = """
        import contextlib, os, threading, time, workbench as wb

        def run():
            with contextlib.suppress(wb.WorkbenchError):
                wb.from_records([1]).map(lambda _: os.mkdir("began") or time.sleep(600)).collect()

        wb.configure(workers=1)
        wb.from_records([1]).map("_").run(lose_worker=True)
        threading.Thread(target=run, daemon=True).start()
        while not os.path.exists("began"):
            time.sleep(0.01)
        print("ended")
    """
    assert run_script(tmp_path, code) == ["ended"]


def test_as_on_windows_a_folder_in_use_goes_at_exit_and_any_text_can_be_printed(tmp_path):
    code = """
        import os, shutil, workbench as wb
        wb.configure(workers=1, temp_dir=".")
        shutil.rmtree = lambda *_, **__: None
        wb.from_records([chr(0x6F22)]).map(print).count()
        print(len(os.listdir()))
    """
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert run_script(tmp_path, code, env=narrow) == ["\\u6f22", "2"]
    assert os.listdir(tmp_path) == ["script.py"]
