"""Conditions, formulas, joins and fixes, made from lists and boxes with no Python typed."""

import random
from datetime import date, datetime

import pytest

import workbench as wb
from workbench.builder.model import conditions, formulas, palette
from workbench.builder.model.holes import Names
from workbench.builder.widgets import address_of, controls_in
from workbench.expr.expression import as_function

ORDERS = [
    {"id": 1, "the town": "Oslo", "price": 10, "discount": 1, "at": datetime(2024, 3, 9, 8, 20)},
    {"id": 2, "the town": "O'Hare", "price": 30, "discount": None, "at": datetime(2024, 4, 1, 23)},
    {"id": 3, "the town": None, "price": 50, "discount": 5, "at": datetime(2024, 4, 2)},
]


@pytest.fixture
def user(open_builder):
    return open_builder(wb.from_records(ORDERS), cut=20)


def column(user, name):
    return [record[name] for record in user.collect()]


def reopen(user):
    index = user.state.selected
    for place in (0, index):
        user.session.action(user.session.show_step)(place)
        user.wait()


def shown(user, labels):
    boxes = map(user.box, labels)
    return {box.description: getattr(box, "label", box.value) for box in boxes}


@pytest.mark.parametrize(
    ("entries", "text", "ids"),
    [
        ({"Field": "the town", "Value": "O'Hare"}, '`the town` == "O\'Hare"', [2]),
        (
            {"Field": "the town", "Test": "is one of", "Value": "Oslo", "Value, or 2": "7"},
            "`the town` in ['Oslo', '7']",
            [1],
        ),
        ({"Field": "the town", "Test": "contains", "Value": "sl"}, "'sl' in `the town`", [1]),
        ({"Field": "the town", "Test": "is missing"}, "`the town` is None", [3]),
        (
            {"Field": "price", "Test": "is between", "From": "@cut", "To": "50"},
            "@cut <= price <= 50",
            [2, 3],
        ),
        (
            {"Field": "at", "Test": "is on or before", "Value": "2024-04-01"},
            "at.date() <= '2024-04-01'",
            [1, 2],
        ),
        (
            {
                "Field": "price",
                "Value": "40",
                "Field 2": "id",
                "Test 2": "is",
                "Value 2": "discount",
            }
            | {"Match": "any of these"},
            "price >= 40 or id == discount",
            [1, 3],
        ),
    ],
)
def test_a_condition_goes_both_ways(user, entries, text, ids):
    user.add("Filter", entries)
    assert user.box("Condition").value == text and column(user, "id") == ids
    user.fill("Condition", "id > 0")
    assert shown(user, ["Field", "Test"]) == {"Field": "id", "Test": "is more than"}
    user.fill("Condition", text)
    assert shown(user, entries) == entries
    reopen(user)
    assert shown(user, entries) == entries


def test_a_half_filled_row_is_a_prompt_and_never_a_filter(user):
    user.add("Filter", {"Field": "the town"})
    assert "Fill in the empty boxes" in user.text and 'role="alert"' not in user.markup
    assert user.box("Value").options == ("O'Hare", "Oslo") and "Values of the town" in user.text
    with pytest.raises(wb.WorkbenchError):
        user.collect()


def test_values_past_the_sample_can_be_listed(open_builder):
    user = open_builder(
        wb.from_records({"town": town} for town in ["Oslo"] * 1500 + ["Bergen", None])
    )
    user.add("Filter", {"Field": "town"})
    assert user.box("Value").options == ("Oslo",)
    user.press("List the values of town in all records")
    assert user.box("Value").options == ("Bergen", "Oslo") and "List the" not in user.text


def test_text_that_rows_cannot_show_is_left_alone(user):
    user.add("Filter", {"Condition": "price * 2 > 30 and (id == 2 or id == 1)"})
    reopen(user)
    assert column(user, "id") == [2] and user.box("Condition").value.startswith("price * 2")


def test_any_text_survives_a_box():
    draw, names = random.Random(0), Names([])
    for _ in range(300):
        text = "".join(draw.choices("ab 1'\"`\\@{}.é", k=draw.randint(1, 6)))
        code = conditions.Condition(
            [conditions.Row(conditions.TESTS["text"][4], ["x", repr(text)])]
        )
        assert as_function(code.code)({"x": text})
        (row,) = conditions.read(code.code, names).rows
        assert names.typed(row.parts[1], "text") == text


@pytest.mark.parametrize(
    ("entries", "values"),
    [
        (
            {"Compute": "arithmetic", "Number": "price", "Operation": "times", "Other": "2"},
            [20, 60, 100],
        ),
        ({"Compute": "a percentage", "Part": "discount", "Whole": "price"}, [10, None, 10]),
        (
            {"Compute": "if, then, else", "Field": "price", "Value": "30"}
            | {"Then": "large", "Else": "the town"},
            ["Oslo", "large", "large"],
        ),
        (
            {"Compute": "a date's part", "Date": "at", "Part": "weekday"},
            ["Saturday", "Monday", "Tuesday"],
        ),
        (
            {"Compute": "a date's bucket", "Date": "at", "Start of its": "week"},
            [datetime(2024, 3, 4), datetime(2024, 4, 1), datetime(2024, 4, 1)],
        ),
        (
            {"Compute": "text's last letters", "Text": "the town", "Letters": "2"},
            ["lo", "re", None],
        ),
        ({"Compute": "text before", "Text": "the town", "The first": "'"}, ["Oslo", "O", None]),
    ],
)
def test_a_new_field_is_picked_and_read_back(user, entries, values):
    user.add("Add fields", entries)
    assert [list(record.values())[-1] for record in user.collect()] == values
    reopen(user)
    assert shown(user, entries) == entries


@pytest.mark.parametrize("formula", formulas.FORMULAS, ids=lambda formula: formula.title)
def test_every_formula_runs_on_missing_values_too(formula):
    record = {"t": "2024-03-09", "n": 3, "d": datetime(2024, 3, 9, 8)}
    if formula.title == "text as a number":
        record["t"] = "12"
    codes = {"field": "t", "term": "n", "operand": "1", "text": "'-'", "test": "n > 1"}
    parts = [
        blank if hole.choices else "d" if "date" in hole.suits else codes[hole.kind]
        for hole, blank in zip(formula.holes, formula.blanks, strict=True)
    ]
    text = formula.filled(parts)
    made, missing = wb.from_records([record, dict.fromkeys(record)]).map(text).collect()
    assert made is not None and missing in (None, 1)
    assert formulas.formula_of(text, Names([])) is formula


def test_a_formula_can_use_the_field_before_it(user):
    user.add("Add fields", {"Name": "net", "Expression": "price - 20"})
    entries = {"Compute 2": "if, then, else", "Field 2": "net", "Test 2": "is more than"}
    for label, value in {**entries, "Value 2": "0", "Then 2": "net", "Else 2": "0"}.items():
        user.fill(label, value)
    assert column(user, "new_2") == [0, 10, 30]


def test_a_share_and_an_aggregate_of_some_records(user):
    user.add("Aggregate all", {"Aggregator": "the share where", "Field": "price", "Value": "30"})
    entries = {"Aggregator 2": "sum", "Of 2": "price", "Only where 2": True}
    for label, value in {**entries, "Field 2": "discount", "Test 2": "is not missing"}.items():
        user.fill(label, value)
    addresses = list(map(address_of, controls_in(user.builder._editor.widget)))
    assert len(set(addresses)) == len(addresses)
    assert user.collect() == [{"share": 2 / 3, "sum_price": 60}]
    reopen(user)
    assert user.box("Aggregator").label == "the share where"
    assert user.box("Test 2").label == "is not missing"


@pytest.mark.parametrize(
    ("texts", "title", "first"),
    [
        (["13/02/2024", "01/02/2024"], "Read as a date", datetime(2024, 2, 13)),
        (["03/02/2024"], "Read 03/02/2024 as 02 March 2024", datetime(2024, 3, 2)),
    ],
)
def test_text_is_read_as_a_date_only_in_a_way_that_is_named(open_builder, texts, title, first):
    user = open_builder(wb.from_records({"day": text} for text in texts))
    user.press("day")
    user.press(title)
    assert column(user, "day")[0] == first


def test_a_date_column_is_counted_by_month(open_builder):
    user = open_builder(wb.from_records({"day": date(2024, 3, n)} for n in (1, 9)))
    user.press("day")
    user.press("Count by month")
    assert user.rows("After") == [["2024-03-01", "2"]]


def test_windows_have_forms(user):
    user.add("Running total", {"Key": "at"})
    user.press("Next: fill in Add fields")
    user.fill("Of", "price")
    assert column(user, "running total") == [10, 40, 90]
    user.add("Moving average per group", {"Key": "price > 0"})
    user.press("Next: fill in Sort within groups")
    user.fill("Key", "at")
    user.press("Next: fill in Add group fields")
    for label, value in {"Of": "price", "Last": "7d"}.items():
        user.fill(label, value)
    assert column(user, "moving average") == [10, 30, 40]
    reopen(user)
    assert shown(user, ["Running", "Last"]) == {"Running": "mean", "Last": "7d"}


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ('10.0.0.1 - - [01/Mar/2024:09:15:02 +0000] "GET /a HTTP/1.1" 404 5', "status", 404),
        ("Mar  1 09:15:02 web sshd[7]: Accepted", "program", "sshd"),
        ("2024-03-01 09:15:02,123 WARN [main] a.B: slow", "level", "WARN"),
    ],
)
def test_a_log_offers_the_pattern_that_fits(open_builder, tmp_path, line, field, value):
    (tmp_path / "a.log").write_text(f"{line}\n")
    user = open_builder(wb.read_text("a.log"))
    user.press("Parse them into fields")
    assert column(user, field) == [value] and user.box("Pattern").value.startswith("wb.patterns")
    user.press("Undo")
    user.add("Parse text")
    assert column(user, field) == [value] and "Parse them" not in user.text


@pytest.mark.parametrize(("record", "name"), [({"at": "Oslo, NO"}, "at"), ("Oslo, NO", "line")])
def test_text_splits_at_its_delimiter(open_builder, record, name):
    user = open_builder(wb.from_records([record]))
    user.press(name.replace("line", "record"))
    user.press("Split at “,”")
    assert user.collect() == [{name: "Oslo, NO", f"{name} 1": "Oslo", f"{name} 2": "NO"}]


def test_the_headings_on_show_can_be_typed(open_builder):
    user = open_builder(wb.from_records(["ox", "hen", "hen", "ass"]))
    user.add("Filter", {"Condition": "len(record) > 2 and record != 'record'"})
    user.add("Group by", {"Key": "record"})
    user.add("Sort", {"Key": "count", "Descending": True})
    assert user.collect() == [("hen", 2), ("ass", 1)]
    user = open_builder(wb.from_records(ORDERS).group_by("id", "the town").count())
    user.add("Filter", {"Condition": "count == 1 and `the town` == 'Oslo'"})
    assert user.collect() == [((1, "Oslo"), 1)]


@pytest.mark.parametrize(
    ("words", "title"),
    [
        ("date", "Date bucket"),
        ("if", "If, then, else"),
        ("log", "Parse text"),
        ("vlookup", "Look up"),
        ("Left  join", "Look up"),
        ("having", "Filter"),
        ("text to columns", "Split text"),
        ("running total", "Running total"),
        ("pivot", "Pivot"),
    ],
)
def test_search_knows_other_tools_words(words, title):
    assert palette.matches(words)[0].title == title


def flights_with_airlines():
    return wb.datasets.flights().join(wb.datasets.airlines(), "carrier")


def test_a_join_proposes_keys_by_their_values_and_shows_what_it_drops(open_builder):
    user = open_builder(flights_with_airlines())
    user.add("Join", {"With": "airports"})
    assert "on" not in user.state.step.arguments and "name = name" not in user.text
    assert "origin = faa (100%)" in user.text
    flights, known = wb.datasets.flights().take(1000), wb.datasets.airports().map("faa").collect()
    lost = [flight["dest"] for flight in flights if flight["dest"] not in known]
    user.press(f"dest = faa ({1 - len(lost) / 1000:.0%})")
    assert f"{len(lost)} unmatched" in user.text and "that this join drops" in user.text
    assert {row[0] for row in user.rows("Unmatched")} <= set(lost)
    user.press("Keep them: left join")
    assert "1,000 records → 1,000 records" in user.text


def test_numbers_are_proposed_as_keys_unless_they_match_by_chance(open_builder):
    orders = wb.from_records({"buyer": n % 90, "items": n % 3} for n in range(500))
    user = open_builder(orders, people=[{"nr": n} for n in range(100)])
    user.add("Join", {"With": "people"})
    assert "buyer = nr (100%)" in user.text and "items = nr" not in user.text
    assert user.box("On").value == ""


def test_counts_can_be_joined_by_their_headings(open_builder):
    user = open_builder(wb.from_records([{"carrier": "UA"}] * 2).group_by("carrier").count())
    user.add("Join", {"With": "airlines"})
    assert user.collect() == [{"carrier": "UA", "count": 2, "name": "United Air Lines Inc."}]


def test_a_large_other_side_is_looked_through_on_request(open_builder):
    user = open_builder(
        wb.from_records([{"k": 1}, {"k": 29_000}, {"k": -1}]).join(
            wb.from_records({"k": n} for n in range(30_000)), "k"
        )
    )
    assert "33% of 3 records have a match among the other side's first 20,000" in user.text
    user.press("Look through all of it")
    assert user.rows("Unmatched") == [["-1"]]


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ({"On": "dest"}, "The other side has no field named 'dest'"),
        ({"On": "faa"}, "The records so far have no field named 'faa'"),
    ],
)
def test_a_joins_error_names_the_side(open_builder, entries, said):
    user = open_builder(flights_with_airlines())
    user.add("Join", {"With": "airports", **entries})
    assert said in user.text and "Use d" not in user.text


def test_a_name_that_is_only_near_is_no_fix(open_builder):
    user = open_builder(wb.from_records([{"day": 1}]))
    user.add("Filter", {"Condition": "delay > 0"})
    assert "No record has a field named 'delay'" in user.text and "Use day" not in user.text


@pytest.mark.parametrize(
    ("edit", "said", "fix"),
    [
        ("Remove step", "made by Add fields, which was removed", "Put Add fields back"),
        ("Switch off", "made by Add fields, which is switched off", "Switch Add fields on"),
    ],
)
def test_the_step_that_made_a_field_is_named_and_put_back(open_builder, edit, said, fix):
    user = open_builder(wb.from_records(ORDERS).assign(prices="price * 2").filter("prices > 60"))
    for label in ("Add fields", edit, "Filter"):
        user.press(label)
    assert said in user.text and "Use price" not in user.text
    user.press(fix)
    assert column(user, "id") == [3]


def test_a_field_that_was_renamed_or_dropped_is_traced(open_builder):
    user = open_builder(wb.from_records(ORDERS).rename({"price": "cost"}).drop("discount"))
    user.add("Filter", {"Condition": "discount > 1"})
    assert "It is there until Drop fields" in user.text
    user.fill("Condition", "price > 30")
    user.press("Use cost")
    assert column(user, "id") == [3]


@pytest.mark.parametrize("net", ["price - discount", "lambda r: r['price'] - r['discount']"])
def test_a_blank_discount_can_be_treated_as_zero(user, net):
    user.add("Add fields", {"Expression": net})
    user.press("Treat a missing discount as 0")
    assert column(user, "new") == [9, 30, 45] and "Treat a missing" not in user.text


def test_trap_is_not_offered_when_every_record_fails(user):
    user.add("Map", {"Expression": "1 / (id - id)"})
    assert "ZeroDivisionError" in user.text and "Trap" not in user.text
    user.fill("Expression", "1 / (id - 1)")
    assert "Trap bad records" in user.text


def test_an_aggregators_own_fix_is_applied(user):
    user.add("Aggregate all", {"Aggregator": "count", "Of": "price > 10", "Name": "n"})
    user.press("Write agg.count(where='price > 10')")
    assert user.collect() == [{"n": 2}]


def test_a_closure_and_a_def_can_be_edited(open_builder):
    def above(least):
        return lambda row: row["price"] > least

    rate = 2

    def taxed(row):
        return row["price"] * rate

    user = open_builder(wb.from_records(ORDERS).filter(above(10)).map(taxed))
    user.press("Edit taxed here")
    user.fill("Expression", user.box("Expression").value + " + 1")
    user.press("Filter")
    user.fill("Condition", user.box("Condition").value + " * 3")
    assert user.collect() == [101]
    user.press("Code")
    assert "* rate + 1" in user.text


def test_correcting_a_path_picks_its_reader_again(open_builder, tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n")
    user = open_builder()
    user.press("File")
    user.fill("File, folder or pattern", "a.cvs")
    user.press("Read")
    user.fill("Path", "a.csv")
    assert user.collect() == [{"n": 1}]


def test_a_readers_form_shows_no_password(open_builder):
    user = open_builder(wb.datasets.airlines())
    login = {"path": "nowhere://ann:hunter2@127.0.0.1/a.csv", "storage_options": {"key": "hunter2"}}
    user.session.action(user.state.put)(0, type(user.state.step)("wb.read_csv", login))
    user.wait()
    assert "hunter2" not in user.text + user.box("Path").value + user.box("Storage options").value
    assert user.state.step.arguments == login


def test_raw_errors_get_our_wording(user):
    user.add("Sort")
    assert "Pick a field as the key" in user.text
    user.press("Remove step")
    user.add("Map", {"Expression": "(lambda f: f(f))(lambda f: f(f))"})
    assert "calls itself without end" in user.text and "RecursionError" not in user.text
    user.press("Remove step")
    for tab, box, button in (("Run", "Save as", "CSV"), ("Code", "Chain file", "Save chain")):
        user.press(tab)
        user.fill(box, "out/mine")
        user.press(button)
        assert "There is no folder named out." in user.text


def test_a_value_typed_in_the_text_reaches_its_box_without_new_rows():
    def box(label):
        def walk(widget):
            yield widget
            for child in getattr(widget, "children", ()):
                yield from walk(child)

        return next(w for w in walk(builder) if getattr(w, "description", None) == label)

    builder = wb.Workbench(wb.from_records([{"n": n} for n in range(9)]).filter("n > 1"))
    builder.session.action(builder.session.show_step)(1)
    builder.session.wait()
    before = box("Value")
    box("Condition").value = "n  >  6"
    assert (box("Value"), before.value, box("Condition").value) == (before, "6", "n  >  6")
    box("Condition").value = "n <= 2"
    builder.session.wait()
    assert box("Value") is not before and box("Value").value == "2"
    assert builder.pipe.count() == 3
    builder.close()
