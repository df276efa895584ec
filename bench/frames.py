#!/usr/bin/env python3
"""Joins frames to a frame in Python, beside Polars and DuckDB with row order kept; and files beside the command.

pip install . duckdb polars pyarrow
frames.py --mapjoin target/release/mapjoin
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import mapjoin
import polars as pl
from engines import polars_source
from race import generate, in_turns
from workloads import WORKLOADS

JOINS = {
    "enrich": ("left", ["customer_id"]),
    "star": ("inner", ["store_id", "sku", "day"]),
    "biglookup": ("inner", ["account_id"]),
}


def our_join(kind: str, keys: list[str], tables: list[Any]) -> mapjoin.Join:
    join = mapjoin.join(tables[0])
    for key, lookup in zip(keys, tables[1:], strict=True):
        join = getattr(join, kind)(lookup, on=key)
    return join


def with_polars(kind: Any, keys: list[str], frames: list[pl.DataFrame]) -> pl.DataFrame:
    join = frames[0].lazy()
    for key, lookup in zip(keys, frames[1:], strict=True):
        join = join.join(lookup.lazy(), on=key, how=kind, maintain_order="left")
    return join.collect()


def with_duckdb(kind: str, keys: list[str], frames: list[pl.DataFrame]) -> pl.DataFrame:
    db = duckdb.connect()
    for number, frame in enumerate([frames[0].with_row_index("row"), *frames[1:]]):
        db.register(f"t{number}", frame.to_arrow())
    joins = " ".join(f"{kind} JOIN t{number} USING ({key})" for number, key in enumerate(keys, 1))
    joined: pl.DataFrame = db.sql(f"SELECT * EXCLUDE (row) FROM t0 {joins} ORDER BY row").pl()
    return joined


def with_mapjoin(kind: str, keys: list[str], frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.DataFrame(our_join(kind, keys, frames))


def medians(jobs: dict[str, Callable[[], object]], runs: int) -> str:
    return ", ".join(f"{name} {seconds:.3f} s" for name, seconds in in_turns(jobs, runs).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mapjoin", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    folder = Path(tempfile.gettempdir()) / "mapjoin-race/scale1-seed1"
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for name, (kind, keys) in JOINS.items():
        work = WORKLOADS[name]
        for table in work.tables:
            generate(table, folder, 1, 1)
        frames = [polars_source(table).collect() for table in work.tables]
        assert with_mapjoin(kind, keys, frames).equals(with_polars(kind, keys, frames)), "the answers differ"
        tools = {"mapjoin": with_mapjoin, "polars": with_polars, "duckdb": with_duckdb}
        print(name, "frames:", medians({t: partial(run, kind, keys, frames) for t, run in tools.items()}, options.runs))
        files: dict[str, Callable[[], object]] = {
            "Python": partial(our_join(kind, keys, [table.file for table in work.tables]).write, "out"),
            "command": partial(subprocess.run, [options.mapjoin, *work.mapjoin, "-o", "out"], check=True),
        }
        print(name, "files:", medians(files, 3 * options.runs), flush=True)


if __name__ == "__main__":
    main()
