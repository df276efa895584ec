"""The sweep's jobs, for a stream of a given length. A lookup has a thirtieth as many rows, and at least 100."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from retention import retention
from shapes import Table, Workload
from workloads import DEPARTMENTS, WORDS

CELLS = f"{WORDS}[1 + pick(i, 2, 11)] AS item, DATE '2024-01-01' + pick(i, 3, 731)::INT AS day, pick(i, 4, 9999) AS n"
PACKER = f"{sys.executable} {Path(__file__).resolve().with_name('hadoop_codecs.py')}"


def tsv(name: str, rows: int, select: str, **more: Any) -> Table:
    return Table(f"{name}.tsv", rows, select, "\t", True, **more)


def join(stream: Table, lookup: Table, kind: str = "inner", on: str = "k", flags: Sequence[str] = ()) -> Workload:
    s, b, keys = stream.name, lookup.name, on.split(",")
    shell = {
        "tsv-join": f"tsv-join -H -f {lookup.path} -k {on} -a name {stream.path}",
        "xan": f"xan join --drop-key right {on} {stream.path} {on} {lookup.path} -o out.tsv && mv out.tsv out",
    }
    is_plain = stream.path.endswith(".tsv") and "*" not in stream.path and kind == "inner" and not flags
    return Workload(
        [stream, lookup],
        ["join", stream.spec, f"--{kind}", lookup.spec, "--on", on, *flags],
        f"SELECT * FROM {s} {kind} JOIN {b} USING ({on})",
        f"{s}.join({b}, on={keys}, how='{kind}', coalesce=True)"
        + (".select('k', pl.exclude('k'))" * (kind == "right")),
        stream.delimiter,
        True,
        shell if is_plain else {},
    )


def folded(stream: Table, lookup: Table, flag: str, sql: str, polars: str) -> Workload:
    s, b = stream.name, lookup.name
    return replace(
        join(stream, lookup, flags=[flag]),
        sql=f"SELECT s.*, name FROM {s} s JOIN {b} b ON {sql.format('s.k')} = {sql.format('b.k')}",
        polars=f"{s}.with_columns(f=pl.col('k'){polars}).join({b}.select('name', f=pl.col('k'){polars}), on='f').drop('f')",
    )


def query(table: Table, sql: str, polars: str, is_sorted: bool = False) -> Workload:
    return Workload([table], [], sql, polars, "\t", True, is_sorted=is_sorted)


def cases(rows: int) -> dict[str, Workload]:
    size = max(100, rows // 30)
    drawn = f"pick(i, 1, {size + size // 10})"

    def lookup(name: str, key: str, count: int = size) -> Table:
        return tsv(f"{name}_b", count, f"{key.format('i')}, 'Name ' || pick(i, 9, 99999) AS name")

    def keyed(name: str, key: str, draw: str = drawn) -> tuple[Table, Table]:
        return tsv(name, rows, f"{key.format(draw)}, {CELLS}"), lookup(name, key)

    def saved(table: Table, suffix: str, **more: Any) -> Table:
        return replace(table, file=f"{table.name}_{suffix}", **more)

    base, small = keyed("dense", "{} AS k")
    short, short_b = keyed("short", "'Ab' || {} AS k")
    many = ", ".join(f"pick(i, {column + 10}, 9999) AS v{column}" for column in range(199))
    wide = tsv("wide", max(1000, rows // 40), f"{drawn} AS k, {many}")
    chinese, chinese_b = keyed("chinese", f"{DEPARTMENTS}[1 + {{0}} % 6] || '客户' || {{0}} AS k")
    gbk = saved(chinese, "gbk.tsv", after="iconv -t gbk chinese_gbk.tsv > gbk.txt", stored="gbk.txt", encoding="gbk")
    deal = f"""mkdir parts && awk 'NR == 1 {{h = $0; next}} (NR - 2) % {max(1, rows // 5000)} == 0 {{
        close(f); f = sprintf("parts/%09d.tsv", NR); print h > f}} {{print > f}}' dense_parts.tsv"""
    bzip2 = saved(base, "bz.tsv", rows=max(1000, rows // 30), after="bzip2 dense_bz.tsv", stored="dense_bz.tsv.bz2")
    log = f"""DATE '2024-01-01' + pick(i, 1, 731)::INT AS day, {DEPARTMENTS}[1 + pick(i, 2, 6)] AS department,
        skewed(i, 3, {max(100, rows // 10)}) AS customer"""
    plain = join(base, small)
    # No two rows have one time, so the ranks have no ties.
    events = tsv("events", rows, f"{drawn} AS k, 1700000000 + i * 7919 % 1000000007 AS ts, {CELLS}")
    tagged = tsv(
        "tagged",
        rows,
        f"{drawn} AS k, array_to_string(list_transform(range(1 + pick(i, 2, 4)), lambda t: {WORDS}[1 + pick(i + t, 5, 11)]), ',') AS tags",
    )
    visits = Table(
        "visits.jsonl", rows, f"{{'id': {drawn}, 'city': 'City ' || pick(i, 5, 300)}} AS visitor, {CELLS}", "\t", True
    )

    def top(count: int, order: str) -> Workload:
        ranked = f"row_number() OVER (PARTITION BY k ORDER BY {order} DESC)"
        best = f"pl.all().get(pl.col('{order}').arg_max())" if count == 1 else f"pl.all().top_k_by('{order}', {count})"
        return replace(
            query(
                events,
                f"SELECT * FROM events QUALIFY {ranked} <= {count}",
                f"events.group_by('k').agg({best})" + ".explode(pl.exclude('k'))" * (count > 1),
            ),
            clickhouse=f"SELECT * FROM events ORDER BY {order} DESC LIMIT {count} BY k"
            if count > 1
            else f"SELECT k, untuple(argMax((ts, item, day, n), {order})) FROM events GROUP BY k",
        )

    def hadoop(codec: str, *engines: str) -> Workload:
        file = f"dense_{codec}.tsv"
        packed = replace(base, file=file, after=f"{PACKER} {file}.{codec}", stored=f"{file}.{codec}")
        return replace(join(replace(packed, peers_read_stored=codec != "lz4"), small), engines=engines)

    return {
        "2 columns": join(tsv("narrow", rows, f"{drawn} AS k, pick(i, 2, 999) AS n"), small),
        "200 columns, key first": join(wide, small),
        "200 columns, key last": replace(
            join(tsv("wide_last", wide.rows, f"{many}, {drawn} AS k"), small),
            clickhouse="SELECT s.*, name FROM wide_last s JOIN dense_b b ON s.k = b.k",
        ),
        "3 of 200 columns": replace(
            join(wide, small, flags=["--select", "v7,v150,name"]),
            sql="SELECT v7, v150, name FROM wide JOIN dense_b USING (k)",
            polars="wide.join(dense_b, on='k').select('v7', 'v150', 'name')",
        ),
        "every cell quoted": join(saved(base, "quoted.csv", delimiter=",", options=", FORCE_QUOTE *"), small),
        "CRLF": join(saved(base, "crlf.csv", delimiter=",", options=r", NEW_LINE '\r\n'"), small),
        "Chinese text": join(chinese, chinese_b),
        "GBK": replace(join(gbk, chinese_b), engines=("polars",)),
        "short keys": join(short, short_b),
        "long keys": join(*keyed("long", "'https://example.com/products/' || md5({}::TEXT) AS k")),
        "composite keys": join(*keyed("composite", "{0} % 50 AS k, 'C' || {0} // 50 AS j"), on="k,j"),
        "dense integers": plain,
        "sparse integers": join(*keyed("sparse", "{} * 982451653 AS k")),
        "heavy skew": join(keyed("skew", "{} AS k", f"floor(pow({drawn} / {size}, 12) * {size / 4})::INT")[0], small),
        "1% match": join(base, lookup("rare", "{} * 100 AS k", max(2, size // 100))),
        "100% match": join(base, lookup("all", "{} AS k", size + size // 10)),
        "fan-out of 30": replace(
            join(
                saved(base, "few.tsv", rows=max(1000, rows // 30), select=f"pick(i, 1, {size // 30}) AS k, {CELLS}"),
                lookup("fan", f"{{}} % {size // 30} AS k"),
            ),
            shell={},
        ),
        "--ignore-case": folded(
            short, lookup("upper", "'AB' || {} AS k"), "--ignore-case", "lower({})", ".str.to_lowercase()"
        ),
        "--trim": folded(short, lookup("padded", "'Ab' || {} || ' ' AS k"), "--trim", "trim({})", ".str.strip_chars()"),
        "--numeric": folded(
            base, lookup("zeros", "'00' || {} AS k"), "--numeric", "CAST({} AS BIGINT)", ".cast(pl.Int64)"
        ),
        "right join": join(base, small, "right"),
        "full join": join(base, small, "full"),
        # In these two the peers do the plain job, which is less work.
        "--unmatched": join(base, small, flags=["--unmatched", "out.unmatched"]),
        "pipe in": replace(plain, mapjoin=["cat dense.tsv | mapjoin join --inner dense_b.tsv --on k -o out"]),
        "pipe out": replace(
            plain,
            mapjoin=["mapjoin join dense.tsv --inner dense_b.tsv --on k | cat > out"],
            is_piped=True,
            engines=("polars",),
            shell={"tsv-join": plain.shell["tsv-join"] + " | cat"},
        ),
        "5,000 files": join(saved(base, "parts.tsv", after=deal, stored="parts/*.tsv"), small),
        "TSV to Parquet": replace(plain, output="out.parquet", shell={}),
        "TSV to JSON Lines": replace(plain, output="out.jsonl", shell={}),
        "gzip": join(saved(base, "gz.tsv.gz", rows=max(1000, rows // 5)), small),
        "zstd": join(saved(base, "zst.tsv.zst"), small),
        "bzip2": replace(
            join(bzip2, small),
            engines=(),
            shell={"tsv-join": f"bzip2 -dc {bzip2.path} | tsv-join -H -f dense_b.tsv -k k -a name"},
        ),
        "Hadoop's deflate": hadoop("deflate", "polars", "clickhouse"),
        "Hadoop's Snappy": hadoop("snappy", "clickhouse"),
        # No peer reads it, so they get the plain text.
        "Hadoop's LZ4": hadoop("lz4", "duckdb", "polars"),
        "Parquet": replace(join(saved(base, "p.parquet"), saved(small, "p.parquet")), output="out.parquet"),
        "index": replace(plain, mapjoin=["join", "dense.tsv", "--inner", "dense_b.mjx", "--on", "k"]),
        "few groups": query(
            base,
            "SELECT item, count(*) AS c, sum(n) AS s FROM dense GROUP BY item",
            "dense.group_by('item').agg(pl.len(), pl.col('n').sum())",
        ),
        "many groups": query(
            base,
            "SELECT k, item, count(*) AS c, sum(n) AS s FROM dense GROUP BY k, item",
            "dense.group_by('k', 'item').agg(pl.len(), pl.col('n').sum())",
        ),
        "count(DISTINCT)": query(
            base,
            "SELECT item, count(DISTINCT k) AS c FROM dense GROUP BY item",
            "dense.group_by('item').agg(pl.col('k').n_unique())",
        ),
        "sort": query(base, "SELECT * FROM dense ORDER BY k", "dense.sort('k')", is_sorted=True),
        "text functions": query(
            base,
            "SELECT upper(item) AS u, substr(item, 2, 3) AS s, length(item) AS l, replace(item, 'o', '0') AS r FROM dense",
            """dense.select(u=(t := pl.col('item').str).to_uppercase(), s=t.slice(1, 3), l=t.len_chars(),
                r=t.replace_all('o', '0', literal=True))""",
        ),
        "date functions": query(
            base,
            """SELECT year(CAST(day AS DATE)) AS y, month(CAST(day AS DATE)) AS m, sum(n) AS s
               FROM dense GROUP BY 1, 2""",
            """dense.with_columns(pl.col('day').str.to_date('%F'))
               .group_by(y=pl.col('day').dt.year(), m=pl.col('day').dt.month()).agg(pl.col('n').sum())""",
        ),
        "latest row per key": top(1, "ts"),
        "top 3 per group": top(3, "ts"),
        "running sum": query(
            events,
            "SELECT k, ts, sum(n) OVER (PARTITION BY k ORDER BY ts) AS total FROM events",
            "events.select('k', 'ts', total=pl.col('n').cum_sum().over('k', order_by='ts'))",
        ),
        "median per group": replace(
            query(
                base, "SELECT k, median(n) AS m FROM dense GROUP BY k", "dense.group_by('k').agg(pl.col('n').median())"
            ),
            # It prints whole floats without a point.
            clickhouse="SELECT k, toDecimalString(quantileExactInclusive(0.5)(n), 1) AS m FROM dense GROUP BY k",
        ),
        "explode": replace(
            query(
                tagged,
                "SELECT k, tag FROM tagged LATERAL VIEW explode(split(tags, ',')) t AS tag",
                "tagged.with_columns(pl.col('tags').str.split(',')).explode('tags')",
            ),
            duckdb="SELECT k, unnest(string_split(tags, ',')) AS tag FROM tagged",
            clickhouse="SELECT k, arrayJoin(splitByChar(',', tags)) AS tag FROM tagged",
        ),
        "a nested JSON key": Workload(
            [visits, small],
            [
                "join",
                visits.spec,
                "--inner",
                small.spec,
                "--on",
                "visitor.id=k",
                "--select",
                "item,n,name",
                "--to",
                "tsv",
            ],
            "SELECT item, n, name FROM visits JOIN dense_b ON visitor.id = k",
            "visits.join(dense_b, left_on=pl.col('visitor').struct['id'], right_on='k').select('item', 'n', 'name')",
            "\t",
            True,
        ),
        "cohort by month": retention(tsv("log", rows, log), "log.tsv", "month", "食品事业部"),
    }
