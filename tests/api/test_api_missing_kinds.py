"""Every library's NaN is missing, not only the float."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench import agg


@pytest.mark.parametrize("copies", [1, 800])
@pytest.mark.parametrize(
    ("gap", "low", "high"),
    [
        (pd.NaT, pd.Timestamp("2020"), pd.Timestamp("2021")),
        (pd.NA, 1, 2),
        (Decimal("NaN"), Decimal(1), Decimal(2)),
        (np.datetime64("NaT", "D"), np.datetime64("2020-01-01"), np.datetime64("2021-01-01")),
    ],
    ids=["NaT", "NA", "Decimal", "numpy"],
)
def test_a_gap_is_skipped_sorts_last_and_matches_nothing(run, gap, low, high, copies):
    pipe = wb.from_records([{"v": v} for v in (gap, high, low)] * copies, partitions=1)
    summary = pipe.aggregate(n=agg.count("v"), low=agg.min("v"), first=agg.first("v"))
    assert run(summary) == [{"n": 2 * copies, "low": low, "first": high}]
    assert run(pipe.sort_by("v").map("v"))[: 2 * copies] == [low] * copies + [high] * copies
    assert len(run(pipe.drop_missing("v"))) == 2 * copies
    for strategy in "broadcast", "shuffle":
        assert len(run(pipe.join(pipe.limit(3), "v", strategy=strategy))) == 2 * copies
