"""Runs one workload in one embedded engine and prints the seconds it took, imports left out.

Each engine gets its best case: the schema is given, only integers are parsed, and rows may
come out in any order.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from shapes import Table, Workload
from workloads import WORKLOADS

Job = Callable[[], object]


def schema(table: Table) -> dict[str, str]:
    """Column name to `int`, `date`, `text` or the struct `user`, as recorded when the file was made."""
    return dict(json.loads(Path(f"{table.file}.schema").read_text()))


def quote(table: Table) -> str:
    return '"' if table.delimiter == "," else ""


def copy_options(file: str, delimiter: str, header: bool) -> str:
    formats = {".parquet": "FORMAT parquet", ".jsonl": "FORMAT json"}
    return formats.get(Path(file).suffix, f"DELIMITER '{delimiter}', HEADER {header}")


def duckdb_source(table: Table) -> str:
    types = {"int": "BIGINT", "user": "STRUCT(id BIGINT, city VARCHAR)"}
    columns = {name: types.get(kind, "VARCHAR") for name, kind in schema(table).items()}
    if table.file.endswith(".parquet"):
        return f"'{table.path}'"
    if table.file.endswith(".jsonl"):
        return f"read_ndjson('{table.path}', columns={columns})"
    return f"""read_csv('{table.path}', auto_detect=false, delim='{table.delimiter}',
        quote='{quote(table)}', escape='{quote(table)}', header={table.header}, columns={columns})"""


def duckdb_job(work: Workload) -> Job:
    import duckdb

    db = duckdb.connect(config={"preserve_insertion_order": False})
    # Taking a text file to be small, DuckDB would otherwise run as-of and range joins as nested loops.
    db.execute("SET enable_progress_bar = false; SET asof_loop_join_threshold = 0; SET merge_join_threshold = 0")
    for table in work.tables:
        db.execute(f"CREATE VIEW {table.name} AS FROM {duckdb_source(table)}")
    query = work.duckdb or work.sql.replace("LEFT ANTI", "ANTI")
    options = copy_options(work.output, work.delimiter, work.header)
    return lambda: db.execute(f"COPY ({query}) TO '{work.output}' ({options})")


def polars_source(table: Table) -> Any:
    import polars as pl

    types = {"int": pl.Int64(), "user": pl.Struct({"id": pl.Int64, "city": pl.String})}
    columns = {name: types.get(kind, pl.String()) for name, kind in schema(table).items()}
    if table.file.endswith(".parquet"):
        return pl.scan_parquet(table.path)
    if table.file.endswith(".jsonl"):
        return pl.scan_ndjson(table.path, schema=columns)
    source = Path(table.path).read_bytes().decode(table.encoding).encode() if table.encoding else table.path
    return pl.scan_csv(
        source, separator=table.delimiter, has_header=table.header, quote_char=quote(table) or None, schema=columns
    )


def polars_job(work: Workload) -> Job:
    import polars as pl

    def run() -> None:
        frames = {table.name: polars_source(table) for table in work.tables}
        if callable(work.polars):
            result = work.polars(*frames.values())
        else:
            result = eval(f"({work.polars})", {"pl": pl, **frames})
        common = {"maintain_order": work.is_sorted, "engine": "streaming"}
        if work.output.endswith(".parquet"):
            result.sink_parquet(work.output, compression="snappy", **common)
        elif work.output.endswith(".jsonl"):
            result.sink_ndjson(work.output, **common)
        else:
            result.sink_csv(
                work.output,
                separator=work.delimiter,
                include_header=work.header,
                quote_style="necessary" if work.delimiter == "," else "never",
                **common,
            )

    return run


@cache
def clickhouse() -> Any:
    from chdb import session

    return session.Session()


def clickhouse_job(work: Workload) -> Job:
    db = clickhouse()
    types = {"int": "Int64", "date": "Date", "text": "String", "user": "Tuple(id Int64, city String)"}
    reads = {",": "CSV", "\t": "TSV", " ": "CSV"}
    writes = {",": "CSV", "\t": "TSV", " ": "CustomSeparated"}
    if work.delimiter == " ":
        db.query("""SET format_csv_delimiter = ' ', input_format_csv_allow_whitespace_or_tab_as_delimiter = 1,
            format_custom_field_delimiter = ' ', format_custom_escaping_rule = 'Raw'""")
    others = {".parquet": "Parquet", ".jsonl": "JSONEachRow"}
    db.query("SET output_format_parquet_compression_method = 'snappy'")
    for table in work.tables:
        form = others.get(Path(table.file).suffix, reads[table.delimiter] + "WithNames" * table.header)
        columns = ", ".join(f"{name} {types[kind]}" for name, kind in schema(table).items())
        db.query(f"""CREATE OR REPLACE VIEW {table.name} AS SELECT * FROM
            file('{Path(table.path).resolve()}', {form}, '{columns}')""")
    query = work.clickhouse or work.sql
    form = others.get(Path(work.output).suffix, writes[work.delimiter] + "WithNames" * work.header)
    return lambda: db.query(f"{query} INTO OUTFILE '{work.output}' FORMAT {form}")


ENGINES = {"duckdb": duckdb_job, "polars": polars_job, "clickhouse": clickhouse_job}


def main() -> None:
    job = ENGINES[sys.argv[1]](WORKLOADS[sys.argv[2]])
    start = time.perf_counter()
    job()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
