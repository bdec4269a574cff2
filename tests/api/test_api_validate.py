"""`join(validate=)` refuses a repeated key on a side marked 1, by every strategy."""

import pytest

import workbench as wb

NAN = float("nan")


def keyed(*keys, size=0):
    records = [{"k": key} for key in (*keys, *range(100, 100 + size))]
    return wb.from_records(records, partitions=3)


@pytest.mark.parametrize("strategy", ["auto", "shuffle", "broadcast", "skew"])
@pytest.mark.parametrize("validate", ["m:1", "1:m", "1:1"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_repeated_key_is_named(run, side, validate, strategy):
    repeating, other = keyed(None, None, 7, 1, 7, 2, 7.0), keyed(1, NAN, NAN)
    left, right = (repeating, other) if side == "left" else (other, repeating)
    joined = left.join(right, "k", validate=validate, strategy=strategy)
    if validate[0 if side == "left" else -1] == "m":
        assert run(joined) == [{"k": 1}]
        return
    with pytest.raises(wb.WorkbenchError, match=f"one {side} record .* 3 have the key 7") as caught:
        run(joined)
    assert (caught.value.side, caught.value.key, caught.value.count) == (side, 7, 3)
    assert caught.value.step.startswith("join(")


@pytest.mark.parametrize("validate", ["m:1", "1:1"])
def test_the_larger_side_is_checked_too(run, validate):
    assert len(run(keyed(100).join(keyed(size=9000), "k", validate=validate))) == 1
    with pytest.raises(wb.WorkbenchError, match="2 have the key 8000"):
        run(keyed(100).join(keyed(8000, size=9000), "k", validate=validate, how="semi"))


def test_a_later_filter_hides_no_repeated_key(run):
    with pytest.raises(wb.WorkbenchError, match="2 have the key 7"):
        run(keyed(1).join(keyed(1, 7, 7), "k", validate="m:1").filter("k == 1"))


def test_other_values_are_refused():
    with pytest.raises(wb.WorkbenchError, match="m:1"):
        keyed(1).join(keyed(1), "k", validate="many_to_one")
