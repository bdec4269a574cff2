"""Jobs on timestamps, URLs, nested JSON and logs, beside DuckDB.

python benchmarks/events.py FOLDER writes its seeded inputs there, if they are not there yet.
"""

import json
import random
import re
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import harness

import workbench as wb
from workbench import agg

LOG = r'(?P<ip>\S+) \S+ \S+ \[(?P<day>[^:]+):(?P<clock>[^\]]+)\] "(?P<verb>\w+) (?P<path>\S+) [^"]*" (?P<status>\d+) (?P<size>\d+)'  # noqa: E501
LOG_FIELDS = list(re.compile(LOG).groupindex)
HITS = "'{}/hits.parquet'"
ORDERS = "read_json('{}/orders.jsonl')"
LINES = f"""(select unnest(regexp_extract(line, '{LOG}', {LOG_FIELDS})) from read_csv(
    '{{}}/access.log', columns = {{{{line: varchar}}}},
    delim = '\t', quote = '', header = false))"""
SQL = {
    "quarter-hours": f"""select time_bucket(interval 15 minute, at_), count(*) from {HITS}
        group by 1""",
    "local-hours": f"""select hour(timezone('America/New_York', timezone('UTC', at_))), avg(ms)
        from {HITS} group by 1""",
    "weekends": f"""select at_::date, sum(ms) from {HITS}
        where isodow(at_) > 5 and at_ >= '2024-03-01' group by 1""",
    "durations": f"""select country, avg(epoch(done - at_)) from {HITS}
        where done is not null group by 1""",
    "hosts": f"select split_part(url, '/', 3), count(*) from {HITS} group by 1",
    "campaigns": f"""select lower(split_part(url, '/', 4)), count(*) from {HITS}
        where contains(url, 'utm_') and not ends_with(url, '=none') group by 1""",
    "nested-parquet": f"""select device.os, count(*) from {HITS}
        where device.screen.width > 1000 group by 1""",
    "tags": f"select tag, count(*) from (select unnest(tags) tag from {HITS}) group by 1",
    "nested-json": f"""select customer.address.city, sum(total) from {ORDERS}
        where customer.vip group by 1""",
    "order-items": f"""select item.sku, sum(item.n) from (select unnest(items) item from {ORDERS})
        group by 1""",
    "week-starts": f"select date_trunc('week', at_)::date, count(*) from {HITS} group by 1",
    "month-labels": f"select strftime(at_, '%Y-%m'), count(*) from {HITS} group by 1",
    "slow-seconds": f"""select country, sum(case when ms > 2000 then ms / 1000 else 0 end)
        from {HITS} group by 1""",
    "url-queries": f"""select regexp_extract(url, '^[^?#]*\\?([^#]*)', 1), count(*) from {HITS}
        group by 1""",
    "log-hours": f"""select hour(strptime(day || ' ' || clock, '%d/%b/%Y %H:%M:%S +0000')), count(*)
        from {LINES} group by 1""",
    "log-errors": f"select path, count(*) from {LINES} where status::int >= 500 group by 1",
    "torn-log": f"""select verb, count(*) from {LINES.replace("access", "torn")}
        where verb <> '' group by 1""",
    "torn-json": """select customer.vip, sum(total)
        from read_ndjson('{}/torn.jsonl', ignore_errors = true) where id is not null group by 1""",
    "try-first-tag": f"select coalesce(tags[1], 'none'), count(*) from {HITS} group by 1",
    "log-traffic": f"select day, verb, sum(size::int) from {LINES} group by 1, 2",
}


def write_inputs(folder, count):
    import pyarrow as pa
    import pyarrow.parquet as pq

    draw, start = random.Random(11), datetime(2024, 1, 1)
    pick, below = draw.choice, draw.randrange
    times = sorted(start + timedelta(seconds=below(180 * 86_400)) for _ in range(count))
    sections = ["News", "shop", "Help", "blog", "search", "Video"]
    endings = ["", "", "?q=tea", "?utm_source=mail", "?utm_source=none"]
    hits = {
        "at_": times,
        "done": [at + timedelta(seconds=below(900)) if below(10) else None for at in times],
        "url": [
            f"https://site{below(300)}.example/{pick(sections)}/{below(10**6)}{pick(endings)}"
            for _ in times
        ],
        "country": [f"c{below(60)}" for _ in times],
        "ms": [below(3000) for _ in times],
        "device": [
            {"os": pick("abcde"), "screen": {"width": below(2500), "height": below(1500)}}
            for _ in times
        ],
        "tags": [[f"t{below(500)}" for _ in range(below(4))] for _ in times],
    }
    pq.write_table(pa.table(hits), folder / "hits.parquet", row_group_size=122_880)
    with (folder / "orders.jsonl").open("w") as orders:
        for number in range(count // 4):
            address = {"city": f"city {below(400)}", "zip": f"{below(10**5):05}"}
            customer = {"name": f"n{below(10**5)}", "vip": not below(4), "address": address}
            items = [{"sku": f"s{below(900)}", "n": below(1, 6)} for _ in range(below(1, 4))]
            order = {"id": number, "customer": customer, "items": items, "total": below(10**4)}
            orders.write(json.dumps(order) + "\n")
    with (folder / "access.log").open("w") as log:
        for at in times[::4]:
            log.write(
                f"192.0.2.{below(250)} - - [{at:%d/%b/%Y:%H:%M:%S} +0000] "
                f'"{pick(["GET", "GET", "POST"])} /{pick(sections)}/{below(200)} HTTP/1.1" '
                f"{pick([200] * 17 + [404, 500, 503])} {below(10**5)}\n"
            )


def write_torn(folder):
    """Copies in which one line in a thousand is cut short."""
    for whole in (folder / "access.log", folder / "orders.jsonl"):
        with whole.open() as lines, whole.with_stem("torn").open("w") as torn:
            torn.writelines(
                line if number % 1000 else line[:30] + "\n" for number, line in enumerate(lines, 1)
            )


def first_tag(tags):
    try:
        return tags[0]
    except IndexError:
        return "none"


def chains(folder, as_lambdas):
    def either(expression, function):
        return function if as_lambdas else expression

    hits = wb.read_parquet(folder / "hits.parquet")
    orders = wb.read_json(folder / "orders.jsonl")
    log = wb.read_text(folder / "access.log").parse(LOG)
    march = datetime(2024, 3, 1)
    return {
        "quarter-hours": hits.group_by(
            either("bucket(at_, '15min')", lambda r: wb.bucket(r["at_"], "15min"))
        ).count(),
        "local-hours": hits.group_by(
            either(
                "to_zone(at_.replace(tzinfo=datetime.UTC), 'America/New_York').hour",
                lambda r: wb.to_zone(r["at_"].replace(tzinfo=UTC), "America/New_York").hour,
            )
        ).aggregate(agg.mean("ms")),
        "weekends": hits.filter(
            either(
                "at_.weekday() >= 5 and at_ >= '2024-03-01'",
                lambda r: r["at_"].weekday() >= 5 and r["at_"] >= march,
            )
        )
        .group_by(either("at_.date()", lambda r: r["at_"].date()))
        .aggregate(agg.sum("ms")),
        "durations": hits.drop_missing("done")
        .group_by("country")
        .aggregate(
            agg.mean(
                either(
                    "(done - at_).total_seconds()", lambda r: (r["done"] - r["at_"]).total_seconds()
                )
            )
        ),
        "hosts": hits.group_by(
            either("url.split('/')[2]", lambda r: r["url"].split("/")[2])
        ).count(),
        "campaigns": hits.filter(
            either(
                "'utm_' in url and not url.endswith('=none')",
                lambda r: "utm_" in r["url"] and not r["url"].endswith("=none"),
            )
        )
        .group_by(either("url.split('/')[3].lower()", lambda r: r["url"].split("/")[3].lower()))
        .count(),
        "nested-parquet": hits.filter(
            either("device.screen.width > 1000", lambda r: r["device"]["screen"]["width"] > 1000)
        )
        .group_by(either("device.os", lambda r: r["device"]["os"]))
        .count(),
        "tags": hits.explode("tags").group_by("tags").count(),
        "nested-json": orders.filter(either("customer.vip", lambda r: r["customer"]["vip"]))
        .group_by(either("customer.address.city", lambda r: r["customer"]["address"]["city"]))
        .aggregate(agg.sum("total")),
        "order-items": orders.explode("items")
        .group_by(either("items.sku", lambda r: r["items"]["sku"]))
        .aggregate(agg.sum(either("items.n", lambda r: r["items"]["n"]))),
        "week-starts": hits.group_by(
            either(
                "at_.date() - timedelta(days=at_.weekday())",
                lambda r: r["at_"].date() - timedelta(days=r["at_"].weekday()),
            )
        ).count(),
        "month-labels": hits.group_by(
            either("f'{at_.year}-{at_.month:02}'", lambda r: f"{r['at_'].year}-{r['at_'].month:02}")
        ).count(),
        "slow-seconds": hits.group_by("country").aggregate(
            agg.sum(
                either(
                    "ms / 1000 if ms > 2000 else 0",
                    lambda r: r["ms"] / 1000 if r["ms"] > 2000 else 0,
                )
            )
        ),
        "url-queries": hits.group_by(
            either("@urlsplit(url).query", lambda r: urlsplit(r["url"]).query)
        ).count(),
        "log-hours": wb.read_text(folder / "access.log")
        .parse(wb.patterns.ACCESS_LOG)
        .group_by(either("time.hour", lambda r: r["time"].hour))
        .count(),
        "log-errors": log.filter(either("status >= 500", lambda r: r["status"] >= 500))
        .group_by("path")
        .count(),
        "torn-log": wb.read_text(folder / "torn.log")
        .parse(LOG, on_error="trap")
        .group_by("verb")
        .count(),
        "torn-json": wb.read_json(folder / "torn.jsonl", on_error="trap")
        .group_by(either("customer.vip", lambda r: r["customer"]["vip"]))
        .aggregate(agg.sum("total")),
        "try-first-tag": hits.group_by(
            either("@first_tag(tags)", lambda r: first_tag(r["tags"]))
        ).count(),
        "log-traffic": log.group_by("day", "verb").aggregate(agg.sum("size")),
    }


def main():
    def ours(as_lambdas):
        built = chains(options.folder, as_lambdas)
        return lambda job: built[job].collect()

    def duckdb():
        import duckdb

        return lambda job: duckdb.sql(SQL[job].format(options.folder)).fetchall()

    makers = {"Expressions": lambda: ours(False), "Lambdas": lambda: ours(True), "DuckDB": duckdb}
    parser = harness.parser(__doc__, SQL, makers)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--hits", type=int, default=2_000_000, help="a quarter as many orders and lines"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", wb.TrappedWarning)
    if not (options.folder / "torn.jsonl").exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        write_inputs(options.folder, options.hits)
        write_torn(options.folder)
    harness.report(options, makers)


if __name__ == "__main__":
    main()
