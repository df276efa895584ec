"""Text and date functions give what Python's own do, on seeded cells either side of each fast path's limit."""

import csv
import datetime as dt
import random


def table(rows):
    with open("t", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["a", "b"], *rows])


def test_text(command):
    rng = random.Random(1)
    alphabets = ["ab-", "aAzZ@[`{-", "京东a-", "éÉßａ京-"]
    cells = ["".join(rng.choices(rng.choice(alphabets), k=rng.randint(1, 70))) for _ in range(3000)]
    rows = [(cell, rng.choice(["-", "a", "aa", "ab-", "京", "--", cell[-33:]])) for cell in cells]
    table(rows)
    expected = {
        "upper(a)": lambda a, b: a.upper(),
        "lower(a)": lambda a, b: a.lower(),
        "length(a)": lambda a, b: len(a),
        "instr(a, b)": lambda a, b: a.find(b) + 1,
        "replace(a, b, '<>')": lambda a, b: a.replace(b, "<>"),
        "split_part(a, b, 1)": lambda a, b: a.split(b)[0],
        "split_part(a, b, 3)": lambda a, b: [*a.split(b), "", ""][2],
        "split_part(a, b, -1)": lambda a, b: a.rsplit(b, 1)[-1],
        "substring_index(a, b, 2)": lambda a, b: b.join(a.split(b)[:2]),
        "starts_with(a, b)": lambda a, b: str(a.startswith(b)).lower(),
    }
    found = command.rows("sql", f"SELECT {', '.join(expected)} FROM t")
    assert found == [[str(function(*row)) for function in expected.values()] for row in rows]


def test_dates(command):
    rng = random.Random(1)
    moments = [
        dt.datetime.fromisoformat("1890-01-01") + dt.timedelta(seconds=rng.randrange(7 * 10**9)) for _ in range(5000)
    ]
    table((moment.date(), moment) for moment in moments)
    expected = {
        "year(a)": lambda m: m.year,
        "quarter(a)": lambda m: (m.month + 2) // 3,
        "month(b)": lambda m: m.month,
        "day(b)": lambda m: m.day,
        "hour(b)": lambda m: m.hour,
        "EXTRACT(DOY FROM a)": lambda m: m.timetuple().tm_yday,
        "EXTRACT(DOW FROM b)": lambda m: m.isoweekday() % 7,
        "EXTRACT(WEEK FROM a)": lambda m: m.isocalendar().week,
        "date_trunc('year', a)": lambda m: dt.date(m.year, 1, 1),
        "date_trunc('quarter', a)": lambda m: dt.date(m.year, (m.month - 1) // 3 * 3 + 1, 1),
        "date_trunc('month', a)": lambda m: m.date().replace(day=1),
        "date_trunc('week', a)": lambda m: m.date() - dt.timedelta(m.weekday()),
        "date_trunc('hour', b)": lambda m: m.replace(minute=0, second=0),
    }
    found = command.rows("sql", f"SELECT {', '.join(expected)} FROM t")
    assert found == [[str(function(moment)) for function in expected.values()] for moment in moments]
