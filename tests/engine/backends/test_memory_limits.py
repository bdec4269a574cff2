import os
import resource
import time
from collections import Counter

import pytest
from fault_tools import run_script

import workbench as wb
from workbench.core.errors import RecordError, ResourceError, UsageError
from workbench.engine.driver.job import evaluate

COUNT = 150_000


def events():
    """300 MB of records, which no process may hold at once."""
    numbers = wb.from_records(range(COUNT), partitions=40)
    return numbers.map(lambda n: {"n": n, "k": n * 7919 % 50_000, "text": f"{n:2000}"})


@pytest.mark.parametrize(
    ("job", "expected", "limit"),
    [
        (lambda e: e.group_by("k", partitions=1).map_groups(len).map("value"), {3: 50_000}, 300),
        (lambda e: e.sort_by("k", partitions=1).map("len(text)"), {2000: COUNT}, 300),
        (lambda e: e.distinct("n", partitions=1).map(len), {3: COUNT}, 300),
        (lambda e: e.join(e, "n", partitions=1).map(len), {5: COUNT}, 500),
    ],
    ids=["group", "sort", "distinct", "join"],
)
def test_a_reducer_larger_than_memory_spills(job, expected, limit, spill):
    wb.configure(memory_limit=f"{limit}MB")
    assert Counter(job(events()).collect()) == expected
    assert os.listdir(spill) == []


def test_a_key_too_large_for_memory_is_explained(spill):
    wb.configure(memory_limit="200MB")
    with pytest.raises(ResourceError, match="one key is too large"):
        events().group_by("1").map_groups(lambda _: time.sleep(600)).count()
    assert os.listdir(spill) == []
    assert wb.from_records([1]).count() == 1


def test_a_collect_too_large_for_memory_is_refused(spill):
    wb.configure(memory_limit="200MB")
    with pytest.raises(ResourceError, match=r"result would take .* memory_limit"):
        events().collect()
    assert os.listdir(spill) == []


def test_memory_that_an_earlier_run_kept_is_not_held_against_the_next():
    wb.from_records([1, 2]).map(lambda _: setattr(os, "kept", b"x" * 300_000_000)).count()
    wb.configure(memory_limit="200MB")
    assert wb.from_records([1, 2]).map(lambda _: hasattr(os, "kept")).collect() == [False, False]


def test_a_task_that_fits_a_new_worker_is_not_refused_on_a_used_one(spill):
    def hold(_):
        held = b"x" * 400_000_000
        time.sleep(0.2)
        return len(held)

    wb.configure(workers=1, memory_limit="600MB")
    wb.from_records([1]).map(lambda _: setattr(os, "left", b"x" * 220_000_000)).count()
    assert wb.from_records([1]).map(hold).collect() == [400_000_000]


def test_spilled_files_go_after_an_error(spill):
    with pytest.raises(RecordError):
        wb.from_records(range(400_000)).sort_by("-_").map("1 / _").count()
    assert os.listdir(spill) == []


def test_a_full_disk_is_explained(tmp_path):
    code = """
        import os, workbench as wb
        os.mkdir("spill")
        wb.configure(workers=1, temp_dir="spill")
        numbers, table = wb.from_records(range(800_000), partitions=2).map(str), b"x" * 2**21
        for action in (
            numbers.sort_by("_").count,
            numbers.cache().count,
            numbers.map(lambda n: len(table)).count,
            lambda: numbers.write_text("out.txt"),
        ):
            try:
                action()
            except wb.WorkbenchError as error:
                print("Free some space" in str(error) or error)
        print(sorted(os.listdir()), os.listdir("spill"), numbers.count())
    """

    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    printed = run_script(tmp_path, code, preexec_fn=small_files_only)
    assert printed == ["True"] * 4 + ["['script.py', 'spill'] [] 800000"]


def test_a_wide_shuffle_takes_a_task_for_each_mapper_and_reducer():
    keys = wb.from_records(range(1000), partitions=1000).flat_map("range(_ % 50, 1000, 50)")
    (counts,), log = evaluate(keys.group_by(partitions=1000).count().node)
    assert sorted(counts.rows()) == [(key, 20) for key in range(1000)]
    assert len(log.tasks) == 2000


def test_configure_changes_only_what_is_named(spill):
    assert wb.configure(memory_limit="1GB").memory_limit == 10**9
    settings = wb.configure(workers=1)
    assert (settings.workers, settings.memory_limit, settings.temp_dir) == (1, 10**9, str(spill))
    assert len(set(wb.from_records(range(4)).map(lambda _: os.getpid()).collect())) == 1


@pytest.mark.parametrize(
    "bad",
    [
        *({"workers": value} for value in (0, 1.5, "2", 10**6)),
        *({"memory_limit": v} for v in ("lots", 5, "", [], float("inf"), float("nan"), "-1GB")),
        *({"temp_dir": value} for value in ("no such folder", "", 3.5)),
    ],
    ids=str,
)
def test_bad_settings_are_refused_and_change_nothing(bad):
    before = wb.configure()
    with pytest.raises(UsageError, match=next(iter(bad))):
        wb.configure(**{"workers": 7, **bad})
    assert wb.configure() == before
