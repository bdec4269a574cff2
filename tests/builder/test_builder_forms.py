"""Every step can be made by filling in its form, and gives what its code gives."""

from datetime import date

import pytest

import workbench as wb
from workbench import agg
from workbench.builder.model import catalog
from workbench.core.calls import STEPS

ROWS = [
    {"team": "a", "score": 3, "tags": ["x", "y"], "note": "n=1", "at": {"x": 1}},
    {"team": "b", "score": 5, "tags": ["z"], "note": "n=2"},
    {"team": "a", "score": 4, "tags": [], "note": "n=3"},
]
PAIRS = [("a", 1), ("b", 2), ("a", 3)]
NAMES = wb.from_records([{"team": "a", "city": "Oslo"}])
OTHER_PAIRS = wb.from_records([("a", 9), ("a", 1)])

ON_ROWS = {
    "Filter": ({"Condition": "score > 3"}, lambda p: p.filter("score > 3")),
    "Drop missing": ({"Field": "score"}, lambda p: p.drop_missing("score")),
    "Distinct": ({"Key": "team"}, lambda p: p.distinct("team")),
    "Sort": (
        {"Key": "team", "Key 2": "score", "Key 2 descending": True},
        lambda p: p.sort_by("team", "score", descending=[False, True]),
    ),
    "Limit": ({"Records": "2"}, lambda p: p.limit(2)),
    "Sample": ({"Fraction": "0.5", "Seed": "3"}, lambda p: p.sample(0.5, seed=3)),
    "Group by": ({"Key": "team"}, lambda p: p.group_by("team").count()),
    "Aggregate all": (
        {"Aggregator": "mean", "Of": "score", "Aggregator 2": "count", "Name 2": "n"},
        lambda p: p.aggregate(mean_score=agg.mean("score"), n=agg.count()),
    ),
    "Map": ({"Expression": "lambda row: row['score']"}, lambda p: p.map("score")),
    "Flat map": ({"Expression": "tags"}, lambda p: p.flat_map("tags")),
    "Add fields": (
        {"Name": "twice", "Expression": "score * 2", "Compute 2": "sum", "Of 2": "score"},
        lambda p: p.assign(twice="score * 2", sum_score=agg.sum("score")),
    ),
    "Select fields": (
        {"Field": "team", "Name": "half", "Expression": "score / 2"},
        lambda p: p.select("team", half="score / 2"),
    ),
    "Drop fields": ({"Field": "tags", "Field 2": "note"}, lambda p: p.drop("tags", "note")),
    "Rename fields": ({"Field": "team", "New name": "side"}, lambda p: p.rename({"team": "side"})),
    "Parse text": (
        {"Pattern": r"n=(?P<n>\d)", "Field": "note"},
        lambda p: p.parse(r"n=(?P<n>\d)", field="note"),
    ),
    "Explode": ({"Field": "tags"}, lambda p: p.explode("tags")),
    "Unpivot": ({"Keep": "team", "Name": "what"}, lambda p: p.unpivot(keep="team", name="what")),
    "Join": ({"With": "names", "How": "left"}, lambda p: p.join(NAMES, on="team", how="left")),
    "Union": ({"With": "names"}, lambda p: p.union(NAMES)),
    "Describe": ({}, lambda p: p.describe()),
    "Fill missing": ({"Field": "score", "Value": "0"}, lambda p: p.fill_missing(score=0)),
    "Split text": (
        {"Field": "note", "Delimiter": "=", "New field": "a", "New field 2": "b"},
        lambda p: p.split("note", "=", into=["a", "b"]),
    ),
    "Unnest": ({"Field": "at"}, lambda p: p.unnest("at")),
    "Join as of": ({"With": "names", "On": "team"}, lambda p: p.join_asof(NAMES, "team")),
    "Cross": ({"With": "names"}, lambda p: p.cross(NAMES)),
    "Repartition": ({"How many": "2"}, lambda p: p.repartition(2)),
    "Map partitions": ({"Expression": "_[:1]"}, lambda p: p.map_partitions("_[:1]")),
    "MapReduce": (
        {
            "Mapper": "[(tag, score) for tag in tags]",
            "Reducer": "sum(values)",
            "Combiner": "sum(values)",
        },
        lambda p: wb.map_reduce(p, "[(tag, score) for tag in tags]", "sum(values)"),
    ),
    "Iterate": (
        {"Each round": 'lambda rows: rows.assign(score="score * 2")', "Times": "2"},
        lambda p: p.assign(score="score * 4"),
    ),
    "Cache": ({}, lambda p: p.cache()),
}
ON_PAIRS = {
    "Reduce all": ({"Expression": "a + b"}, lambda p: p.reduce("a + b")),
    "Group by key": ({}, lambda p: p.group_by_key().count()),
    "Reduce by key": ({"Expression": "a + b"}, lambda p: p.reduce_by_key("a + b")),
    "Map values": ({"Expression": "value * 2"}, lambda p: p.map_values("value * 2")),
    "Join by key": ({"With": "pairs"}, lambda p: p.join_by_key(OTHER_PAIRS)),
    "Intersect": ({"With": "pairs"}, lambda p: p.intersect(OTHER_PAIRS)),
    "Subtract": ({"With": "pairs"}, lambda p: p.subtract(OTHER_PAIRS)),
    "Cogroup": ({"With": "pairs"}, lambda p: p.cogroup(OTHER_PAIRS)),
}
ON_GROUPS = {
    "Count": ({}, lambda g: g.count()),
    "Aggregate": (
        {"Aggregator": "quantile", "Of": "score", "Quantile": "0.25", "Name": "q"},
        lambda g: g.aggregate(q=agg.quantile("score", q=0.25)),
    ),
    "Pivot": (
        {"Columns from": "note", "Aggregator": "sum", "Of": "score", "Fill": "0"},
        lambda g: g.pivot("note", agg.sum("score"), fill=0),
    ),
    "Reduce": ({"Expression": "b"}, lambda g: g.reduce("b")),
    "List values": ({}, lambda g: g.to_list()),
    "Map groups": ({"Expression": "len(_)"}, lambda g: g.map_groups("len(_)")),
    "First records": ({"Records": "1"}, lambda g: g.limit(1)),
    "Add group fields": ({"Aggregator": "count"}, lambda g: g.assign(count=agg.count())),
    "Sort within groups": (
        {"Key": "score", "Descending": True},
        lambda g: g.sorted_by("score", descending=True).count(),
    ),
}
CASES = [
    *((title, wb.from_records(ROWS), *case) for title, case in ON_ROWS.items()),
    *((title, wb.from_records(PAIRS), *case) for title, case in ON_PAIRS.items()),
    *(
        (title, wb.from_records(ROWS).group_by("team").count(), entries, make)
        for title, (entries, make) in ON_GROUPS.items()
    ),
]


def test_every_step_of_the_api_is_offered_and_has_a_case():
    steps = [form for forms in catalog.sections().values() for form in forms]
    assert {form.title for form in steps} == {case[0] for case in CASES}
    offered = {form.name for form in (*steps, *catalog.datasets(), *catalog.aggregators())}
    sources = {*catalog.READERS, *catalog.IN_MEMORY, "wb.read", "wb.from_bag"}
    assert offered | sources == set(STEPS)


def test_a_mapper_is_one_expression_though_it_returns_several_pairs():
    assert {entry.shape for entry in catalog.form_of("wb.map_reduce").entries} == {"one"}


def test_a_variable_can_be_read_as_chunks(open_builder):
    user = open_builder(parts=[[1, 2], [], [3]])
    for label in ("Variable", "parts", "Chunks of records"):
        user.press(label)
    assert user.builder.pipe.chunks() == [[1, 2], [], [3]]


def test_the_steps_before_a_whole_job_can_be_edited(open_builder):
    doubled = wb.iterate(state=wb.from_records([1, 2]).map("_ + 1"), step=lambda p: p, times=1)
    user = open_builder(wb.map_reduce(doubled, "[(0, _)]", "sum(values)"))
    assert user.methods == ["from_records", "map", "iterate", "map_reduce"]
    user.press("Map")
    user.fill("Expression", "_ + 10")
    assert user.collect() == [(0, 23)]
    assert open_builder(wb.map_reduce("aa", "[(_, 1)]", "sum(values)")).collect() == [("a", 2)]


@pytest.mark.parametrize(("title", "start", "entries", "make"), CASES, ids=[c[0] for c in CASES])
def test_a_filled_form_gives_what_the_code_gives(open_builder, title, start, entries, make):
    user = open_builder(start, names=NAMES, pairs=OTHER_PAIRS)
    user.add(title, entries)
    expected = make(start.call.receiver if title in ON_GROUPS else start)
    assert user.session.problem is None and user.session.message is None
    assert sorted(map(repr, user.collect())) == sorted(map(repr, expected.collect()))
    assert user.rows("After")

    user.press("Run")
    user.press("Preview")
    user.press("From records")
    user.press(title)
    for label, value in entries.items():
        box = user.box(label)
        assert getattr(box, "label", box.value) == value


@pytest.mark.parametrize("name", [name for name in STEPS if name != "agg.Aggregator"])
def test_every_step_has_help_and_an_example(name):
    form = catalog.form_of(name)
    assert form.help.endswith(".") and ">>> " in form.example


def test_every_aggregator_is_listed_with_its_own_boxes(open_builder):
    user = open_builder(wb.from_records([1, 2, 3]))
    user.add("Add fields")
    for form in catalog.aggregators():
        user.fill("Compute", form.name.removeprefix("agg."), wait=False)
        labels = (entry.label for entry in form.entries if entry.shape == "one")
        assert all(
            user.box({"Where": "Only where", "Aggregator": "Running"}.get(label, label))
            for label in labels
        )
    assert len(catalog.aggregators()) == sum(name.startswith("agg.") for name in STEPS)


def test_forms_offer_the_fields_that_exist_at_that_point(open_builder):
    user = open_builder(wb.from_records(ROWS).select("team", points="score"))
    user.add("Filter")
    assert user.box("Condition").options == ("team", "points")
    user.fill("Condition", "points > 0")
    user.add("Map", {"Expression": "{'only': team}"})
    user.add("Group by")
    assert user.box("Key").options == ("only",) and "Pick a field as the key" in user.text
    user.fill("Key", "only")
    user.add("Sort")
    assert user.box("Key").options == ("only", "count")


def test_a_repeated_name_is_refused_and_not_dropped(open_builder):
    user = open_builder(wb.from_records(ROWS))
    user.add("Add fields", {"Name": "x", "Expression": "1", "Name 2": "x", "Expression 2": "2"})
    assert "'x' is used twice" in user.text


def test_editing_one_argument_keeps_the_functions_in_the_others(open_builder):
    def initial(row):
        return row["team"][0]

    best = agg.max(lambda row: row["score"])
    user = open_builder(wb.from_records(ROWS).group_by(initial).aggregate(best=best))
    assert user.box("Of").value == 'lambda row: row["score"]'
    user.fill("Name", "top")
    user.press("Group by")
    assert 'return row["team"][0]' in user.text
    user.fill("Reducers", "3")
    assert sorted(user.collect(), key=str) == [{"key": "a", "top": 4}, {"key": "b", "top": 5}]


def test_more_options_reach_the_shuffle(open_builder):
    user = open_builder(wb.from_records(ROWS, partitions=1).group_by("team").count())
    user.press("Group by")
    user.press("More options")
    user.fill("Combine", False)
    user.fill("Partitioner", "wb.partitioners.Range(bounds=['b'])")
    user.fill("Reducers", "2")
    assert user.builder.pipe.run().shuffles[0].matrix.values.tolist() == [[2, 1]]


def test_a_column_suggests_the_next_step(open_builder):
    user = open_builder(wb.from_records([{"the team": "a"}, {"the team": "a"}, {"the team": "b"}]))
    user.press("the team")
    user.press("Filter")
    assert user.box("Condition").value == "`the team` == 'a'"
    user.press("the team")
    user.press("Count by this")
    assert user.collect() == [("a", 2)]


def test_the_palette_finds_steps_by_name_or_help(open_builder):
    user = open_builder(wb.from_records([1]))
    user.press("Add step")
    user.fill("Find a step", "wide to long")
    assert "Unpivot" in user.text and "Flat map" not in user.text


def test_a_half_filled_form_prompts_and_shows_no_error(open_builder):
    user = open_builder(wb.from_records(ROWS))
    user.add("Aggregate all", {"Aggregator": "mean"})
    assert "Pick a field for mean" in user.text and 'role="alert"' not in user.markup
    user.fill("Of", "score")
    user.fill("Aggregator", "quantile")
    assert "Fill in “Quantile”" in user.text and "q=0.9" in user.text
    user.fill("Quantile", "0.5")
    user.add("Add fields", {"Expression": "quantile_score + 1"})
    assert user.collect() == [{"quantile_score": 4.0, "new": 5.0}]


@pytest.mark.parametrize(
    ("field", "title", "made", "values"),
    [
        ("the town", "Trim and lower-case", "the town", ["oslo", None]),
        ("the town", "Fill missing", "the town", [" OSLO ", "unknown"]),
        ("size", "Fill missing", "size", [2.5, 0]),
        ("price", "Read as a number", "price", [1234.5, None]),
        ("day", "Add its month", "day month", ["2024-03", None]),
    ],
)
def test_a_column_suggests_ways_to_clean_it(open_builder, field, title, made, values):
    record = {"the town": " OSLO ", "price": "$1,234.50", "day": date(2024, 3, 9)}
    user = open_builder(
        wb.from_records([record | {"size": 2.5}, dict.fromkeys(record) | {"size": float("nan")}])
    )
    user.press(field)
    user.press(title)
    assert [record[made] for record in user.collect()] == values


def test_a_list_with_no_choice_made_says_so(open_builder, tmp_path):
    (tmp_path / "rows.csv").write_text("n\n1\n")
    user = open_builder(wb.read_csv("rows.csv"))
    user.press("More options")
    assert user.box("Header").label == "automatic"
    user.add("Aggregate all")
    assert user.box("Aggregator").label == "choose…"
