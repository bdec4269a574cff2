"""A step that guesses from the first records is never the cause of a failure."""

import workbench as wb


def test_a_parsed_field_that_turns_out_to_be_text():
    lines = wb.from_records(["123"] * 40_000 + ["k1a"], partitions=2)
    codes = lines.parse(r"(?P<code>\w+)").map("code.upper()")
    assert codes.collect()[-2:] == ["123", "K1A"]


def test_a_clash_that_only_a_late_record_shows():
    left = wb.from_chunks([[{"k": 1}], [{"k": 1, "name": "left"}]]).map(dict)
    right = wb.from_records([{"k": 1, "name": "right"}])
    assert left.join(right, "k").map("name_right.upper()").collect() == ["RIGHT", "RIGHT"]
