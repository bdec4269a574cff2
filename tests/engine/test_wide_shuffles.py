"""With many reducers, blocks go through a merge round. That changes no answer and no picture."""

import random

import pytest

import workbench as wb
from workbench import agg
from workbench.engine.driver import job
from workbench.engine.options import Options
from workbench.engine.tasks import segments, sorting

draw = random.Random(0)
KEYS = [0, 0, None, "a", 1.0, 1, *range(300)]
ROWS = [{"k": draw.choice(KEYS), "v": i} for i in range(3000)]
LEFT = wb.from_chunks([ROWS[:100], [], ROWS[100:2500], ROWS[2500:2501], ROWS[2501:]])
RIGHT = wb.from_records([{"k": k, "w": str(k)} for k in range(0, 400, 2)] * 2, partitions=3)
GROUPED = LEFT.group_by("k", partitions=70)


def observed(pipe):
    options = Options(inline=True, measure=True, record_traffic=True)
    (result,), measured = job.evaluate(pipe.node, options=options)
    (log,) = measured.shuffles
    loads = [(one.records, one.keys, one.top_keys) for one in log.reducers]
    return repr(result.chunks()), log.sent.tolist(), log.traffic, loads, len(measured.tasks)


@pytest.mark.parametrize("small", [10**9, 200], ids=["every mapper", "the small mappers"])
@pytest.mark.parametrize(
    "pipe",
    [
        GROUPED.aggregate(n=agg.count(), mean=agg.mean("v"), last=agg.last("v")),
        GROUPED.to_list(),
        LEFT.join(RIGHT, "k", how="outer", strategy="shuffle", partitions=70),
        LEFT.join(RIGHT, "k", how="outer", strategy="skew", partitions=70),
    ],
    ids=lambda pipe: pipe.call.label,
)
def test_a_merge_round_changes_nothing(pipe, small, monkeypatch):
    monkeypatch.setattr(segments, "_SMALL_BLOCK", small)
    merged = observed(pipe)
    monkeypatch.setattr(segments, "_SMALL_BLOCK", 0)
    assert merged == observed(pipe)


def test_merge_tasks_keep_to_the_budget_and_the_order(monkeypatch):
    lists = LEFT.group_by("k", value="v", partitions=600).to_list()
    monkeypatch.setattr(job, "_LARGEST_BUDGET", 20_000)
    (result,), _ = job.evaluate(lists.node, options=Options(inline=True))
    assert dict(result.rows()) == dict(wb.single_machine(lists))


def test_frames_grow_far_more_slowly_than_mappers_times_reducers(monkeypatch):
    written, add = [], segments.FrameWriter.add
    monkeypatch.setattr(segments.FrameWriter, "add", lambda *a: written.append(0) or add(*a))
    counts = wb.from_records(range(100), partitions=100).flat_map("range(1000)").group_by().count()
    (result,), measured = job.evaluate(counts.node, options=Options(inline=True))
    assert sorted(result.rows()) == [(key, 100) for key in range(1000)]
    assert (measured.shuffles[0].sent > 0).sum() > 9000
    assert len(written) < 1500


@pytest.mark.parametrize("budget", [10**9, 20_000])
@pytest.mark.parametrize("rows", [ROWS, ROWS[:5], []], ids=len)
def test_a_wide_sort_is_stable_and_even_and_its_picture_true(rows, budget, monkeypatch):
    monkeypatch.setattr(job, "_LARGEST_BUDGET", budget)
    source = wb.from_records(rows, partitions=64)
    pipe = source.sort_by(lambda row: row["v"] * 7 % 11 or None, descending=True)
    options = Options(inline=True, measure=True, record_traffic=True)
    (result,), measured = job.evaluate(pipe.node, options=options)
    assert result.rows() == wb.single_machine(pipe)
    assert max(map(len, result.partitions)) - min(map(len, result.partitions)) <= 1
    mapper_of = {row["v"]: index for index, rows in enumerate(source.chunks()) for row in rows}
    (log,) = measured.shuffles
    for reducer, chunk in enumerate(result.chunks()):
        for mapper in range(64):
            sent = [row for row in chunk if mapper_of[row["v"]] == mapper]
            assert [row for _, row in log.traffic[mapper][reducer]] == sent
            assert log.sent[mapper, reducer] == len(sent)


@pytest.mark.parametrize("budget", [30_000, 1 << 29])
@pytest.mark.parametrize("frame_bytes", [1, 20_000, 1 << 29])
@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_is_stable_and_even_however_its_runs_are_framed(
    budget, frame_bytes, descending, monkeypatch
):
    monkeypatch.setattr(job, "_LARGEST_BUDGET", budget)
    monkeypatch.setattr(sorting, "_SMALL_FRAME_BYTES", frame_bytes)
    pipe = LEFT.sort_by("v % 3", descending=descending, partitions=7)
    (result,), _ = job.evaluate(pipe.node, options=Options(inline=True))
    assert result.rows() == sorted(ROWS, key=lambda row: row["v"] % 3, reverse=descending)
    assert max(map(len, result.chunks())) < 1.2 * len(ROWS) / 7
