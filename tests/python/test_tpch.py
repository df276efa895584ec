"""The shapes of TPC-H queries 1, 3, 5, 6, 10, 12, 14 and 19, on tpchgen-cli's CSV files, against DuckDB."""

import subprocess

import duckdb
import pytest

TABLES = ["customer", "lineitem", "nation", "orders", "part", "region", "supplier"]
NET = "l_extendedprice * (1 - l_discount)"


def during(column, start, length):
    return f"{column} >= DATE '{start}' AND {column} < DATE '{start}' + INTERVAL {length}"


def parts(brand, containers, quantity, size):
    return f"""(p_partkey = l_partkey AND p_brand = '{brand}' AND p_container IN {containers}
        AND l_quantity >= {quantity} AND l_quantity <= {quantity} + 10 AND p_size BETWEEN 1 AND {size}
        AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')"""


QUERIES = {
    1: f"""SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), sum({NET}), sum({NET} * (1 + l_tax)),
        avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*) FROM lineitem
        WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL '90' DAY GROUP BY l_returnflag, l_linestatus ORDER BY 1, 2""",
    3: f"""SELECT l_orderkey, sum({NET}) AS revenue, o_orderdate, o_shippriority FROM customer, orders, lineitem
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
        AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY l_orderkey, o_orderdate, o_shippriority ORDER BY revenue DESC, o_orderdate LIMIT 10""",
    5: f"""SELECT n_name, sum({NET}) AS revenue FROM customer, orders, lineitem, supplier, nation, region
        WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey AND c_nationkey = s_nationkey
        AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'ASIA'
        AND {during("o_orderdate", "1994-01-01", "'1' YEAR")} GROUP BY n_name ORDER BY revenue DESC""",
    6: f"""SELECT sum(l_extendedprice * l_discount) FROM lineitem WHERE {during("l_shipdate", "1994-01-01", "'1' YEAR")}
        AND l_discount BETWEEN 0.06 - 0.01 AND 0.06 + 0.01 AND l_quantity < 24""",
    10: f"""SELECT c_custkey, c_name, sum({NET}) AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment
        FROM customer, orders, lineitem, nation WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey
        AND {during("o_orderdate", "1993-10-01", "'3' MONTH")} AND l_returnflag = 'R' AND c_nationkey = n_nationkey
        GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment ORDER BY revenue DESC LIMIT 20""",
    12: f"""SELECT l_shipmode, sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH' THEN 1 ELSE 0 END),
        sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH' THEN 1 ELSE 0 END) FROM orders, lineitem
        WHERE o_orderkey = l_orderkey AND l_shipmode IN ('MAIL', 'SHIP') AND l_commitdate < l_receiptdate
        AND l_shipdate < l_commitdate AND {during("l_receiptdate", "1994-01-01", "'1' YEAR")} GROUP BY 1 ORDER BY 1""",
    14: f"""SELECT 100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN {NET} ELSE 0 END) / sum({NET}) FROM lineitem, part
        WHERE l_partkey = p_partkey AND {during("l_shipdate", "1995-09-01", "'1' MONTH")}""",
    19: f"""SELECT sum({NET}) FROM lineitem, part WHERE {parts("Brand#12", ("SM CASE", "SM BOX", "SM PACK", "SM PKG"), 1, 5)}
        OR {parts("Brand#23", ("MED BAG", "MED BOX", "MED PKG", "MED PACK"), 10, 10)}
        OR {parts("Brand#34", ("LG CASE", "LG BOX", "LG PACK", "LG PKG"), 20, 15)}""",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, database = tmp_path_factory.mktemp("tpch"), duckdb.connect()
    subprocess.run(["tpchgen-cli", "csv", "--scale-factor", "0.05", "--output-dir", folder], check=True)
    for table in TABLES:
        kinds = "auto_type_candidates=['BIGINT', 'DECIMAL(15, 2)', 'DATE']"
        database.execute(f"CREATE TABLE {table} AS FROM read_csv('{folder}/{table}.csv', {kinds})")
    return [f"--table={table}={folder}/{table}.csv" for table in TABLES], database


@pytest.mark.parametrize("number", QUERIES)
def test_query(command, data, number):
    tables, database = data
    found, expected = command.rows("sql", QUERIES[number], *tables), database.execute(QUERIES[number]).fetchall()
    assert len(found) == len(expected) > 0
    for row, wanted in zip(found, expected, strict=True):
        for cell, value in zip(row, wanted, strict=True):
            assert float(cell) == pytest.approx(value, rel=1e-12) if isinstance(value, float) else cell == str(value)
    assert "on nothing" not in command("sql", QUERIES[number], *tables, "--explain")
