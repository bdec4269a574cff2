import time
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import workbench as wb
from workbench.engine.driver import selection
from workbench.engine.tasks import stage_cache
from workbench.engine.tasks.frames import FrameWriter, load


@pytest.mark.parametrize("inline_bytes", [0, 10**9])
def test_arrays_come_back_equal_aligned_and_private(inline_bytes, tmp_path):
    grid = np.arange(30_000.0).reshape(100, 300)
    arrays = [np.ones(20_001, np.uint8), grid, grid.T, grid[::2, ::3], np.arange(3), grid[:0]]
    texts = pa.array(map(str, range(9000)))
    writer = FrameWriter(str(tmp_path), inline_bytes)
    for value in ("odd", (arrays, texts)):
        writer.add(value, 1, 0)
    writer.close()
    for _ in range(2):
        loaded, loaded_texts = load(writer.frames[1])
        assert loaded_texts == texts
        for array, original in zip(loaded, arrays, strict=True):
            assert array.flags.aligned and np.array_equal(array, original)
            array += 1
    assert load(writer.frames[0]) == "odd"


def test_a_shared_value_lasts_for_its_stage(monkeypatch):
    cache, built, now = stage_cache.StageCache(), [], [0]
    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda _: time.sleep(0.01))
    monkeypatch.setattr(stage_cache, "time", clock)
    for stage in "aaba":
        with cache.in_use(stage):
            cache.get(stage, 0, lambda stage=stage: built.append(stage))
    assert built == list("aba")
    now[0] = 60
    while cache._values:  # an idle worker lets go of it
        time.sleep(0.01)


@pytest.mark.parametrize("partitions", [1, 5, 70])
def test_a_sample_drawn_on_the_workers_is_the_oracles(partitions, monkeypatch):
    monkeypatch.setattr(selection, "_DRAWS_PER_TASK", 200)
    numbers = wb.from_records(range(2000), partitions=partitions)
    repeats = numbers.map("_ % 700").group_by().count().map("key % 50")
    for pipe in (numbers.sample(0.3, seed=2), repeats.sample(0.3, seed=2)):
        assert sorted(pipe.collect()) == sorted(wb.single_machine(pipe))
