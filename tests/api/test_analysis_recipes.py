"""The manual's analyses, exactly as it writes them, on larger files and against DuckDB."""

import ast
import json
import random
import re
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import workbench as wb

RECIPES = Path(__file__).parents[2] / "docs" / "recipes.md"

SESSIONS = """(
    select *, 1 + count(*) filter (gap > interval 30 minute) over (partition by ip order by time)
        as session
    from (select *, time - lag(time) over (partition by ip order by time) as gap from 'log.csv')
)"""
IN_SQL = {
    "sessions": ("ip, path, session", f"select ip, path, session from {SESSIONS}"),
    "funnel": (
        "came, chose, paid",
        f"""select count(distinct (a.ip, a.session)),
            count(distinct (b.ip, b.session)) filter (b.ip is not null),
            count(distinct (c.ip, c.session)) filter (c.ip is not null)
        from {SESSIONS} a
        left join {SESSIONS} b
            on (a.ip, a.session) = (b.ip, b.session) and b.time > a.time and b.path = '/cart'
        left join {SESSIONS} c
            on (b.ip, b.session) = (c.ip, c.session) and c.time > b.time and c.path = '/pay'
        where a.path = '/'""",
    ),
    "retention": (
        "tuple(_.values())",
        """pivot (
            select user, date_trunc('month', min(day) over (partition by user))::date as cohort,
                date_diff('month', cohort, day) as months
            from 'orders.csv'
        ) on months using count(distinct user)""",
    ),
    "smoothed": (
        "day, week",
        """select day, avg(sum(eur)) over (order by day range interval 6 day preceding)
        from 'orders.csv' group by day""",
    ),
    "ranked": (
        "user, day, rank",
        "select user, day, rank() over (partition by user order by eur desc) from 'orders.csv'",
    ),
    "latest": ("user, day", "select user, max(day) from 'orders.csv' group by user"),
    "priced": (
        "symbol, time, shares, price",
        "select * from 'trades.csv' asof left join 'prices.csv' using (symbol, time)",
    ),
    "places": (
        "tuple(_.values())",
        """select f->>'$.properties.name', (f->>'$.properties.people')::int,
            (f->>'$.geometry.coordinates[0]')::double, (f->>'$.geometry.coordinates[1]')::double
        from (select unnest(content->'$.features[*]') as f
            from read_text('places.geojson'))""",
    ),
}


def write_inputs():
    draw, count = random.Random(0), 2500

    def table(name, **makers):
        rows = [{field: make() for field, make in makers.items()} for _ in range(count)]
        pd.DataFrame(rows).to_csv(name, index=False)
        return rows

    seconds = iter(draw.sample(range(100_000), 3 * count))

    def time():
        return datetime(2024, 3, 1) + timedelta(seconds=next(seconds))

    log = table(
        "log.csv",
        ip=lambda: f"10.0.0.{draw.randrange(30)}",
        time=time,
        path=lambda: draw.choice(["/", "/cart", "/pay"]),
    )
    line = '{ip} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "GET {path} HTTP/1.1" 200 1\n'
    Path("shop.log").write_text("".join(line.format(**row) for row in log))
    table(
        "orders.csv",
        user=lambda: f"u{draw.randrange(900)}",
        day=lambda: date(2023, 10, 1) + timedelta(draw.choice([1, 3]) * draw.randrange(60)),
        eur=lambda: draw.randrange(9),
    )
    for name, field in (("trades.csv", "shares"), ("prices.csv", "price")):
        table(name, symbol=lambda: draw.choice("ABC"), time=time, **{field: draw.random})
    features = [
        {
            "type": "Feature",
            "properties": {"name": f"p{index}", "people": index or None},
            "geometry": {"type": "Point", "coordinates": [draw.random(), draw.random()]},
        }
        for index in range(count)
    ]
    Path("places.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    code = "\n".join(re.findall(r"```python\n(.*?)```", RECIPES.read_text(), re.S))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("recipes"))
        write_inputs()
        names = {"wb": wb, "agg": wb.agg}
        for statement in ast.parse(code).body:
            if isinstance(statement, ast.Assign) and statement.targets[0].id in IN_SQL:
                assert not any(isinstance(part, ast.Lambda) for part in ast.walk(statement))
                exec(ast.unparse(statement), names)
        yield names


@pytest.mark.parametrize("name", IN_SQL)
def test_a_recipe_agrees_with_duckdb(chains, name):
    fields, query = IN_SQL[name]
    found, expected = chains[name].map(fields).collect(), duckdb.connect().execute(query).fetchall()
    assert sorted(found, key=repr) == sorted(expected, key=repr)
