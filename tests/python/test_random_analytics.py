"""Seeded random windows, set operations, correlated subqueries and statistics must give DuckDB's rows."""

import csv
import random

import duckdb
import pytest

COLUMNS = {
    "id": "BIGINT",
    "g": "BIGINT",
    "k": "BIGINT",
    "n": "BIGINT",
    "m": "DECIMAL(9, 2)",
    "s": "VARCHAR",
    "d": "DATE",
    "f": "DOUBLE",
}
STATISTICS = ["var_samp({n})", "var_pop({f})", "stddev({m})", "stddev_pop({n})", "covar_pop({n}, {f})"]
STATISTICS += ["covar_samp({m}, {n})", "median({n})", "quantile_cont({f}, 0.3)", "quantile_disc({n}, 0.6)"]
STATISTICS += ["bool_and({n} > 0)", "bool_or({n} > 9)", "max_by({id}, -{id})"]
STATISTICS += ["min_by({s}, {id}) FILTER (WHERE {s} IS NOT NULL)"]
PLAIN = ["count(*)", "count({n})", "sum({n})", "sum({m})", "sum({f})", "avg({m})", "min({n})", "max({s})", "min({d})"]
PLAIN += ["sum({n}) FILTER (WHERE {k} > 2)"]


def make_table(rng, database, table, count, suffix):
    def row(number):
        cells = [
            # Most rows are in one partition.
            0 if rng.random() < 0.7 else rng.randint(1, 1 + count // 10),
            rng.randint(1, 5),
            rng.randint(-3, 12 + count // 50),
            f"{rng.randint(0, 2000) / 100:.2f}",
            rng.choice(["x", "y", "Y", "a b", "京东", "p,q"]),
            f"2024-0{rng.randint(1, 5)}-{rng.randint(10, 29)}",
            rng.randint(-2000, 12_000) / 1024,
        ]
        return [number * 7919 % 1_000_003, *(None if rng.random() < 0.15 else cell for cell in cells)]

    with open(f"{table}.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *map(row, range(count))])
    database.execute(f"CREATE TABLE {table} ({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})")
    database.execute(f"COPY {table} FROM '{table}.csv' (FORMAT csv, HEADER, AUTO_DETECT false)")
    database.execute(f"COPY {table} TO '{table}.parquet'")
    return f"--table={table}={table}.{suffix}"


class Queries:
    def __init__(self, rng, rows):
        self.rng = rng
        self.rows = rows

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def aggregate(self, table):
        return self.pick(*PLAIN, *STATISTICS).format(**{name: f"{table}.{name}" for name in COLUMNS})

    def direction(self):
        return f"{self.pick('', 'DESC')} NULLS {self.pick('FIRST', 'LAST')}"

    def frame(self, units, offset):
        # In the order in which they may follow one another.
        bounds = ["UNBOUNDED PRECEDING", f"{offset()} PRECEDING", "CURRENT ROW", f"{offset()} FOLLOWING"]
        start = self.rng.randrange(4)
        ends = [None, f"{offset()} PRECEDING", "CURRENT ROW", f"{offset()} FOLLOWING", "UNBOUNDED FOLLOWING"]
        return f"{units} BETWEEN {bounds[start]} AND {self.pick(*ends[max(start, 1) :])}"

    def window_call(self):
        partition = self.pick("", "PARTITION BY g", "PARTITION BY g", "PARTITION BY k", "PARTITION BY s, k % 2")
        tied = f"{partition} ORDER BY {self.pick('n', 'm', 's', 'd', 'k')} {self.direction()}"
        total = f"{tied}, id"
        distance = lambda: self.pick(0, 1, 2, 5, self.rows // 20, self.rows // 2)
        rows = f"{total} {self.frame('ROWS', distance)}"
        days = lambda: self.pick("INTERVAL 3 DAY", "INTERVAL 1 MONTH")
        ranges = self.pick(
            f"{partition} ORDER BY n {self.direction()} {self.frame('RANGE', lambda: self.pick(0, 2, 700))}",
            f"{partition} ORDER BY m {self.direction()} {self.frame('RANGE', lambda: self.pick(1, 2.5))}",
            f"{partition} ORDER BY d {self.direction()} {self.frame('RANGE', days)}",
        )
        value, nulls = self.pick("n", "s", "d", "m"), self.pick("", "IGNORE NULLS")
        return self.pick(
            f"{self.pick('rank', 'dense_rank', 'percent_rank', 'cume_dist')}() OVER ({tied})",
            f"{self.pick('row_number()', 'ntile(3)', 'ntile(50)')} OVER ({total})",
            f"{self.pick('lag', 'lead')}({value}, {1 + distance()} {nulls}) OVER ({total})",
            f"{self.pick('lag', 'lead')}(n, {self.pick(0, 1, -2)}, k) OVER ({total})",
            f"{self.pick('first_value', 'last_value')}({value} {nulls}) OVER ({self.pick(total, rows)})",
            f"nth_value({value}, {1 + distance()} {nulls}) OVER ({rows})",
            f"{self.aggregate('a')} OVER ({self.pick(partition, tied)})",
            f"{self.aggregate('a')} OVER ({rows})",
            f"{self.aggregate('a')} OVER ({ranges})",
            f"{self.pick('count', 'sum')}(DISTINCT n) OVER ({self.pick(partition, tied, total)})",
        )

    def windows(self):
        ranking = f"""{self.pick("row_number", "rank", "dense_rank")}() OVER ({self.pick("", "PARTITION BY g", "PARTITION BY s, k")}
            ORDER BY {self.pick("n", "d", "s")} {self.direction()}"""
        ranking += ", id)" if "row_number" in ranking else ")"
        limit = self.pick("= 1", "<= 3", "< 3", "= 2", "BETWEEN 2 AND 40")
        return self.pick(
            lambda: f"SELECT id, {self.window_call()} FROM a",
            lambda: f"SELECT id, {self.window_call()}, {self.window_call()} FROM a",
            lambda: f"SELECT id, {self.window_call()} AS w FROM a QUALIFY w IS NOT NULL",
            f"SELECT id, s FROM a QUALIFY {ranking} {limit}",
            f"SELECT * FROM (SELECT id, g, {ranking} AS r FROM a) WHERE r {limit} AND (g > 0 OR g IS NULL OR id > 9)",
            "SELECT k, s, sum(sum(m)) OVER (PARTITION BY k), rank() OVER (ORDER BY count(*)) FROM a GROUP BY ROLLUP (k, s)",
        )

    def set_operation(self):
        columns = self.pick("k", "k, s", "s, d", "k % 2, n")
        side = lambda: f"SELECT {columns} FROM {self.pick('a', 'b', 'c')} {self.pick('', 'WHERE n > 2')}"
        operator = lambda: f"{self.pick('UNION', 'INTERSECT', 'INTERSECT', 'EXCEPT', 'EXCEPT')} {self.pick('', 'ALL')}"
        return self.pick(
            f"{side()} {operator()} {side()}",
            f"{side()} {operator()} {side()} {operator()} {side()}",
            f"{side()} {operator()} ({side()} {operator()} {side()})",
            f"SELECT k, s FROM a {operator()} VALUES (1, 'x'), (NULL, 'y'), (1, 'x')",
        )

    def correlated_rows(self):
        """A query of one column, `v`, that uses the columns of `a`."""
        link = self.pick("b.k = a.k", "b.n < a.n", "b.s = a.s AND b.n <> a.k", "a.k > 2")
        kind = self.pick("INNER", "INNER", "LEFT")
        return self.pick(
            f"SELECT b.n AS v FROM b WHERE {link}",
            f"SELECT b.n + a.k AS v FROM b WHERE {link}",
            f"SELECT count(*) AS v FROM b WHERE {link} {self.pick('', 'GROUP BY b.s', 'HAVING count(*) < a.k')}",
            f"SELECT sum(b.n * a.k) AS v FROM b {self.pick('', 'GROUP BY b.k')}",
            f"SELECT b.n AS v FROM b WHERE {link} ORDER BY 1 LIMIT {self.pick('2', '1 OFFSET 1')}",
            f"SELECT b.n AS v FROM b WHERE {link} {self.pick('UNION', 'EXCEPT', 'INTERSECT ALL')} SELECT n FROM c WHERE c.k = a.k",
            f"SELECT b.n AS v FROM b {kind} JOIN (SELECT * FROM c WHERE c.n > a.n) c ON b.k = c.k",
            f"SELECT c.n AS v FROM b JOIN c ON b.k = c.k AND c.n > a.n WHERE {link}",
            f"SELECT rank() OVER (ORDER BY b.n) AS v FROM b WHERE {link}",
            "SELECT b.n AS v FROM b WHERE EXISTS (SELECT 1 FROM c WHERE c.k = b.k AND c.s = a.s)",
            f"SELECT (SELECT count(*) FROM c WHERE c.n < a.n + b.n) AS v FROM b WHERE {link}",
            f"SELECT DISTINCT b.k AS v FROM b WHERE {link}",
        )

    def correlated(self):
        rows, negation = self.correlated_rows(), self.pick("", "NOT")
        value = f"(SELECT {self.pick('count(*)', 'sum(v)', 'max(v) + a.k', 'median(v)')} FROM ({rows}))"
        return self.pick(
            f"SELECT id, {value} FROM a",
            f"SELECT id FROM a WHERE {value} > 3",
            f"SELECT id, {negation} EXISTS ({rows}) FROM a",
            f"SELECT id FROM a WHERE a.k {negation} IN ({rows})",
            f"SELECT id, v FROM a, LATERAL ({rows}) t",
            f"SELECT id, v FROM a LEFT JOIN LATERAL ({rows}) t ON true",
            f"SELECT k, n, s, count(*) FROM a GROUP BY k, n, s HAVING {value} > count(*)",
            f"SELECT k, sum({value}) FROM a GROUP BY k",
        )

    def statistics(self):
        calls = ", ".join(self.aggregate("a") for _ in range(3))
        ordered = "string_agg(s, '|' ORDER BY id), first(n ORDER BY id DESC), last(s ORDER BY id)"
        return self.pick(
            f"SELECT {calls}, {ordered} FROM a",
            f"SELECT g, {calls}, {ordered} FROM a GROUP BY g",
            f"SELECT k, s, {calls} FROM a GROUP BY CUBE (k, s)",
            "SELECT k, corr(n, f) FROM a GROUP BY k HAVING var_pop(n + 0 * f) > 0 AND var_pop(f + 0 * n) > 0",
        )


def comparable(rows):
    """In the order of their first cells that are not numbers with a fraction."""

    def cell(value):
        text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        try:
            return (float(text), "")
        except ValueError:
            return (0.0, text or "NULL")

    rows = [[cell(value) for value in row] for row in rows]
    rows.sort(key=lambda row: [(round(number, 4), text) for number, text in row])
    return [number for row in rows for number, _ in row], [[text for _, text in row] for row in rows]


def check_queries(command, seed, kind, sizes, count, options=()):
    rng, database = random.Random(seed), duckdb.connect()
    sizes = {table: rng.choice(choices) for table, choices in sizes.items()}
    tables = [make_table(rng, database, table, size, rng.choice(["csv", "parquet"])) for table, size in sizes.items()]
    for _ in range(count):
        query = getattr(Queries(rng, sizes["a"]), kind)()
        numbers, texts = comparable(command.rows("sql", query, "--header", *tables, *options))
        expected_numbers, expected_texts = comparable(database.execute(query).fetchall())
        assert texts == expected_texts, query
        assert all(
            abs(ours - theirs) <= 1e-7 * (1 + abs(theirs))
            for ours, theirs in zip(numbers, expected_numbers, strict=True)
        ), query


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["windows", "set_operation", "correlated", "statistics"])
def test_small_tables(command, kind, seed):
    check_queries(command, seed, kind, dict.fromkeys("abc", (0, 1, 7, 20, 20, 60)), 25)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["windows", "set_operation", "statistics"])
def test_past_a_batch(command, kind, seed):
    check_queries(command, seed, kind, {"a": (5000,), "b": (3000,), "c": (20,)}, 15)


@pytest.mark.parametrize("seed", range(3))
def test_partitions_larger_than_memory(command, seed):
    check_queries(command, seed, "windows", {"a": (80_000,)}, 10, ["--memory", "16M"])
