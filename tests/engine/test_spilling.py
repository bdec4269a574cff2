"""With room for only a few records at a time, every shuffle still gives the same answer."""

import random
from collections import Counter

import pytest

import workbench as wb
from workbench import agg
from workbench.engine.driver import job

draw = random.Random(0)
LEFT = wb.from_records(
    [{"k": draw.choice([0, None, draw.randrange(9000)]), "v": i} for i in range(40_000)],
    partitions=2,
)
RIGHT = wb.from_records([{"k": k, "w": str(k)} for k in range(0, 12_000, 2)] * 2, partitions=2)


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(job, "_LARGEST_BUDGET", 400_000)


@pytest.mark.parametrize(
    "pipe",
    [
        LEFT.group_by("k").aggregate(n=agg.count(), total=agg.sum("v"), last=agg.last("v")),
        LEFT.group_by("k", value="v").to_list(),
        LEFT.distinct("k"),
        *(
            LEFT.join(RIGHT, "k", how=how, strategy=strategy)
            for how in ("outer", "anti")
            for strategy in ("auto", "shuffle", "skew")
        ),
        RIGHT.join(LEFT, "k", how="semi", strategy="skew"),
    ],
    ids=lambda pipe: pipe.call.label,
)
def test_shuffles_that_spill(pipe):
    run = pipe.run()
    assert Counter(map(repr, run.collect())) == Counter(map(repr, wb.single_machine(pipe)))
    assert run.shuffles[0].matrix.to_numpy().sum() == run.shuffles[0].records_sent


@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_that_spills_is_stable_and_even(descending):
    pipe = LEFT.sort_by("k", descending=descending, partitions=3)
    chunks = pipe.chunks()
    assert [record for chunk in chunks for record in chunk] == wb.single_machine(pipe)
    assert max(map(len, chunks)) < 1.1 * 40_000 / 3
