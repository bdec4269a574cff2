import time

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
    cache, built = stage_cache.StageCache(), []
    monkeypatch.setattr(stage_cache, "_LINGER", 600)
    for stage in "aaba":
        with cache.in_use(stage):
            cache.get(stage, 0, lambda stage=stage: built.append(stage))
    assert built == list("aba")
    monkeypatch.setattr(stage_cache, "_LINGER", 0)
    with cache.in_use("a"):
        pass
    while cache._values:
        time.sleep(0.01)


@pytest.mark.parametrize("partitions", [1, 5, 70])
def test_a_sample_drawn_on_the_workers_is_the_oracles(partitions, monkeypatch):
    monkeypatch.setattr(selection, "_DRAWS_PER_TASK", 200)
    numbers = wb.from_records(range(2000), partitions=partitions)
    repeats = numbers.map("_ % 700").group_by().count().map("key % 50")
    for pipe in (numbers.sample(0.3, seed=2), repeats.sample(0.3, seed=2)):
        assert sorted(pipe.collect()) == sorted(wb.single_machine(pipe))
