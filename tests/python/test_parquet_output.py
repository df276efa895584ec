"""Columns of every shape that the encoder tells apart are read back, with true statistics."""

import random
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

SHAPES = {
    "constant": lambda rng, row: 7,
    "narrow": lambda rng, row: rng.randint(-300, 300),
    "sixteen bits": lambda rng, row: row * 7919 % 40_000,
    "scattered": lambda rng, row: rng.randint(-40, 40) * 1_000_003,
    "unique": lambda rng, row: rng.randint(-(2**31), 2**31 - 1),
    "unique late": lambda rng, row: 0 if row < 50_000 else row * 5,
    "gaps": lambda rng, row: rng.choice([None, 1, 2, 900]),
    "unique with gaps": lambda rng, row: None if 20_000 < row < 60_000 or row % 9 == 0 else -row * 11,
    "long gap": lambda rng, row: None if 10_000 < row < 60_000 else row % 5,
    "missing": lambda rng, row: None,
}
TYPES = {
    "int32": (pa.int32(), lambda n: n),
    "int64": (pa.int64(), lambda n: n * 2**32),
    "date": (pa.date32(), lambda n: n % 50_000 - 9000),
    "moment": (pa.timestamp("us"), lambda n: n * 1001),
    "money": (pa.decimal128(18, 2), lambda n: Decimal(n).scaleb(-2)),
    "text": (pa.string(), lambda n: "" if n == 1 else f"京{n}"),
    "alike": (pa.large_string(), lambda n: f"https://example.com/products/{n}"),
    "long": (pa.string(), lambda n: f"{n:080}"),
}


@pytest.mark.parametrize("rows", [1, 13, 140_003])
@pytest.mark.parametrize("kind", TYPES)
def test_columns_come_back(command, kind, rows):
    rng, (ty, convert) = random.Random(1), TYPES[kind]
    drawn = {name: [draw(rng, row) for row in range(rows)] for name, draw in SHAPES.items()}
    table = pa.table({name: pa.array([n if n is None else convert(n) for n in ns], ty) for name, ns in drawn.items()})
    pq.write_table(table, "in.parquet")
    command("join", "in.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").equals(table)
    assert pl.read_parquet("out.parquet").equals(pl.DataFrame(table))
    assert duckdb.sql("FROM 'out.parquet'").to_arrow_table().cast(table.schema).equals(table)
    file = pq.ParquetFile("out.parquet")
    for group in range(file.num_row_groups):
        for position, column in enumerate(file.read_row_group(group).columns):
            statistics = file.metadata.row_group(group).column(position).statistics
            assert statistics.null_count == column.null_count
            assert statistics.has_min_max == (kind != "long" and column.null_count < len(column))
            if statistics.has_min_max:
                assert {"min": statistics.min, "max": statistics.max} == pc.min_max(column).as_py()
