"""`explain()` and a run follow one stage plan."""

import random

import pytest

import workbench as wb
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.plan.stages import partitions_of, plan_stages

BALANCED = wb.partitioners.Balanced()
OTHER = wb.from_records([(0, 0), (1, 1)], partitions=2)


def deep(pipe):
    for _ in range(70):
        pipe = pipe.map(lambda pair: pair)
    return pipe


STEPS = [
    lambda p: p.map(lambda pair: pair),
    deep,
    lambda p: p.reduce_by_key("a + b"),
    lambda p: p.reduce_by_key("a + b", partitions=5),
    lambda p: p.group_by("key", partitioner=BALANCED).count(),
    lambda p: p.sort_by("value"),
    lambda p: p.sort_by("value").limit(1000),
    lambda p: p.repartition(2),
    lambda p: p.union(p),
    lambda p: p.sample(0.9, seed=1),
    lambda p: p.cache(),
    lambda p: p.join(OTHER.map("_"), "key", how="semi", strategy="broadcast"),
    lambda p: p.join(OTHER.map("_"), "key", how="semi", strategy="shuffle"),
]


@pytest.mark.parametrize("seed", range(60))
def test_a_run_has_the_tasks_and_shuffles_that_were_explained(seed):
    draw, pipe = random.Random(seed), wb.from_records([(n % 4, n) for n in range(20)], partitions=3)
    for step in draw.sample(STEPS, 3):
        pipe = step(pipe)
    pipe = pipe.map(lambda pair: pair)
    stages = plan_stages(pipe.node)
    (result,), measured = evaluate(pipe.node, options=Options(inline=True, optimise=False))
    assert len(result.partitions) == partitions_of(pipe.node)
    assert len(measured.tasks) == sum(stage.partitions for stage in stages)
    mappers = sum(stage.partitions for stage in stages if stage.shuffles)
    assert sum(len(log.mappers) for log in measured.shuffles) == mappers


def test_a_key_that_is_sampled_first_counts_once():
    def key(n):
        wb.increment("keys")
        return n % 3

    counts = wb.from_records(range(20)).group_by(key, partitioner=BALANCED).count()
    _, measured = evaluate(counts.node, options=Options(inline=True))
    assert sum(topics["counter", "keys"] for topics in measured.tallies.values()) == 20
