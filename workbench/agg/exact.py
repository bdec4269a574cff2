"""The exact aggregators, by the names that users call. Each skips missing values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from workbench.agg.base import Given
from workbench.agg.conditions import countable, only
from workbench.agg.gather import Concat, ToList
from workbench.agg.moments import Correlation, Variance
from workbench.agg.picks import Extreme, ExtremeBy, First, Last, TopK
from workbench.agg.quantiles import Quantile, levels
from workbench.agg.sums import Count, CountRecords, Mean, Sum
from workbench.agg.tallies import CountDistinct, Frequencies, Histogram, ToSet, Truth
from workbench.core.arguments import whole_number
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.expr.expression import as_function
from workbench.expr.functions import Constant
from workbench.plan.aggregator import Fold


@step("agg")
def count(of: Given = None, *, where: Given = None) -> Fold:
    """The number of records, or of the values of `of` that are not missing.

    >>> wb.from_records([7, None]).aggregate(agg.count()).item()
    2
    >>> wb.from_records([7, 1, 9]).aggregate(agg.count(where="_ > 5")).item()
    2

    Holds one number a key.
    """
    if of is None:
        return CountRecords() if where is None else only(where, Count(Constant(True)))
    return only(where, Count(countable(as_function(of))))


@step("agg")
def sum(of: Given = None, *, where: Given = None) -> Fold:
    """The total, rounded once at the end. Tuples and dicts are added part by part.

    >>> wb.from_records([(1, 0.5), (2, 0.25)]).aggregate(agg.sum()).item()
    (3, 0.75)

    Holds one total a key. With no values it is 0.
    """
    return only(where, Sum(as_function(of)))


@step("agg")
def mean(of: Given = None, *, where: Given = None) -> Fold:
    """The average; `None` if there are no values.

    >>> wb.from_records([1, None, 2]).aggregate(agg.mean()).item()
    1.5

    Holds a few numbers a key.
    """
    return only(where, Mean(as_function(of)))


@step("agg")
def var(of: Given = None, *, where: Given = None) -> Fold:
    """The sample variance; `None` for fewer than two values.

    >>> wb.from_records([2, 4, 6]).aggregate(agg.var()).item()
    4.0

    Holds a few numbers a key.
    """
    return only(where, Variance(as_function(of), root=False))


@step("agg")
def std(of: Given = None, *, where: Given = None) -> Fold:
    """The sample standard deviation; `None` for fewer than two values.

    >>> wb.from_records([2, 4, 6]).aggregate(agg.std()).item()
    2.0

    Holds a few numbers a key.
    """
    return only(where, Variance(as_function(of), root=True))


@step("agg")
def correlation(x: Given, y: Given, *, where: Given = None) -> Fold:
    """Pearson's r over the records that have both values; `None` if either never varies.

    >>> wb.from_records([1, 2, 3]).aggregate(agg.correlation("_", "-2 * _")).item()
    -1.0

    Holds a few numbers a key.
    """
    return only(where, Correlation(as_function(x), as_function(y)))


@step("agg")
def min(of: Given = None, *, where: Given = None) -> Fold:
    """The smallest value; `None` if there are none.

    >>> wb.from_records([3, 1, 2]).aggregate(agg.min()).item()
    1

    Holds one value a key.
    """
    return only(where, Extreme(as_function(of), largest=False))


@step("agg")
def max(of: Given = None, *, where: Given = None) -> Fold:
    """The largest value; `None` if there are none.

    >>> wb.from_records([3, 1, 2]).aggregate(agg.max()).item()
    3

    Holds one value a key.
    """
    return only(where, Extreme(as_function(of), largest=True))


@step("agg")
def min_by(of: Given = None, *, by: Given, where: Given = None) -> Fold:
    """The value whose `by` is smallest; of ties, the first.

    >>> wb.from_records(["whale", "sea"]).aggregate(agg.min_by(by=len)).item()
    'sea'

    Holds one value a key.
    """
    return only(where, ExtremeBy(as_function(of), as_function(by), largest=False))


@step("agg")
def max_by(of: Given = None, *, by: Given, where: Given = None) -> Fold:
    """The value whose `by` is largest; of ties, the first.

    >>> wb.from_records(["whale", "sea"]).aggregate(agg.max_by(by=len)).item()
    'whale'

    Holds one value a key.
    """
    return only(where, ExtremeBy(as_function(of), as_function(by), largest=True))


@step("agg")
def first(of: Given = None, *, where: Given = None) -> Fold:
    """The first value that is not missing; `None` if there is none.

    >>> wb.from_records([None, 5, 6]).aggregate(agg.first()).item()
    5

    Holds one value a key.
    """
    return only(where, First(as_function(of)))


@step("agg")
def last(of: Given = None, *, where: Given = None) -> Fold:
    """The last value that is not missing; `None` if there is none.

    >>> wb.from_records([5, 6, None]).aggregate(agg.last()).item()
    6

    Holds one value a key.
    """
    return only(where, Last(as_function(of)))


@step("agg")
def any(of: Given = None, *, where: Given = None) -> Fold:
    """Whether some value is true; `False` if there are none.

    >>> wb.from_records([1, 5]).aggregate(agg.any("_ > 3")).item()
    True

    Holds one flag a key.
    """
    return only(where, Truth(as_function(of), every=False))


@step("agg")
def all(of: Given = None, *, where: Given = None) -> Fold:
    """Whether every value is true; `True` if there are none.

    >>> wb.from_records([1, 5]).aggregate(agg.all("_ > 3")).item()
    False

    Holds one flag a key.
    """
    return only(where, Truth(as_function(of), every=True))


@step("agg")
def top_k(of: Given = None, *, k: int = 10, by: Given = None, where: Given = None) -> Fold:
    """The `k` largest values, or those whose `by` is largest, as a list from the top down.

    >>> wb.from_records([3, 9, 1, 7]).aggregate(agg.top_k(k=2)).item()
    [9, 7]

    Holds at most `2 * k` values a key.
    """
    value = as_function(of)
    return only(where, TopK(value, value if by is None else as_function(by), whole_number("k", k)))


@step("agg")
def histogram(of: Given = None, *, bins: Iterable[Any], where: Given = None) -> Fold:
    """How many values fall between each two edges of `bins`, as `numpy.histogram` counts them.

    >>> wb.from_records([1, 5, 10]).aggregate(agg.histogram(bins=[0, 5, 10])).item()
    [1, 2]

    Holds one count a bin for each key. Values outside the edges are in no bin.
    """
    return only(where, Histogram(as_function(of), Histogram.checked(bins)))


@step("agg")
def frequencies(of: Given = None, *, where: Given = None) -> Fold:
    """A dict of how often each value occurs, the most frequent first.

    >>> wb.from_records(["a", "b", "b"]).aggregate(agg.frequencies()).item()
    {'b': 2, 'a': 1}

    Holds a key's distinct values.
    """
    return only(where, Frequencies(as_function(of)))


@step("agg")
def to_list(of: Given = None, *, where: Given = None) -> Fold:
    """The values that are not missing, in order.

    >>> wb.from_records([2, None, 1]).aggregate(agg.to_list()).item()
    [2, 1]

    Holds all of a key's values.
    """
    return only(where, ToList(as_function(of)))


@step("agg")
def to_set(of: Given = None, *, where: Given = None) -> Fold:
    """The distinct values that are not missing.

    >>> wb.from_records([2, 1, 2]).aggregate(agg.to_set()).item()
    {1, 2}

    Holds a key's distinct values.
    """
    return only(where, ToSet(as_function(of)))


@step("agg")
def concat(of: Given = None, *, sep: str = "", where: Given = None) -> Fold:
    """The values in order as one text, with `sep` between them. Lists give one list.

    >>> wb.from_records(["a", "b"]).aggregate(agg.concat(sep="-")).item()
    'a-b'

    Holds all of a key's values.
    """
    if not isinstance(sep, str):
        raise UsageError(f"sep must be text, not {brief(sep)}.")
    return only(where, Concat(as_function(of), sep))


@step("agg")
def median(of: Given = None, *, where: Given = None) -> Fold:
    """The middle value, or the mean of the middle two; `None` if there are none.

    >>> wb.from_records([1, 2, 4, 9]).aggregate(agg.median()).item()
    3.0

    Holds all of a key's values. `approx_quantile` does not.
    """
    return only(where, Quantile(as_function(of), 0.5))


@step("agg")
def quantile(of: Given = None, *, q: float | Sequence[float], where: Given = None) -> Fold:
    """The value a fraction `q` of the way up, as pandas interpolates. A list of `q` gives a list.

    >>> wb.from_records([0, 10]).aggregate(agg.quantile(q=0.9)).item()
    9.0

    Holds all of a key's values. `approx_quantile` does not.
    """
    return only(where, Quantile(as_function(of), levels(q)))


@step("agg")
def count_distinct(of: Given = None, *, where: Given = None) -> Fold:
    """The number of distinct values that are not missing.

    >>> wb.from_records([1, 1.0, 2, None]).aggregate(agg.count_distinct()).item()
    2

    Holds a key's distinct values. `approx_distinct` does not.
    """
    return only(where, CountDistinct(as_function(of)))
