"""A chain that was built earlier gives what a fresh one gives."""

import pytest

import workbench as wb
from workbench import agg
from workbench.io.listing import Place


@pytest.mark.parametrize(
    "action",
    [
        *(wb.Pipe.item, wb.Pipe.count, wb.Pipe.run, wb.Pipe.compare, wb.single_machine),
        *(wb.Running, wb.run_all, lambda pipe: pipe.write_json("out.jsonl")),
    ],
)
def test_a_renamed_column_is_an_error(tmp_path, monkeypatch, action):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("shop,amount\nx,1\ny,2\n")
    total = wb.read_csv("a.csv").aggregate(agg.sum("amount"))
    assert total.item() == 3
    (tmp_path / "a.csv").write_text("shop,eur\nx,1\ny,2\n")
    with pytest.raises(wb.WorkbenchError, match="no record has a field named 'amount'"):
        action(total)
    (tmp_path / "a.csv").write_text("amount,shop\n10,x\n")
    assert total.item() == 10


def test_a_folder_that_gains_a_column(tmp_path, run):
    def built(table):
        return (
            wb.from_records([{"k": 2}, {"k": 3}]).join(table.cache(), "k", how="left").sort_by("k")
        )

    (tmp_path / "1.csv").write_text("k,a\n1,5\n")
    table = wb.read_csv(tmp_path)
    joined, complete = built(table), table.drop_missing()
    assert run(complete) == [{"k": 1, "a": 5}]
    (tmp_path / "2.csv").write_text("k,a,b\n2,6,7\n")
    assert run(joined) == run(built(wb.read_csv(tmp_path)))
    assert run(complete) == [{"k": 2, "a": 6, "b": 7}]
    assert list(joined.to_pandas()) == list(joined.schema) == list(joined.fields) == ["k", "a", "b"]
    assert run(table.filter("b > 0").map("k")) == [2]


def test_a_column_that_changes_type(tmp_path, run):
    (tmp_path / "a.csv").write_text("zip\n10115\n")
    found = wb.read_csv(tmp_path / "a.csv").filter("zip == 10115")
    (tmp_path / "a.csv").write_text("zip\n10115\n01067\n")
    with pytest.raises(wb.WorkbenchError, match="zip is text"):
        run(found)


def test_a_long_chain_lists_its_folder_no_more_often_than_a_short_one(tmp_path, monkeypatch):
    wb.from_records([{"k": n % 3, "v": n} for n in range(9)]).write_parquet(
        tmp_path / "table", partition_by="k"
    )
    listings, files = [], Place.files
    monkeypatch.setattr(Place, "files", lambda place: listings.append(place) or files(place))
    chain = wb.read_parquet(tmp_path / "table").filter("k < 2").filter("v > 0").assign(w="v + k")
    assert chain.sort_by("v").map("w").collect() == [2, 3, 5, 6, 8]
    assert len(listings) == 3


def test_a_step_is_not_refused_for_a_type_that_its_file_had(tmp_path):
    wb.from_records([{"v": "one"}]).write_parquet(path := tmp_path / "v.parquet")
    source = wb.read_parquet(path)
    wb.from_records([{"v": 1}, {"v": 22}]).write_parquet(path, overwrite=True)
    assert source.filter("v == 22").collect() == [{"v": 22}]
