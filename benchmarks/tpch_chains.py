"""The TPC-H queries as an analyst would first write them: join the tables, then filter and sum."""

import re
from datetime import date
from decimal import Decimal

import workbench as wb
from workbench import agg

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]


class Chains:
    """Each function is written twice, as an expression and as a lambda, and `f` picks one."""

    def __init__(self, files, lambdas):
        self.files, self.lambdas = files, lambdas
        self.revenue = self.f(
            "l_extendedprice * (1 - l_discount)",
            lambda r: r["l_extendedprice"] * (1 - r["l_discount"]),
        )

    def f(self, expression, function):
        return function if self.lambdas else expression

    def __getattr__(self, table):
        return wb.read_parquet(self.files[table])

    def q1(self):
        charged = self.f("revenue * (1 + l_tax)", lambda r: r["revenue"] * (1 + r["l_tax"]))
        wanted = self.f("l_shipdate <= '1998-09-02'", lambda r: r["l_shipdate"] <= date(1998, 9, 2))
        return (
            self.lineitem.filter(wanted)
            .assign(revenue=self.revenue)
            .group_by("l_returnflag", "l_linestatus")
            .aggregate(
                quantity=agg.sum("l_quantity"),
                price=agg.sum("l_extendedprice"),
                discounted=agg.sum("revenue"),
                charged=agg.sum(charged),
                mean_quantity=agg.mean("l_quantity"),
                mean_price=agg.mean("l_extendedprice"),
                mean_discount=agg.mean("l_discount"),
                n=agg.count(),
            )
            .sort_by("l_returnflag", "l_linestatus")
        )

    def q2(self):
        wanted = self.f(
            "p_size == 15 and p_type.endswith('BRASS') and r_name == 'EUROPE'",
            lambda r: (
                r["p_size"] == 15 and r["p_type"].endswith("BRASS") and r["r_name"] == "EUROPE"
            ),
        )
        return (
            self.partsupp.join(self.part, "ps_partkey", right_on="p_partkey")
            .join(self.supplier, "ps_suppkey", right_on="s_suppkey")
            .join(self.nation, "s_nationkey", right_on="n_nationkey")
            .join(self.region, "n_regionkey", right_on="r_regionkey")
            .filter(wanted)
            .group_by("p_partkey")
            .assign(least=agg.min("ps_supplycost"))
            .filter(self.f("ps_supplycost == least", lambda r: r["ps_supplycost"] == r["least"]))
            .select(
                "s_acctbal",
                "s_name",
                "n_name",
                "p_partkey",
                "p_mfgr",
                "s_address",
                "s_phone",
                "s_comment",
            )
            .sort_by(
                "s_acctbal", "n_name", "s_name", "p_partkey", descending=[True, False, False, False]
            )
            .limit(100)
        )

    def q3(self):
        day = date(1995, 3, 15)
        wanted = self.f(
            "c_mktsegment == 'BUILDING' and o_orderdate < '1995-03-15'"
            " and l_shipdate > '1995-03-15'",
            lambda r: (
                r["c_mktsegment"] == "BUILDING" and r["o_orderdate"] < day and r["l_shipdate"] > day
            ),
        )
        return (
            self.lineitem.join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.customer, "o_custkey", right_on="c_custkey")
            .filter(wanted)
            .group_by("l_orderkey", "o_orderdate", "o_shippriority")
            .aggregate(revenue=agg.sum(self.revenue))
            .sort_by("revenue", "o_orderdate", descending=[True, False])
            .limit(10)
        )

    def q4(self):
        late = self.f(
            "l_commitdate < l_receiptdate", lambda r: r["l_commitdate"] < r["l_receiptdate"]
        )
        wanted = self.f(
            "'1993-07-01' <= o_orderdate < '1993-10-01'",
            lambda r: date(1993, 7, 1) <= r["o_orderdate"] < date(1993, 10, 1),
        )
        return (
            self.orders.join(
                self.lineitem.filter(late), "o_orderkey", right_on="l_orderkey", how="semi"
            )
            .filter(wanted)
            .group_by("o_orderpriority")
            .aggregate(n=agg.count())
            .sort_by("o_orderpriority")
        )

    def q5(self):
        wanted = self.f(
            "r_name == 'ASIA' and '1994-01-01' <= o_orderdate < '1995-01-01'",
            lambda r: (
                r["r_name"] == "ASIA" and date(1994, 1, 1) <= r["o_orderdate"] < date(1995, 1, 1)
            ),
        )
        return (
            self.lineitem.join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.customer, "o_custkey", right_on="c_custkey")
            .join(
                self.supplier, ["l_suppkey", "c_nationkey"], right_on=["s_suppkey", "s_nationkey"]
            )
            .join(self.nation, "s_nationkey", right_on="n_nationkey")
            .join(self.region, "n_regionkey", right_on="r_regionkey")
            .filter(wanted)
            .group_by("n_name")
            .aggregate(revenue=agg.sum(self.revenue))
            .sort_by("revenue", descending=True)
        )

    def q6(self):
        wanted = self.f(
            "'1994-01-01' <= l_shipdate < '1995-01-01'"
            " and 0.05 <= l_discount <= 0.07 and l_quantity < 24",
            lambda r: (
                date(1994, 1, 1) <= r["l_shipdate"] < date(1995, 1, 1)
                and Decimal("0.05") <= r["l_discount"] <= Decimal("0.07")
                and r["l_quantity"] < 24
            ),
        )
        saved = self.f(
            "l_extendedprice * l_discount", lambda r: r["l_extendedprice"] * r["l_discount"]
        )
        return self.lineitem.filter(wanted).aggregate(revenue=agg.sum(saved))

    def q7(self):
        wanted = self.f(
            "(seller == 'FRANCE' and buyer == 'GERMANY'"
            " or seller == 'GERMANY' and buyer == 'FRANCE')"
            " and '1995-01-01' <= l_shipdate <= '1996-12-31'",
            lambda r: (
                (
                    (r["seller"] == "FRANCE" and r["buyer"] == "GERMANY")
                    or (r["seller"] == "GERMANY" and r["buyer"] == "FRANCE")
                )
                and date(1995, 1, 1) <= r["l_shipdate"] <= date(1996, 12, 31)
            ),
        )
        return (
            self.lineitem.join(self.supplier, "l_suppkey", right_on="s_suppkey")
            .join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.customer, "o_custkey", right_on="c_custkey")
            .join(self.nation.select(s_nationkey="n_nationkey", seller="n_name"), "s_nationkey")
            .join(self.nation.select(c_nationkey="n_nationkey", buyer="n_name"), "c_nationkey")
            .filter(wanted)
            .assign(year=self.f("l_shipdate.year", lambda r: r["l_shipdate"].year))
            .group_by("seller", "buyer", "year")
            .aggregate(revenue=agg.sum(self.revenue))
            .sort_by("seller", "buyer", "year")
        )

    def q8(self):
        wanted = self.f(
            "r_name == 'AMERICA' and p_type == 'ECONOMY ANODIZED STEEL'"
            " and '1995-01-01' <= o_orderdate <= '1996-12-31'",
            lambda r: (
                r["r_name"] == "AMERICA"
                and r["p_type"] == "ECONOMY ANODIZED STEEL"
                and date(1995, 1, 1) <= r["o_orderdate"] <= date(1996, 12, 31)
            ),
        )
        brazil = self.f(
            "volume if seller == 'BRAZIL' else 0",
            lambda r: r["volume"] if r["seller"] == "BRAZIL" else 0,
        )
        return (
            self.lineitem.join(self.part, "l_partkey", right_on="p_partkey")
            .join(self.supplier, "l_suppkey", right_on="s_suppkey")
            .join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.customer, "o_custkey", right_on="c_custkey")
            .join(self.nation, "c_nationkey", right_on="n_nationkey")
            .join(self.region, "n_regionkey", right_on="r_regionkey")
            .join(self.nation.select(s_nationkey="n_nationkey", seller="n_name"), "s_nationkey")
            .filter(wanted)
            .assign(
                year=self.f("o_orderdate.year", lambda r: r["o_orderdate"].year),
                volume=self.revenue,
            )
            .group_by("year")
            .aggregate(brazil=agg.sum(brazil), total=agg.sum("volume"))
            .select("year", share=self.f("brazil / total", lambda r: r["brazil"] / r["total"]))
            .sort_by("year")
        )

    def q9(self):
        profit = self.f(
            "l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity",
            lambda r: (
                r["l_extendedprice"] * (1 - r["l_discount"]) - r["ps_supplycost"] * r["l_quantity"]
            ),
        )
        return (
            self.lineitem.join(self.part, "l_partkey", right_on="p_partkey")
            .join(self.supplier, "l_suppkey", right_on="s_suppkey")
            .join(self.partsupp, ["l_partkey", "l_suppkey"], right_on=["ps_partkey", "ps_suppkey"])
            .join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.nation, "s_nationkey", right_on="n_nationkey")
            .filter(self.f("'green' in p_name", lambda r: "green" in r["p_name"]))
            .assign(year=self.f("o_orderdate.year", lambda r: r["o_orderdate"].year))
            .group_by("n_name", "year")
            .aggregate(profit=agg.sum(profit))
            .sort_by("n_name", "year", descending=[False, True])
        )

    def q10(self):
        wanted = self.f(
            "'1993-10-01' <= o_orderdate < '1994-01-01' and l_returnflag == 'R'",
            lambda r: (
                date(1993, 10, 1) <= r["o_orderdate"] < date(1994, 1, 1)
                and r["l_returnflag"] == "R"
            ),
        )
        return (
            self.lineitem.join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.customer, "o_custkey", right_on="c_custkey")
            .join(self.nation, "c_nationkey", right_on="n_nationkey")
            .filter(wanted)
            .group_by(
                "c_custkey", "c_name", "c_acctbal", "c_phone", "n_name", "c_address", "c_comment"
            )
            .aggregate(revenue=agg.sum(self.revenue))
            .sort_by("revenue", "c_custkey", descending=[True, False])
            .limit(20)
        )

    def q11(self):
        worth = self.f(
            "ps_supplycost * ps_availqty", lambda r: r["ps_supplycost"] * r["ps_availqty"]
        )
        return (
            self.partsupp.join(self.supplier, "ps_suppkey", right_on="s_suppkey")
            .join(self.nation, "s_nationkey", right_on="n_nationkey")
            .filter(self.f("n_name == 'GERMANY'", lambda r: r["n_name"] == "GERMANY"))
            .group_by("ps_partkey")
            .aggregate(worth=agg.sum(worth))
            .assign(total=agg.sum("worth"))
            .filter(self.f("worth * 10000 > total", lambda r: r["worth"] * 10000 > r["total"]))
            .select("ps_partkey", "worth")
            .sort_by("worth", "ps_partkey", descending=[True, False])
        )

    def q12(self):
        wanted = self.f(
            "l_shipmode in ('MAIL', 'SHIP') and l_shipdate < l_commitdate < l_receiptdate"
            " and '1994-01-01' <= l_receiptdate < '1995-01-01'",
            lambda r: (
                r["l_shipmode"] in ("MAIL", "SHIP")
                and r["l_shipdate"] < r["l_commitdate"] < r["l_receiptdate"]
                and date(1994, 1, 1) <= r["l_receiptdate"] < date(1995, 1, 1)
            ),
        )
        urgent = self.f(
            "1 if o_orderpriority in ('1-URGENT', '2-HIGH') else 0",
            lambda r: 1 if r["o_orderpriority"] in ("1-URGENT", "2-HIGH") else 0,
        )
        other = self.f("1 - urgent", lambda r: 1 - r["urgent"])
        return (
            self.lineitem.join(self.orders, "l_orderkey", right_on="o_orderkey")
            .filter(wanted)
            .assign(urgent=urgent)
            .group_by("l_shipmode")
            .aggregate(high=agg.sum("urgent"), low=agg.sum(other))
            .sort_by("l_shipmode")
        )

    def q13(self):
        ordinary = self.f(
            "not re.search('special.*requests', o_comment)",
            lambda r: not re.search("special.*requests", r["o_comment"]),
        )
        return (
            self.customer.join(
                self.orders.filter(ordinary), "c_custkey", right_on="o_custkey", how="left"
            )
            .group_by("c_custkey")
            .aggregate(placed=agg.count("o_orderkey"))
            .group_by("placed")
            .aggregate(customers=agg.count())
            .sort_by("customers", "placed", descending=True)
        )

    def q14(self):
        wanted = self.f(
            "'1995-09-01' <= l_shipdate < '1995-10-01'",
            lambda r: date(1995, 9, 1) <= r["l_shipdate"] < date(1995, 10, 1),
        )
        promoted = self.f(
            "revenue if p_type.startswith('PROMO') else 0",
            lambda r: r["revenue"] if r["p_type"].startswith("PROMO") else 0,
        )
        return (
            self.lineitem.join(self.part, "l_partkey", right_on="p_partkey")
            .filter(wanted)
            .assign(revenue=self.revenue)
            .aggregate(promoted=agg.sum(promoted), total=agg.sum("revenue"))
            .map(self.f("100 * promoted / total", lambda r: 100 * r["promoted"] / r["total"]))
        )

    def q15(self):
        wanted = self.f(
            "'1996-01-01' <= l_shipdate < '1996-04-01'",
            lambda r: date(1996, 1, 1) <= r["l_shipdate"] < date(1996, 4, 1),
        )
        return (
            self.lineitem.filter(wanted)
            .group_by("l_suppkey")
            .aggregate(revenue=agg.sum(self.revenue))
            .assign(most=agg.max("revenue"))
            .join(self.supplier, "l_suppkey", right_on="s_suppkey")
            .filter(self.f("revenue == most", lambda r: r["revenue"] == r["most"]))
            .select("s_suppkey", "s_name", "s_address", "s_phone", "revenue")
            .sort_by("s_suppkey")
        )

    def q16(self):
        complaints = self.f(
            "re.search('Customer.*Complaints', s_comment)",
            lambda r: re.search("Customer.*Complaints", r["s_comment"]),
        )
        wanted = self.f(
            "p_brand != 'Brand#45' and not p_type.startswith('MEDIUM POLISHED')"
            " and p_size in (49, 14, 23, 45, 19, 3, 36, 9)",
            lambda r: (
                r["p_brand"] != "Brand#45"
                and not r["p_type"].startswith("MEDIUM POLISHED")
                and r["p_size"] in (49, 14, 23, 45, 19, 3, 36, 9)
            ),
        )
        return (
            self.partsupp.join(self.part, "ps_partkey", right_on="p_partkey")
            .join(self.supplier.filter(complaints), "ps_suppkey", right_on="s_suppkey", how="anti")
            .filter(wanted)
            .group_by("p_brand", "p_type", "p_size")
            .aggregate(suppliers=agg.count_distinct("ps_suppkey"))
            .sort_by(
                "suppliers", "p_brand", "p_type", "p_size", descending=[True, False, False, False]
            )
        )

    def q17(self):
        wanted = self.f(
            "p_brand == 'Brand#23' and p_container == 'MED BOX'",
            lambda r: r["p_brand"] == "Brand#23" and r["p_container"] == "MED BOX",
        )
        return (
            self.lineitem.join(self.part, "l_partkey", right_on="p_partkey")
            .filter(wanted)
            .group_by("l_partkey")
            .assign(usual=agg.mean("l_quantity"))
            .filter(self.f("l_quantity * 5 < usual", lambda r: r["l_quantity"] * 5 < r["usual"]))
            .aggregate(total=agg.sum("l_extendedprice"))
            .map(self.f("total / 7", lambda r: r["total"] / 7))
        )

    def q18(self):
        return (
            self.lineitem.group_by("l_orderkey")
            .aggregate(quantity=agg.sum("l_quantity"))
            .filter(self.f("quantity > 300", lambda r: r["quantity"] > 300))
            .join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.customer, "o_custkey", right_on="c_custkey")
            .select("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "quantity")
            .sort_by("o_totalprice", "o_orderdate", descending=[True, False])
            .limit(100)
        )

    def q19(self):
        small = ("SM CASE", "SM BOX", "SM PACK", "SM PKG")
        medium = ("MED BAG", "MED BOX", "MED PKG", "MED PACK")
        large = ("LG CASE", "LG BOX", "LG PACK", "LG PKG")
        wanted = self.f(
            "l_shipmode in ('AIR', 'AIR REG') and l_shipinstruct == 'DELIVER IN PERSON' and ("
            "p_brand == 'Brand#12' and p_container in @small and 1 <= l_quantity <= 11"
            " and 1 <= p_size <= 5"
            " or p_brand == 'Brand#23' and p_container in @medium and 10 <= l_quantity <= 20"
            " and 1 <= p_size <= 10"
            " or p_brand == 'Brand#34' and p_container in @large and 20 <= l_quantity <= 30"
            " and 1 <= p_size <= 15)",
            lambda r: (
                r["l_shipmode"] in ("AIR", "AIR REG")
                and r["l_shipinstruct"] == "DELIVER IN PERSON"
                and (
                    (
                        r["p_brand"] == "Brand#12"
                        and r["p_container"] in small
                        and 1 <= r["l_quantity"] <= 11
                        and 1 <= r["p_size"] <= 5
                    )
                    or (
                        r["p_brand"] == "Brand#23"
                        and r["p_container"] in medium
                        and 10 <= r["l_quantity"] <= 20
                        and 1 <= r["p_size"] <= 10
                    )
                    or (
                        r["p_brand"] == "Brand#34"
                        and r["p_container"] in large
                        and 20 <= r["l_quantity"] <= 30
                        and 1 <= r["p_size"] <= 15
                    )
                )
            ),
        )
        return (
            self.lineitem.join(self.part, "l_partkey", right_on="p_partkey")
            .filter(wanted)
            .aggregate(revenue=agg.sum(self.revenue))
        )

    def q20(self):
        in_1994 = self.f(
            "'1994-01-01' <= l_shipdate < '1995-01-01'",
            lambda r: date(1994, 1, 1) <= r["l_shipdate"] < date(1995, 1, 1),
        )
        wanted = self.f(
            "p_name.startswith('forest') and ps_availqty * 2 > quantity",
            lambda r: r["p_name"].startswith("forest") and r["ps_availqty"] * 2 > r["quantity"],
        )
        shipped = (
            self.lineitem.filter(in_1994)
            .group_by("l_partkey", "l_suppkey")
            .aggregate(quantity=agg.sum("l_quantity"))
        )
        excess = (
            self.partsupp.join(self.part, "ps_partkey", right_on="p_partkey")
            .join(shipped, ["ps_partkey", "ps_suppkey"], right_on=["l_partkey", "l_suppkey"])
            .filter(wanted)
        )
        return (
            self.supplier.join(self.nation, "s_nationkey", right_on="n_nationkey")
            .join(excess, "s_suppkey", right_on="ps_suppkey", how="semi")
            .filter(self.f("n_name == 'CANADA'", lambda r: r["n_name"] == "CANADA"))
            .select("s_name", "s_address")
            .sort_by("s_name")
        )

    def q21(self):
        is_late = self.f(
            "l_receiptdate > l_commitdate", lambda r: r["l_receiptdate"] > r["l_commitdate"]
        )
        wanted = self.f(
            "o_orderstatus == 'F' and n_name == 'SAUDI ARABIA' and suppliers > 1 and late == 1",
            lambda r: (
                r["o_orderstatus"] == "F"
                and r["n_name"] == "SAUDI ARABIA"
                and r["suppliers"] > 1
                and r["late"] == 1
            ),
        )
        late, suppliers = self.lineitem.filter(is_late), agg.count_distinct("l_suppkey")
        return (
            late.join(self.supplier, "l_suppkey", right_on="s_suppkey")
            .join(self.nation, "s_nationkey", right_on="n_nationkey")
            .join(self.orders, "l_orderkey", right_on="o_orderkey")
            .join(self.lineitem.group_by("l_orderkey").aggregate(suppliers=suppliers), "l_orderkey")
            .join(late.group_by("l_orderkey").aggregate(late=suppliers), "l_orderkey")
            .filter(wanted)
            .group_by("s_name")
            .aggregate(waiting=agg.count())
            .sort_by("waiting", "s_name", descending=[True, False])
            .limit(100)
        )

    def q22(self):
        codes = ("13", "31", "23", "29", "30", "18", "17")
        wanted = self.f(
            "code in @codes and c_acctbal > 0", lambda r: r["code"] in codes and r["c_acctbal"] > 0
        )
        return (
            self.customer.assign(code=self.f("c_phone[:2]", lambda r: r["c_phone"][:2]))
            .filter(wanted)
            .assign(usual=agg.mean("c_acctbal"))
            .join(self.orders, "c_custkey", right_on="o_custkey", how="anti")
            .filter(self.f("c_acctbal > usual", lambda r: r["c_acctbal"] > r["usual"]))
            .group_by("code")
            .aggregate(customers=agg.count(), balance=agg.sum("c_acctbal"))
            .sort_by("code")
        )
