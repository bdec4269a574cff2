-- The queries of tpch.py for DuckDB, Polars and Spark. Each order is total, so answers compare.

-- q1
select l_returnflag, l_linestatus, sum(l_quantity) as quantity, sum(l_extendedprice) as price,
  sum(l_extendedprice * (1 - l_discount)) as discounted,
  sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as charged,
  avg(l_quantity) as mean_quantity, avg(l_extendedprice) as mean_price,
  avg(l_discount) as mean_discount, count(*) as n
from lineitem where l_shipdate <= date '1998-09-02'
group by l_returnflag, l_linestatus order by l_returnflag, l_linestatus;

-- q2
with offers as (
  select * from partsupp join part on ps_partkey = p_partkey
  join supplier on ps_suppkey = s_suppkey join nation on s_nationkey = n_nationkey
  join region on n_regionkey = r_regionkey
  where p_size = 15 and p_type like '%BRASS' and r_name = 'EUROPE'),
cheapest as (select p_partkey as part_key, min(ps_supplycost) as least from offers group by p_partkey)
select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
from offers join cheapest on p_partkey = part_key where ps_supplycost = least
order by s_acctbal desc, n_name, s_name, p_partkey limit 100;

-- q3
select l_orderkey, o_orderdate, o_shippriority, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join orders on l_orderkey = o_orderkey join customer on o_custkey = c_custkey
where c_mktsegment = 'BUILDING' and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
group by l_orderkey, o_orderdate, o_shippriority order by revenue desc, o_orderdate limit 10;

-- q4
select o_orderpriority, count(*) as n from orders
where o_orderdate >= date '1993-07-01' and o_orderdate < date '1993-10-01'
  and o_orderkey in (select l_orderkey from lineitem where l_commitdate < l_receiptdate)
group by o_orderpriority order by o_orderpriority;

-- q5
select n_name, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join orders on l_orderkey = o_orderkey join customer on o_custkey = c_custkey
join supplier on l_suppkey = s_suppkey and c_nationkey = s_nationkey
join nation on s_nationkey = n_nationkey join region on n_regionkey = r_regionkey
where r_name = 'ASIA' and o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01'
group by n_name order by revenue desc;

-- q6
select sum(l_extendedprice * l_discount) as revenue from lineitem
where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
  and l_discount between 0.05 and 0.07 and l_quantity < 24;

-- q7
with trade as (
  select a.n_name as seller, b.n_name as buyer, extract(year from l_shipdate) as ship_year,
    l_extendedprice * (1 - l_discount) as volume
  from lineitem join supplier on l_suppkey = s_suppkey join orders on l_orderkey = o_orderkey
  join customer on o_custkey = c_custkey
  join nation a on s_nationkey = a.n_nationkey join nation b on c_nationkey = b.n_nationkey
  where (a.n_name = 'FRANCE' and b.n_name = 'GERMANY' or a.n_name = 'GERMANY' and b.n_name = 'FRANCE')
    and l_shipdate between date '1995-01-01' and date '1996-12-31')
select seller, buyer, ship_year, sum(volume) as revenue from trade
group by seller, buyer, ship_year order by seller, buyer, ship_year;

-- q8
with sales as (
  select extract(year from o_orderdate) as order_year, a.n_name as seller,
    l_extendedprice * (1 - l_discount) as volume
  from lineitem join part on l_partkey = p_partkey join supplier on l_suppkey = s_suppkey
  join orders on l_orderkey = o_orderkey join customer on o_custkey = c_custkey
  join nation b on c_nationkey = b.n_nationkey join region on b.n_regionkey = r_regionkey
  join nation a on s_nationkey = a.n_nationkey
  where r_name = 'AMERICA' and p_type = 'ECONOMY ANODIZED STEEL'
    and o_orderdate between date '1995-01-01' and date '1996-12-31')
select order_year, sum(case when seller = 'BRAZIL' then volume else 0 end) / sum(volume) as share
from sales group by order_year order by order_year;

-- q9
with profits as (
  select n_name, extract(year from o_orderdate) as order_year,
    l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity as amount
  from lineitem join part on l_partkey = p_partkey join supplier on l_suppkey = s_suppkey
  join partsupp on l_partkey = ps_partkey and l_suppkey = ps_suppkey
  join orders on l_orderkey = o_orderkey join nation on s_nationkey = n_nationkey
  where p_name like '%green%')
select n_name, order_year, sum(amount) as profit from profits
group by n_name, order_year order by n_name, order_year desc;

-- q10
select c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment,
  sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join orders on l_orderkey = o_orderkey join customer on o_custkey = c_custkey
join nation on c_nationkey = n_nationkey
where o_orderdate >= date '1993-10-01' and o_orderdate < date '1994-01-01' and l_returnflag = 'R'
group by c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment
order by revenue desc, c_custkey limit 20;

-- q11
with stock as (
  select ps_partkey, ps_supplycost * ps_availqty as amount
  from partsupp join supplier on ps_suppkey = s_suppkey join nation on s_nationkey = n_nationkey
  where n_name = 'GERMANY')
select ps_partkey, sum(amount) as worth from stock group by ps_partkey
having sum(amount) * 10000 > (select sum(amount) from stock) order by worth desc, ps_partkey;

-- q12
select l_shipmode,
  sum(case when o_orderpriority in ('1-URGENT', '2-HIGH') then 1 else 0 end) as high,
  sum(case when o_orderpriority not in ('1-URGENT', '2-HIGH') then 1 else 0 end) as low
from lineitem join orders on l_orderkey = o_orderkey
where l_shipmode in ('MAIL', 'SHIP') and l_shipdate < l_commitdate and l_commitdate < l_receiptdate
  and l_receiptdate >= date '1994-01-01' and l_receiptdate < date '1995-01-01'
group by l_shipmode order by l_shipmode;

-- q13
with ordinary as (select * from orders where o_comment not like '%special%requests%'),
counts as (
  select c_custkey, count(o_orderkey) as placed
  from customer left join ordinary on c_custkey = o_custkey group by c_custkey)
select placed, count(*) as customers from counts group by placed order by customers desc, placed desc;

-- q14
select 100 * sum(case when p_type like 'PROMO%' then l_extendedprice * (1 - l_discount) else 0 end)
  / sum(l_extendedprice * (1 - l_discount)) as percent
from lineitem join part on l_partkey = p_partkey
where l_shipdate >= date '1995-09-01' and l_shipdate < date '1995-10-01';

-- q15
with revenues as (
  select l_suppkey, sum(l_extendedprice * (1 - l_discount)) as revenue from lineitem
  where l_shipdate >= date '1996-01-01' and l_shipdate < date '1996-04-01' group by l_suppkey)
select s_suppkey, s_name, s_address, s_phone, revenue
from revenues join supplier on l_suppkey = s_suppkey
where revenue = (select max(revenue) from revenues) order by s_suppkey;

-- q16
select p_brand, p_type, p_size, count(distinct ps_suppkey) as suppliers
from partsupp join part on ps_partkey = p_partkey
where p_brand <> 'Brand#45' and p_type not like 'MEDIUM POLISHED%'
  and p_size in (49, 14, 23, 45, 19, 3, 36, 9)
  and ps_suppkey not in (select s_suppkey from supplier where s_comment like '%Customer%Complaints%')
group by p_brand, p_type, p_size order by suppliers desc, p_brand, p_type, p_size;

-- q17
select sum(l_extendedprice) / 7 as yearly from lineitem join part on l_partkey = p_partkey
where p_brand = 'Brand#23' and p_container = 'MED BOX'
  and l_quantity * 5 < (select avg(l.l_quantity) from lineitem l where l.l_partkey = p_partkey);

-- q18
with large as (
  select l_orderkey, sum(l_quantity) as quantity from lineitem
  group by l_orderkey having sum(l_quantity) > 300)
select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, quantity
from large join orders on l_orderkey = o_orderkey join customer on o_custkey = c_custkey
order by o_totalprice desc, o_orderdate limit 100;

-- q19
select sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join part on l_partkey = p_partkey
where l_shipmode in ('AIR', 'AIR REG') and l_shipinstruct = 'DELIVER IN PERSON' and (
  p_brand = 'Brand#12' and p_container in ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG')
    and l_quantity between 1 and 11 and p_size between 1 and 5
  or p_brand = 'Brand#23' and p_container in ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK')
    and l_quantity between 10 and 20 and p_size between 1 and 10
  or p_brand = 'Brand#34' and p_container in ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG')
    and l_quantity between 20 and 30 and p_size between 1 and 15);

-- q20
with shipped as (
  select l_partkey, l_suppkey, sum(l_quantity) as quantity from lineitem
  where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
  group by l_partkey, l_suppkey)
select s_name, s_address from supplier join nation on s_nationkey = n_nationkey
where n_name = 'CANADA' and s_suppkey in (
  select ps_suppkey from partsupp join shipped on ps_partkey = l_partkey and ps_suppkey = l_suppkey
  where ps_partkey in (select p_partkey from part where p_name like 'forest%')
    and ps_availqty * 2 > quantity)
order by s_name;

-- q21
select s_name, count(*) as waiting
from lineitem late join supplier on late.l_suppkey = s_suppkey
join orders on late.l_orderkey = o_orderkey join nation on s_nationkey = n_nationkey
where o_orderstatus = 'F' and n_name = 'SAUDI ARABIA' and late.l_receiptdate > late.l_commitdate
  and exists (select * from lineitem a where a.l_orderkey = late.l_orderkey
    and a.l_suppkey <> late.l_suppkey)
  and not exists (select * from lineitem b where b.l_orderkey = late.l_orderkey
    and b.l_suppkey <> late.l_suppkey and b.l_receiptdate > b.l_commitdate)
group by s_name order by waiting desc, s_name limit 100;

-- q22
with chosen as (
  select substring(c_phone, 1, 2) as code, c_custkey, c_acctbal from customer
  where substring(c_phone, 1, 2) in ('13', '31', '23', '29', '30', '18', '17') and c_acctbal > 0)
select code, count(*) as customers, sum(c_acctbal) as balance from chosen
where c_acctbal > (select avg(c_acctbal) from chosen)
  and not exists (select * from orders where o_custkey = c_custkey)
group by code order by code;
