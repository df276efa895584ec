"""`mapjoin cohort`, and the same count written for DuckDB and Polars."""

from typing import Any

from shapes import Table, Workload

CLASSES = ["returning", "switched", "converted", "other", "new"]


def as_sql(table: str, monthly: bool, source: str) -> str:
    period = "day[:4]::INT * 12 + day[6:7]::INT - 1" if monthly else "day[:4]::INT"
    label = "printf('%d-%02d', p // 12, p % 12 + 1)" if monthly else "p"
    counts = ", ".join(f"count_if(class = {number})" for number in range(len(CLASSES)))
    return f"""
    WITH bought AS (SELECT DISTINCT {period} AS p, department AS s, customer AS c FROM {table}),
    buyers AS (SELECT p, c, bool_or(s <> '{source}') AS reported FROM bought GROUP BY p, c),
    classes AS (
        SELECT b.p, b.s, CASE WHEN r.c IS NOT NULL THEN 0 WHEN reported THEN 1 WHEN NOT reported THEN 2 ELSE 4 END class
        FROM bought b LEFT JOIN bought r ON r.p = b.p - 1 AND r.s = b.s AND r.c = b.c
        LEFT JOIN buyers a ON a.p = b.p - 1 AND a.c = b.c WHERE b.s <> '{source}'
        UNION ALL
        SELECT t.p, '(total)', CASE WHEN a.reported THEN 0 WHEN NOT a.reported THEN 2 ELSE 4 END
        FROM buyers t LEFT JOIN buyers a ON a.p = t.p - 1 AND a.c = t.c WHERE t.reported)
    SELECT {label}, s, count(*), {counts} FROM classes WHERE p > (SELECT min(p) FROM buyers) GROUP BY p, s"""


def as_polars(log: Any, monthly: bool, source: str) -> Any:
    import polars as pl

    year, month = (pl.col("day").str.slice(*place).cast(pl.Int32) for place in [(0, 4), (5, 2)])
    p, was = pl.col("p"), pl.col("was")
    bought = log.select(p=year * 12 + month - 1 if monthly else year, s="department", c="customer").unique().cache()
    buyers = bought.group_by("p", "c").agg(reported=(pl.col("s") != source).any()).cache()
    before = buyers.select(p + 1, "c", was="reported")
    segments = (
        bought.filter(pl.col("s") != source)
        .join(bought.with_columns(p + 1, here=True), on=["p", "s", "c"], how="left")
        .join(before, on=["p", "c"], how="left")
        .select("p", "s", k=pl.when("here").then(0).when(was).then(1).when(~was).then(2).otherwise(4))
    )
    totals = (
        buyers.filter("reported")
        .join(before, on=["p", "c"], how="left")
        .select("p", s=pl.lit("(total)"), k=pl.when(was).then(0).when(~was).then(2).otherwise(4))
    )
    label = pl.format("{}-{}", p // 12, (p % 12 + 1).cast(pl.String).str.zfill(2)) if monthly else p
    counts = {name: (pl.col("k") == number).sum() for number, name in enumerate(CLASSES)}
    counted = pl.concat([segments, totals]).group_by("p", "s").agg(pl.len(), **counts)
    return counted.filter(p > p.min()).with_columns(p=label)


def retention(log: Table, spec: str, period: str, source: str) -> Workload:
    line = ["cohort", spec, "--customer", "customer", "--date", "day", "--segment", "department"]
    return Workload(
        [log],
        [*line, "--converted-from", source, "--period", period, "--to", "tsv"],
        as_sql(log.name, period == "month", source),
        lambda frame: as_polars(frame, period == "month", source),
        "\t",
        True,
        engines=("duckdb", "polars"),
    )
