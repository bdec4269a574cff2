"""What other tools call our steps, so that an error can name ours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NoReturn

from workbench.core.errors import nearest

_WINDOWS = {
    "assign(name=agg.lag(of))": "shift diff lag lead",
    "assign(name=agg.rank())": "rank",
    "assign(name=agg.cumulative(aggregator))": "cumsum cummax cummin expanding accumulate scanleft",
    "assign(name=agg.rolling(aggregator, size=))": "rolling over window",
}
_OURS = {
    "flat_map(f)": "flatten flatmapvalues paralleldo",
    "map(f)": "apply starmap pluck keyby keys values",
    "filter(f)": "where query remove",
    "group_by(key).reduce(f)": "foldby foldbykey",
    "group_by(key).aggregate(...)": "aggregatebykey combinebykey sumbykey",
    "group_by(key).count()": "frequencies countbykey countbyvalue valuecounts",
    "reduce(f, zero=)": "fold foldleft reduction treereduce",
    "aggregate(agg.sum()), or another aggregator": "agg sum mean min max var std stats",
    "sort_by(key)": "sort orderby sortbykey sortvalues sorted",
    "sort_by(key, descending=True).limit(n)": "topk top takeordered nlargest",
    "collect()": "compute tolist",
    "take(n)": "head first show",
    "to_pandas()": "todataframe todf",
    "distinct()": "unique dropduplicates",
    "drop_missing()": "dropna",
    "assign(name=...)": "withcolumn mutate",
    "rename(mapping)": "withcolumnrenamed",
    "unpivot()": "melt",
    "cache()": "persist",
    "chunks()": "glom",
    "repartition(n)": "coalesce",
    "union(other)": "concat unionall",
    "join(other, on)": "merge",
    "join_by_key(other, how=)": "leftouterjoin rightouterjoin fullouterjoin subtractbykey",
    "write_text(path)": "saveastextfile totextfiles",
    "write_csv(path)": "tocsv",
    "write_json(path)": "tojson",
    "write_parquet(path)": "toparquet",
    "count()": "size",
    "subtract(other)": "except exceptall minus difference",
    "intersect(other)": "intersection intersectall",
    "cross(other)": "cartesian crossjoin product",
    "join_asof(other, on, by=)": "mergeasof asofjoin asof",
    "fill_missing(name=value)": "fillna fillnull fillnan replacena",
    "unnest(field)": "jsonnormalize normalize",
    "split(field, sep, into=)": "separate",
    "describe()": "summary summarize info",
    "schema": "dtypes printschema",
    "to_arrow()": "toarrowtable",
    "plot()": "hist",
    "group_by(key).pivot(column, aggregator)": "pivot pivottable pivotwider crosstab unstack",
    "sort_by(key).assign(n=agg.row_number())": "zipwithindex withrowindex",
    **{f"sort_by(key).{ours}": theirs for ours, theirs in _WINDOWS.items()},
}
_OURS_FOR_GROUPS = {
    "aggregate(agg.sum()), or another aggregator": "agg sum mean median min max var std nunique",
    "count()": "size",
    "limit(n)": "head first",
    "map_groups(f)": "apply map mapvalues",
    "assign(name=aggregator)": "transform",
    "sorted_by(key)": "sort sortby sortvalues orderby",
    "reduce(f, zero=)": "fold foldleft",
    "to_list()": "list collectlist",
    "pivot(column, aggregator)": "unstack pivottable",
    "sorted_by(key).assign(n=agg.row_number())": "cumcount",
    **{f"sorted_by(key).{ours}": theirs for ours, theirs in _WINDOWS.items()},
}
_OURS_FOR_SOURCES = {
    "from_records": "fromsequence fromlist parallelize frompandas fromdataframe bag range",
    "read_text": "textfile wholetextfiles",
    "read_json": "readjsonl readndjson",
    "read_excel": "readxlsx",
    "read_csv": "readtsv readtable",
}
_OURS_FOR_AGGREGATORS = {
    "mean": "avg average",
    "count": "size len",
    "std": "stddev stdev",
    "var": "variance",
    "quantile": "percentile",
    "approx_quantile": "percentileapprox",
    "correlation": "corr",
    "count_distinct": "nunique",
    "approx_distinct": "approxcountdistinct hll",
    "frequencies": "valuecounts mode",
    "to_list": "list collectlist arrayagg",
    "to_set": "set unique distinct collectset",
    "concat": "join stringagg",
    "min_by": "argmin idxmin",
    "max_by": "argmax idxmax",
    "top_k": "top nlargest",
    "lag": "shift",
    "row_number": "cumcount",
    "cumulative": "cumsum cummax cummin expanding running",
    "rolling": "moving sliding",
}
_TABLES = {
    "Pipe": _OURS,
    "Grouped": _OURS_FOR_GROUPS,
    "workbench": _OURS_FOR_SOURCES,
    "agg": _OURS_FOR_AGGREGATORS,
}


def refuse(owner: str, names: Iterable[str], name: str, otherwise: str = "") -> NoReturn:
    """Raise the AttributeError for `name`, with our spelling if it is another tool's."""
    folded = name.replace("_", "").lower()
    public = [attribute for attribute in names if not attribute.startswith("_")]
    ours = [attribute for attribute in public if attribute.replace("_", "") == folded]
    ours += [spelling for spelling, theirs in _TABLES[owner].items() if folded in theirs.split()]
    if name.startswith("_"):
        otherwise = ""
    elif ours:
        otherwise = f"Use {ours[0]}."
    elif meant := nearest(name, public):
        otherwise = f"Did you mean {meant}?"
    raise AttributeError(f"{owner} has no attribute {name!r}. {otherwise}".rstrip())
