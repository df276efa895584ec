"""An answer depends on the rows alone: not on their order, their files, their format, or how the job is run."""

import csv
import datetime as dt
import io
import itertools
import json
import math
import random
from decimal import Decimal, InvalidOperation
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# Past the sniffer's sample, a batch, and a chunk.
ORDERS, RATES = 6000, 1500
ZONES = ["UTC", "Asia/Shanghai", "America/New_York"]
START = dt.datetime(2023, 10, 1, tzinfo=dt.UTC)


def make_orders(rng):
    """Several columns hold one kind of cell for thousands of rows, and another at the end."""

    def order(row):
        is_late = row > 5000
        day = START.date() + dt.timedelta(rng.randrange(430))
        instant = START + dt.timedelta(seconds=rng.randrange(430 * 86400), microseconds=rng.choice([0, 0, 250_000]))
        cells = {
            "k": rng.randrange(60),
            "code": f"{rng.randrange(60)}x" if is_late and rng.random() < 0.3 else rng.randrange(60),
            "customer": f"c{rng.randrange(900)}",
            "segment": rng.choice(["图书", "服装", "a,b"]),
            "day": day,
            "shipped": day + dt.timedelta(rng.randrange(9)) if row > 3000 else None,
            "due": dt.datetime.combine(day, dt.time(rng.randrange(1, 24), 30)) if is_late else day,
            "at": instant.astimezone(ZoneInfo(rng.choice(ZONES))),
            "price": Decimal(rng.randrange(-500, 90_000)).scaleb(-2),
            "amount": Decimal(rng.randrange(99_999)).scaleb(-rng.randrange(4)) if is_late else rng.randrange(-5, 200),
            "ratio": rng.random() * 10.0 ** rng.choice([0, 0, -3, 3, -30] if is_late else [0]),
            "size": rng.choice(["9", "10", "100", "2.5"]) if is_late else rng.choice(["red", "XL", "a b"]),
        }
        return {"id": row} | {name: None if rng.random() < 0.04 else cell for name, cell in cells.items()}

    return [order(row) for row in range(ORDERS)]


def make_rates(rng):
    """Each key's periods follow one another, and the last has no end."""

    def rate(row):
        k, period = row % 50, row // 50
        since = START.date() + dt.timedelta(14 * period)
        until = None if period == RATES // 50 - 1 else since + dt.timedelta(13)
        factor = Decimal(rng.randrange(1, 999)).scaleb(-2) if row > 1000 else rng.randrange(1, 9)
        return {"k": k, "since": since, "until": until, "factor": factor, "label": f"L{row}"}

    return [rate(row) for row in range(RATES)]


def spelt(cell):
    return cell.isoformat() if getattr(cell, "tzinfo", None) else cell


def write_csv(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *([spelt(cell) for cell in row.values()] for row in rows)])


def write_json_lines(path, rows):
    """As a program would: numbers bare, and no key for a missing value."""

    def member(name, cell):
        is_number = isinstance(cell, int | float | Decimal)
        return f'"{name}":{cell if is_number else json.dumps(str(spelt(cell)))}'

    lines = (
        "{" + ",".join(member(name, cell) for name, cell in row.items() if cell is not None) + "}\n" for row in rows
    )
    Path(path).write_text("".join(lines))


def write_typed_parquet(path, rows):
    """Each column in the type that its own rows call for, so that the files of a table differ."""

    def column(name):
        cells = [row[name] for row in rows]
        kinds = {type(cell) for cell in cells if cell is not None}
        if name == "at":
            return pa.array(cells, pa.timestamp("us", "UTC"))
        if kinds == {dt.date, dt.datetime}:
            return pa.array([cell and dt.datetime.fromisoformat(str(cell)) for cell in cells])
        return pa.array([cell if cell is None else str(cell) for cell in cells] if str in kinds else cells)

    Path(path).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({name: column(name) for name in rows[0]}), path, row_group_size=1700)


def pieces(rng, rows):
    cuts = [0, *sorted(rng.sample(range(1, len(rows)), 3)), len(rows)]
    parts = [rows[start:end] for start, end in itertools.pairwise(cuts)]
    return enumerate(rng.sample(parts, len(parts)))


def store(command, rng, name, rows):
    """Writes a table in each way. Those whose names start with `typed` hold values, and no longer their spelling."""
    write_csv(f"{name}/plain.csv", rows)
    write_csv(f"{name}/shuffled.csv", rng.sample(rows, len(rows)))
    write_csv(f"{name}/reversed.csv", rows[::-1])
    write_json_lines(f"{name}/native.jsonl", rows)
    write_json_lines(f"{name}/native-reversed.jsonl", rows[::-1])
    for ending in ["jsonl", "parquet"]:
        command("join", f"{name}/plain.csv", "-o", f"{name}/converted.{ending}")
    Path(f"{name}/typed-converted").mkdir()
    for number, part in pieces(rng, rows):
        write_csv(f"{name}/split/{number}.csv", part)
        write_typed_parquet(f"{name}/typed-split/{number}.parquet", part)
        command("join", f"{name}/split/{number}.csv", "-o", f"{name}/typed-converted/{number}.parquet")


class Jobs:
    """Random jobs over the tables `{o}` and `{r}`."""

    def __init__(self, rng):
        self.rng = rng

    def some(self, count, *choices):
        return ", ".join(self.rng.sample(choices, count))

    def condition(self):
        day = START.date() + dt.timedelta(self.rng.randrange(400))
        return self.some(
            1,
            f"day >= '{day}'",
            f"at < '{day} 01:30:00'",
            f"due BETWEEN DATE '{day}' AND DATE '{day}' + INTERVAL 90 DAY",
            f"to_date(at) <> DATE '{day}'",
            "shipped > day + 3",
            "at > day",
            "amount > price",
            "amount IN (1, 2, 3.5, 100)",
            "ratio < 0.5",
            "price * amount > 1000",
            "code <> '7'",
        )

    def keys(self):
        return self.some(
            self.rng.randint(1, 2),
            *["segment", "o.k", "code", "size", "month(at)", "hour(at)", "hour(due + INTERVAL 1 DAY)", "shipped - day"],
            *["coalesce(amount, 0)", "round(price, -2)", "floor(ratio)", "date_trunc('week', at)", "due + 1"],
        )

    def aggregates(self):
        return self.some(
            4,
            *["count(*)", "sum(price)", "sum(amount)", "sum(price * amount)", "avg(ratio)", "sum(ratio * ratio)"],
            *["min(amount)", "max(amount + 1)", "max(ratio)", "min(due)", "max(shipped)", "max(unix_timestamp(at))"],
            *["count(DISTINCT amount * 1)", "count(DISTINCT to_date(at))", "max(size)", "min(code)", "hour(max(at))"],
        )

    def query(self):
        join = self.some(
            1,
            "",
            "JOIN '{r}' r ON o.k = r.k AND day BETWEEN since AND until",
            "ASOF JOIN '{r}' r ON o.k = r.k AND at >= since",
            "LEFT JOIN '{r}' r ON o.k = r.k AND to_date(at) = since",
            "LEFT SEMI JOIN '{r}' r ON amount * 1 = factor",
        )
        rest = f"FROM '{{o}}' o {join} WHERE {self.condition()}"
        keys, order = self.keys(), self.some(2, "amount DESC", "at", "due DESC", "ratio", "size DESC", "shipped")
        return [
            "sql",
            self.rng.choice(
                [
                    f"SELECT {self.aggregates()} {rest}",
                    f"SELECT {keys}, {self.aggregates()} {rest} GROUP BY {keys}",
                    f"SELECT DISTINCT {keys} {rest}",
                    f"SELECT id, {keys}, due + INTERVAL 1 MONTH, amount * price {rest} ORDER BY {order}, id LIMIT 300",
                ]
            ),
        ]

    def windows(self):
        order = self.some(2, "amount DESC", "at", "due DESC", "ratio", "shipped")
        window = f"PARTITION BY {self.keys()} ORDER BY {order}, id"
        return [
            ["sql", f"SELECT id, sum(price) OVER ({window} ROWS 9 PRECEDING) AS total FROM '{{o}}' o"],
            ["sql", f"SELECT id FROM '{{o}}' o QUALIFY row_number() OVER ({window}) <= 2"],
        ]

    def join(self):
        kind = self.some(1, "--inner", "--left", "--full")
        how = self.some(
            1,
            "--on k --between day=since,until",
            "--on k --between at=since,until",
            "--on k --asof due=since",
            "--on k,day=k,since",
        )
        return ["join", "{o}", kind, "{r}", *how.split(), "--select", "id,label,price,factor,size"]

    def cohort(self):
        date, period = self.some(1, "day", "at", "due", "shipped"), self.some(1, "month", "quarter", "year")
        return ["cohort", "{o}", "--customer", "customer", "--date", date, "--segment", "segment", "--period", period]


def value(cell):
    """What a cell stands for, however it is spelt."""
    text = "" if cell is None else str(cell)
    try:
        return 0, float(Decimal(text))
    except InvalidOperation:
        return 1, text.removesuffix(" 00:00:00")


def assert_same_values(found, expected, job):
    def in_order(rows):
        values = [[value(cell) for cell in row] for row in rows]
        return sorted(
            values, key=lambda row: [(kind, float(f"{cell:.9g}") if kind == 0 else cell) for kind, cell in row]
        )

    def is_close(ours, theirs):
        return ours == theirs or (ours[0] == theirs[0] == 0 and math.isclose(ours[1], theirs[1], rel_tol=1e-12))

    assert len(found) == len(expected), job
    for ours, theirs in zip(in_order(found), in_order(expected), strict=True):
        assert all(map(is_close, ours, theirs)), (job, ours, theirs)


@pytest.mark.parametrize("seed", range(9))
def test_the_answer_stays(command, seed):
    rng = random.Random(seed)
    store(command, rng, "o", make_orders(rng))
    store(command, rng, "r", make_rates(rng))
    forms = sorted(path.name for path in Path("o").iterdir())
    jobs = Jobs(rng)
    for job in [*(jobs.query() for _ in range(12)), jobs.join(), jobs.join(), jobs.cohort(), *jobs.windows()]:

        def arguments(orders="plain.csv", rates="plain.csv", job=job):
            return [*(part.format(o=f"o/{orders}", r=f"r/{rates}") for part in job), "--time-zone", ZONES[seed % 3]]

        expected = command.rows(*arguments())
        assert expected, job
        for options in [["--threads", 1], ["--threads", 7], ["--memory", "1M"]]:
            assert command.rows(*arguments(), *options) == expected, (job, options)

        as_json = io.StringIO(command(*arguments(), "--to", "jsonl"))
        assert_same_values([list(json.loads(line).values()) for line in as_json], expected, job)
        command(*arguments(), "-o", "out.parquet")
        assert_same_values([list(row.values()) for row in pq.read_table("out.parquet").to_pylist()], expected, job)

        # Other writers' strings are text by their type, and are put in order as text.
        orders_strings = any(words in job[1] for words in ["max(size)", "min(code)", "size DESC"])
        for form in (form for form in forms if not (orders_strings and form == "typed-split")):
            for tables in [(form, form), (form, rng.choice(forms))]:
                found = command.rows(*arguments(*tables))
                if any(table.startswith("typed") for table in tables) or "parquet" in "".join(tables):
                    assert_same_values(found, expected, (job, tables))
                else:
                    assert sorted(found) == sorted(expected), (job, tables)
