"""Each sketch against its stated bound, with its states cut, pickled and merged as in a run."""

import datetime
import os
import pickle
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest

from workbench import agg
from workbench.agg import sketches
from workbench.agg.hashing import fingerprint
from workbench.agg.structural import Together
from workbench.batch import Groups, Values
from workbench.core.errors import UsageError

WORDS = [f"w{rank}" for rank in np.random.default_rng(0).zipf(1.2, 40_000).tolist()]


def in_pieces(fold, values, pieces):
    states = []
    for piece in range(pieces):
        own = values[len(values) * piece // pieces : len(values) * (piece + 1) // pieces]
        states += fold.fold_groups(Values(own), Groups(np.zeros(len(own), np.intp), 1)).rows()
    return fold.present(reduce(fold.merge, pickle.loads(pickle.dumps(states)), fold.zero()))


def one_by_one(fold, values):
    return fold.present(reduce(fold.add, values, fold.zero()))


@pytest.fixture(params=["one by one", 1, 7, 100])
def apply(request):
    if request.param == "one by one":
        return one_by_one
    return lambda fold, values: in_pieces(fold, values, request.param)


@pytest.mark.parametrize(("size", "error"), [(1000, 0.02), (50_000, 0.02), (20_000, 0.1)])
def test_approx_distinct(apply, size, error):
    values, fold = (
        [f"user{n}" for n in range(size)] + ["user0", None],
        agg.approx_distinct(error=error),
    )
    result = apply(fold, values)
    assert abs(result - size) <= (error * size if size > 1000 else 0)
    assert fold.agrees(result, values)
    assert not fold.agrees(round(size * (1 + 2 * error)), values)


@pytest.mark.parametrize("shape", ["lognormal", "sorted", "few values", "two clusters"])
def test_approx_quantile(apply, shape):
    rng = np.random.default_rng(1)
    values = {
        "lognormal": rng.lognormal(0, 3, 20_000),
        "sorted": np.arange(20_000),
        "few values": rng.integers(0, 5, 20_000) / 10,
        "two clusters": rng.normal(size=20_000) + 1e9 * (rng.random(20_000) < 0.49),
    }[shape].tolist()
    qs = np.array([0, 0.01, 0.25, 0.5, 0.9, 0.999, 1])
    fold = agg.approx_quantile(q=qs)
    result = apply(fold, values)
    assert (np.quantile(values, np.clip(qs - 0.01, 0, 1)) - 1e-12 <= result).all()
    assert (np.quantile(values, np.clip(qs + 0.01, 0, 1)) + 1e-12 >= result).all()
    assert fold.agrees(result, values)
    assert not fold.agrees(result[::-1], values)


def test_heavy_hitters(apply):
    fold, exact = agg.heavy_hitters(k=5, error=0.005), Counter(WORDS)
    result = apply(fold, WORDS)
    assert [word for word, _ in result] == [word for word, _ in exact.most_common(5)]
    assert all(abs(count - exact[word]) <= 0.005 * len(WORDS) for word, count in result)
    assert fold.agrees(result, WORDS)
    assert not fold.agrees(result[1:], WORDS)


def test_heavy_hitters_keep_their_type_among_many_rare_values(apply):
    day = datetime.date(2024, 2, 29)
    values = [value for n in range(10_000) for value in (n, (day, None))]
    fold = agg.heavy_hitters(k=3, error=0.01)
    result = apply(fold, values)
    assert result[0][0] == (day, None)
    assert fold.agrees(result, values)


def test_count_min(apply):
    fold, exact = agg.count_min(), Counter(WORDS)
    table = apply(fold, WORDS)
    excesses = np.array([table[word] - count for word, count in exact.items()])
    assert excesses.min() >= 0
    assert (excesses > 0.001 * len(WORDS)).mean() <= 0.01
    assert table.total == len(WORDS)
    assert pickle.loads(pickle.dumps(table)) == table == in_pieces(fold, WORDS, 3)
    assert fold.agrees(table, WORDS)
    assert not fold.agrees(table, [*WORDS[1:], *["other"] * 100])


def test_count_min_uses_the_same_cells_on_every_platform():
    (cells,) = one_by_one(agg.count_min(), ["tea"]).tables.values()
    assert cells.argmax(axis=1).tolist() == [2166, 542, 1447, 762, 2671]  # DataSketches' on Linux


def test_bloom(apply):
    values, fold = list(range(10_000)), agg.bloom(capacity=10_000, error=0.01)
    seen = pickle.loads(pickle.dumps(apply(fold, values)))
    assert all(value in seen for value in values)
    assert sum(-value in seen for value in range(1, 20_001)) / 20_000 < 0.013
    assert None not in seen
    assert fold.agrees(seen, values)
    assert not fold.agrees(seen, values[100:])


def test_a_bloom_filter_is_overfilled_only_by_choice(monkeypatch):
    monkeypatch.setattr(sketches, "BLOOM_CAPACITY", 5000)
    assert 0 in one_by_one(agg.bloom(capacity=5000), range(5000))
    assert 0 in one_by_one(agg.bloom(capacity=100), range(6000))
    with pytest.raises(UsageError, match="larger capacity="):
        one_by_one(agg.bloom(capacity=5000), range(6000))


def test_a_state_stays_small():
    for fold in (agg.approx_distinct(), agg.heavy_hitters()):
        assert len(pickle.dumps(fold.fold(list(range(100_000))))) < 300_000


def test_sketches_are_the_same_in_processes_with_other_hash_seeds():
    script = """
import functools, hashlib, pickle
from workbench import agg
words = [f"w{n * n % 9973 % (n + 1)}" for n in range(20_000)]
def result(fold, values):
    states = [pickle.loads(pickle.dumps(fold.fold(values[i::4]))) for i in range(4)]
    return fold.present(functools.reduce(fold.merge, states))
print(result(agg.approx_distinct(), words), result(agg.heavy_hitters(error=0.01), words))
print(result(agg.approx_quantile(), [int(word[1:]) for word in words]))
for fold in agg.count_min(), agg.bloom():
    print(hashlib.sha256(pickle.dumps(result(fold, words))).hexdigest())
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "12"
    )
    assert first == second != b""


def test_only_equal_values_share_a_fingerprint():
    kinds = [
        [1, 1.0, True, np.int64(1), Decimal(1), np.True_],
        [0.5, Fraction(1, 2), Decimal("0.50"), np.float32(0.5)],
        [0.0, -0.0],
        [(1, float("nan")), (1.0, float("nan"))],
        [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}],
        *(
            [value]
            for value in (-1, -2, 2**61, 2**60, "1", b"1", (1,), [1], "plumless", "buckeroo")
        ),
    ]
    prints = [set(map(fingerprint, kind)) for kind in kinds]
    assert {len(same) for same in prints} == {1}
    assert len(set.union(*prints)) == len(kinds)


def test_beside_a_sketch_the_exact_parts_must_be_exact():
    both = Together({"n": agg.count(), "kinds": agg.approx_distinct()})
    values = [both.input(n) for n in range(500)]
    assert both.agrees({"n": 500, "kinds": 501}, values) is True
    assert both.agrees({"n": 501, "kinds": 500}, values) is False
    assert both.agrees({"n": 500, "kinds": 600}, values) is False
    assert Together({"n": agg.count()}).agrees({"n": 1}, [(None,)]) is None


def test_a_value_with_no_stable_hash_is_refused():
    with pytest.raises(UsageError, match="cannot be a key"):
        agg.approx_distinct().fold([object()])
