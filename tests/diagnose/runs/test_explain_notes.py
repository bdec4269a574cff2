import workbench as wb


def test_explain_says_which_steps_run_record_by_record():
    rows = wb.from_records([{"x": 1}]).filter("x > 0").filter(lambda row: row["x"] < 9)
    assert rows.map("x").reduce("a + b").explain().by_record == []
    plan = rows.map(lambda row: print(row)).explain()
    ((step, why),) = plan.by_record
    assert step == "map(<lambda>)" and "print" in why
    assert "runs record by record because" in repr(plan) and "record by record" in plan.html()
