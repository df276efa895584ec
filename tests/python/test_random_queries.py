"""Seeded random queries must give DuckDB's rows."""

import csv
import random

import duckdb
import pytest

TABLES = ["a", "b", "c"]
COLUMNS = {"k": "BIGINT", "n": "BIGINT", "m": "DECIMAL(9, 2)", "s": "VARCHAR"}


def make_tables(rng, database):
    for table in TABLES:
        draws = [
            lambda: rng.randint(1, 5),
            lambda: rng.randint(-3, 12),
            lambda: f"{rng.randint(0, 2000) / 100:.2f}",
            lambda: rng.choice(["x", "y", "Y", "a b", "京东", "p,q"]),
        ]
        rows = [
            [None if rng.random() < 0.15 else draw() for draw in draws] for _ in range(rng.choice([0, 1, 6, 12, 25]))
        ]
        with open(table, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([COLUMNS, *rows])
        database.execute(f"CREATE TABLE {table} ({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})")
        for row in rows:
            database.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", row)


class Query:
    def __init__(self, rng):
        self.rng = rng
        self.aliases = 0

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def source(self):
        self.aliases += 1
        alias, table = f"t{self.aliases}", self.pick(*TABLES)
        return alias, self.pick(
            table,
            table,
            table,
            f"(SELECT k, coalesce(n, 0) + 1 AS n, m, 'x' AS s FROM {table} WHERE k <> 2)",
            f"(SELECT k, count(*) AS n, sum(m) AS m, max(s) AS s FROM {table} GROUP BY k)",
            f"(SELECT * FROM {table} UNION {self.pick('', 'ALL')} SELECT * FROM {self.pick(*TABLES)})",
            f"(SELECT * FROM {table} ORDER BY n DESC, k, m, s LIMIT 4)",
        )

    def number(self, scope):
        def column():
            return f"{self.pick(*scope)}.{self.pick('k', 'n', 'n')}"

        return self.pick(
            column,
            column,
            column,
            lambda: f"({column()} {self.pick('+', '-', '*')} {self.pick(column, '2')})",
            lambda: f"coalesce({column()}, 3)",
            lambda: f"CASE WHEN {self.condition(scope, 0)} THEN {column()} ELSE {self.pick('NULL', '1')} END",
        )

    def link(self, left, right):
        return self.pick(
            f"{left}.k = {right}.k",
            f"{right}.k = {left}.k",
            f"{left}.s = {right}.s",
            f"{left}.k + 1 = {right}.n",
            f"{left}.k IS NOT DISTINCT FROM {right}.k",
            f"{left}.k = {right}.k AND {left}.s = {right}.s",
            f"{left}.n < {right}.n",
            f"{left}.n BETWEEN {right}.k AND {right}.n",
            f"{left}.k = {right}.k AND {left}.m > {right}.k AND {left}.m <= {right}.n",
        )

    def subquery(self, scope):
        alias, source = self.source()
        conditions = [
            self.link(self.pick(*scope), alias),
            self.condition([alias], 0),
            self.condition([*scope, alias], 0),
        ]
        where = " AND ".join(condition for condition in conditions if self.rng.random() < 0.5) or "true"
        rest, negation = f"FROM {source} {alias} WHERE {where}", self.pick("", "NOT")
        return self.pick(
            f"{negation} EXISTS (SELECT 1 {rest})",
            f"{self.number(scope)} {negation} IN (SELECT {alias}.n {rest})",
            f"{self.number(scope)} < (SELECT max(n) FROM {self.pick(*TABLES)})",
        )

    def condition(self, scope, depth):
        table = self.pick(*scope)
        simple = [
            lambda: f"{table}.n {self.pick('<', '>=', '=', '<>')} {self.pick('3', '10', self.pick(*scope) + '.k')}",
            lambda: f"{table}.m > 9.5",
            lambda: f"{table}.s {self.pick('=', '<>', 'LIKE', 'ILIKE', '<')} 'y'",
            lambda: f"{table}.{self.pick(*COLUMNS)} IS {self.pick('', 'NOT')} NULL",
            lambda: f"{table}.k {self.pick('', 'NOT')} IN (1, 3{self.pick('', ', NULL')})",
        ]
        nested = [
            lambda: f"({self.condition(scope, depth - 1)} {self.pick('AND', 'OR')} {self.condition(scope, depth - 1)})",
            lambda: f"NOT ({self.condition(scope, depth - 1)})",
            lambda: self.subquery(scope),
            lambda: self.subquery(scope),
        ]
        return self.pick(*simple, *(nested * 2 if depth else []))

    def text(self):
        alias, source = self.source()
        scope, tables = [alias], f"{source} {alias}"
        for _ in range(self.pick(0, 1, 1, 2, 2)):
            alias, source = self.source()
            kind = self.pick("INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "CROSS")
            extra = self.pick("", "", lambda alias=alias, scope=scope: " AND " + self.condition([*scope, alias], 0))
            on = "" if kind == "CROSS" else f" ON {self.link(self.pick(*scope), alias)}{extra}"
            tables += f" {kind} JOIN {source} {alias}{on}"
            scope += [] if kind in ("SEMI", "ANTI") else [alias]
        hint = self.pick("", f"/*+ MAPJOIN({self.pick(*scope)}) */")
        rest = f"FROM {tables}" + self.pick("", lambda: f" WHERE {self.condition(scope, 2)}")
        keys = f"{self.pick(*scope)}.s, {self.number(scope)}"
        value, money = self.number(scope), f"{self.pick(*scope)}.m"
        aggregates = (
            f"count(*), count({value}), count(DISTINCT {value}), sum({money}), avg({value}), min({value}), max({money})"
        )
        cases = f"CASE WHEN {self.condition(scope, 1)} THEN 1 WHEN {self.condition(scope, 2)} THEN 2 END"
        return self.pick(
            f"SELECT {hint} {keys}, {money}, {self.condition(scope, 2)}, {cases} {rest}",
            f"SELECT {hint} DISTINCT {keys} {rest}",
            f"SELECT {hint} {aggregates} {rest}",
            f"SELECT {hint} {keys}, {aggregates} {rest} GROUP BY 1, 2 {self.pick('', 'HAVING count(*) > 1')}",
            f"SELECT {hint} {scope[0]}.k, {aggregates} {rest} GROUP BY ROLLUP ({scope[0]}.k, {scope[-1]}.s)",
        )


def comparable(rows):
    def cell(value):
        text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        try:
            return f"{float(text) + 0:.6f}"
        except ValueError:
            return text

    return sorted([cell(value) for value in row] for row in rows)


@pytest.mark.parametrize("seed", range(60))
def test_ten_queries(command, seed):
    rng, database = random.Random(seed), duckdb.connect()
    make_tables(rng, database)
    for _ in range(10):
        query = Query(rng).text()
        assert comparable(command.rows("sql", query, "--header")) == comparable(database.execute(query).fetchall()), (
            query
        )
