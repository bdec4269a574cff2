"""Aggregators, for `aggregate` and `assign`. Each takes the function or expression first."""

from typing import TYPE_CHECKING

from workbench.core.exports import on_first_use

if TYPE_CHECKING:
    from workbench.agg.approximate import (
        approx_distinct,
        approx_quantile,
        bloom,
        count_min,
        heavy_hitters,
    )
    from workbench.agg.custom import Aggregator, monoid
    from workbench.agg.exact import (
        all,
        any,
        concat,
        correlation,
        count,
        count_distinct,
        first,
        frequencies,
        histogram,
        last,
        max,
        max_by,
        mean,
        median,
        min,
        min_by,
        quantile,
        std,
        sum,
        to_list,
        to_set,
        top_k,
        var,
    )
    from workbench.agg.windows import cumulative, dense_rank, lag, lead, rank, rolling, row_number

__all__ = [
    "Aggregator",
    "all",
    "any",
    "approx_distinct",
    "approx_quantile",
    "bloom",
    "concat",
    "correlation",
    "count",
    "count_distinct",
    "count_min",
    "cumulative",
    "dense_rank",
    "first",
    "frequencies",
    "heavy_hitters",
    "histogram",
    "lag",
    "last",
    "lead",
    "max",
    "max_by",
    "mean",
    "median",
    "min",
    "min_by",
    "monoid",
    "quantile",
    "rank",
    "rolling",
    "row_number",
    "std",
    "sum",
    "to_list",
    "to_set",
    "top_k",
    "var",
]

_HOMES = {
    "approximate": "approx_distinct approx_quantile bloom count_min heavy_hitters",
    "custom": "Aggregator monoid",
    "exact": "all any concat correlation count count_distinct first frequencies histogram last max "
    "max_by mean median min min_by quantile std sum to_list to_set top_k var",
    "windows": "cumulative dense_rank lag lead rank rolling row_number",
}

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)

    def __dir__() -> list[str]:
        return __all__
