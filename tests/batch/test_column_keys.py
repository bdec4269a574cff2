"""Grouping, hashing and sorting columns of every type, against the same on Python objects."""

import math
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import workbench as wb
from workbench.batch import Tuples, Values, concat
from workbench.batch.arrow import as_arrow, from_arrow
from workbench.batch.compaction import compact
from workbench.batch.keying import group, hashes, integer_keys
from workbench.batch.order import argsort
from workbench.core.keys import canonical, key_hash
from workbench.core.ordering import sort_key

AUTUMN = datetime(2024, 11, 3, 4, tzinfo=UTC)
DRAWS = {
    "ints": lambda r: r.randint(-3, 3),
    "wide ints": lambda r: r.choice([-(2**63), 2**63 - 1, 2**61 - 1, -(2**61), r.getrandbits(50)]),
    "floats": lambda r: r.choice([0.0, -0.0, math.nan, -math.inf, r.uniform(-9, 9)]),
    "bools": lambda r: r.random() < 0.5,
    "texts": lambda r: "".join(r.choices("a\0é\uffff😀", k=r.randint(0, 5))),
    "bytes": lambda r: r.randbytes(r.randint(0, 1)),
    "decimals": lambda r: Decimal(r.choice([0, -1000, r.randint(-(10**17), 10**17)])).scaleb(-3),
    "wide decimals": lambda r: Decimal(r.randint(-2, 2) * 10**22).scaleb(-2),
    "dates": lambda r: date(1970, 1, 1) + timedelta(r.choice([-1, r.randint(-9999, 9999)])),
    "times": lambda r: time(r.randrange(24), 0, r.randrange(3), r.randrange(2)),
    "moments": lambda r: datetime(1970, 1, 1) + timedelta(r.randint(-2, 2), 5, r.randint(-1, 1)),
    "durations": lambda r: timedelta(r.randint(-2, 2), r.randint(-1, 1), r.randint(-1, 1)),
    "zoned": lambda r: (AUTUMN + timedelta(minutes=r.randrange(240))).astimezone(
        ZoneInfo("America/New_York")
    ),
}


def column(rng, name, size):
    gaps = rng.choice([0, 0.2])
    values = [None if rng.random() < gaps else DRAWS[name](rng) for _ in range(size + 1)]
    if rng.random() < 0.2:
        return Values(values[1:])
    array = as_arrow(Values(values))
    if array.type == pa.string() and rng.random() < 0.5:
        array = array.dictionary_encode()
    return from_arrow(array[1:])


def check_groups(keys):
    rows, firsts = keys.rows(), {}
    for row in rows:
        firsts.setdefault(canonical(row), (len(firsts), row))
    distinct, groups = group(keys)
    assert repr(distinct.rows()) == repr([row for _, row in firsts.values()])
    assert groups.codes.tolist() == [firsts[canonical(row)][0] for row in rows]
    assert hashes(keys).tolist() == list(map(key_hash, rows))


@pytest.mark.parametrize("name", DRAWS)
def test_columns_group_hash_and_sort_as_their_values_do(name):
    rng = random.Random(name)
    for size in (0, 1, 2, 9, 40, 40, 600, 4200):
        first, second = column(rng, name, size), column(rng, rng.choice(list(DRAWS)), size)
        check_groups(first)
        check_groups(Tuples(second, first, second))
        for keys in ([first], [first, second], [Tuples(second, first)]):
            down = [rng.random() < 0.5 for _ in keys]
            ranks = [sort_key(row, down) for row in Tuples(*keys).rows()]
            assert argsort(keys, down).tolist() == sorted(range(size), key=ranks.__getitem__)


@pytest.mark.parametrize("name", [name for name in DRAWS if name != "bytes"])
def test_many_values_of_one_type_are_packed_unchanged(name):
    rng = random.Random(name)
    values = [None, *(DRAWS[name](rng) for _ in range(2100))]
    packed = compact(Values(values))
    assert not isinstance(packed, Values)
    assert repr(packed.rows()) == repr(values)


@pytest.mark.parametrize("name", DRAWS)
def test_the_first_few_in_order(name):
    rng = random.Random(name)
    for down in (False, True):
        records = list(enumerate(column(rng, name, 2100).rows()))
        ranked = sorted(records, key=lambda record: sort_key(record[1:], [down]))
        pairs = wb.from_records(records, partitions=1)
        top = pairs.sort_by("value", descending=down).limit(5)
        assert [place for place, _ in top.collect()] == [place for place, _ in ranked[:5]]
        each = pairs.group_by("key % 2").sorted_by("value", descending=down).limit(3)
        firsts = [[place for place, _ in ranked if place % 2 == odd][:3] for odd in (0, 1)]
        assert [place for place, _ in each.collect()] == firsts[0] + firsts[1]


def test_a_dictionary_with_repeated_and_unused_entries():
    array = pa.DictionaryArray.from_arrays([2, 1, None, 3, 1, 2], ["x", "b", "a", "b"])
    check_groups(from_arrow(array))
    check_groups(concat([from_arrow(array), from_arrow(pa.array(["b", "c"]))]))


def test_integers_of_one_unit_are_comparable():
    def unit(value):
        return integer_keys(from_arrow(as_arrow(Values([value, None]))))[0]

    assert unit(1) == unit(True)
    assert unit(AUTUMN) == unit(AUTUMN.astimezone(ZoneInfo("Asia/Tokyo")))
    others = [
        1,
        Decimal("1.0"),
        Decimal("1.00"),
        AUTUMN,
        datetime.min,
        date.min,
        time(),
        timedelta(),
    ]
    assert len(set(map(unit, others))) == len(others)
    assert integer_keys(from_arrow(pa.array([1.5]))) is None
