"""Lists, structs and maps that pyarrow wrote: their parts, and the values that queries make of them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import mapjoin
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PARTS = {
    "int": (pa.int32(), [10, 9]),
    "text": (pa.large_string(), ['b"\n', "a京"]),
    "float": (pa.float64(), [float("inf"), 0.1]),
    "money": (pa.decimal128(9, 2), [Decimal("10.50"), Decimal("9.00")]),
    "bool": (pa.bool_(), [True, False]),
    "date": (pa.date32(), [date(2024, 1, 5), date(1969, 1, 1)]),
    "moment": (pa.timestamp("us"), [datetime(2024, 1, 5, 10, 0, 0, 500_000), datetime(2024, 1, 5)]),
    "instant": (pa.timestamp("ms", "UTC"), [datetime(2024, 1, 5, 10, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=UTC)]),
    "bytes": (pa.binary(), [b"cafe", b"\x00\xff"]),
    "list": (pa.list_(pa.int64()), [[10], [9, None]]),
    "struct": (pa.struct([("a", pa.int8())]), [{"a": 10}, {"a": 9}]),
}
# Rows that have been sorted or looked up come as JSON, and the others as Arrow arrays.
SOURCES = ["t", "(SELECT * FROM t ORDER BY id LIMIT 9)", "(SELECT /*+ MAPJOIN(t) */ t.* FROM ids JOIN t USING (id))"]


def table_of(part, high, low):
    return pa.table(
        {
            "id": [1, 2, 3],
            "l": pa.array([[high, None, low, high], [], None], pa.list_(part)),
            "s": pa.array([{"x": high}, {"x": None}, None], pa.struct([("x", part)])),
            "m": pa.array([[("k", low), ("j", high)], [], None], pa.map_(pa.string(), part)),
        }
    )


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", PARTS)
def test_parts_keep_their_types_and_values(tmp_path, name, source):
    part, (high, low) = PARTS[name]
    table = table_of(part, high, low)
    pq.write_table(table, tmp_path / "t.parquet")
    expected = {
        "l[2]": [low, None, None],
        "s.x": [high, None, None],
        "m['k']": [low, None, None],
        "array_max(l)": [high, None, None],
        "sort_array(l)": [[None, low, high, high], [], None],
        "array_distinct(l)": [[high, None, low], [], None],
        "map_values(m)": [[low, high], [], None],
        "array(s.x, l[2])": [[high, low], [None, None], [None, None]],
        "named_struct('y', l[0])": [{"y": high}, {"y": None}, {"y": None}],
        "map(id, s.x)": [[(1, high)], [(2, None)], [(3, None)]],
        "array_contains(l, m.k)": [True, None, None],
        "slice(l, 1, 1) = array(s.x)": [True, False, None],
        "size(m)": [2, 0, None],
        "if(id < 3, l, array())": [[high, None, low, high], [], []],
        "l": table["l"].to_pylist(),
    }
    columns = ", ".join(f"{expression} AS v{number}" for number, expression in enumerate(expected))
    for given in [table, tmp_path / "t.parquet"]:
        result = mapjoin.sql(f"SELECT {columns} FROM {source} x", t=given, ids=table.select(["id"]))
        result.write(tmp_path / "out.parquet")
        for read in [result.to_arrow(), pq.read_table(tmp_path / "out.parquet")]:
            assert dict(zip(expected, read.to_pydict().values(), strict=True)) == expected
            assert read["v0"].type == part


@pytest.mark.parametrize("name", PARTS)
def test_text_does_not_depend_on_how_a_value_travelled(command, name):
    part, values = PARTS[name]
    pq.write_table(table_of(part, *values), "t.parquet")
    query = "SELECT l[0], s.x, slice(l, 1, 1), array(l[0]) FROM {} x WHERE id = 1"
    rows = [command.rows("sql", query.format(source), "-t", "t=t.parquet")[0] for source in SOURCES[:2]]
    assert rows[0] == rows[1]
    assert rows[0][2] == rows[0][3]


def test_slices_and_other_layouts_of_lists():
    hidden = pa.ListArray.from_arrays([0, 1, 3, 4], [1, 2, 3, 4], mask=pa.array([False, True, False]))
    rows = [[0], [1], None, [4]]
    layouts = [pa.list_(pa.int64()), pa.large_list(pa.int64()), pa.list_(pa.int64(), 1)]
    for lists in [hidden, *(pa.array(rows, layout)[1:] for layout in layouts)]:
        result = mapjoin.sql("SELECT l[0] AS a, sort_array(l) AS b FROM t", t=pa.table({"l": lists}))
        assert result.to_arrow().to_pydict() == {"a": [1, None, 4], "b": rows[1:]}


def test_json_lines_are_cast_to_nested_parquet(command, tmp_path):
    (tmp_path / "t.jsonl").write_text('{"items": [{"sku": "x", "n": 2}, null], "csv": "10,09"}\n')
    query = "SELECT CAST(items AS ARRAY<STRUCT<n INT>>) AS items, split(csv, ',') AS parts FROM 't.jsonl'"
    command("sql", query, "-o", "t.parquet")
    assert pq.read_table("t.parquet").to_pylist() == [{"items": [{"n": 2}, None], "parts": ["10", "09"]}]
    assert command.rows("sql", "SELECT array_max(parts) FROM 't.parquet'") == [["10"]]


def test_untyped_parts_get_the_types_that_untyped_columns_would(tmp_path):
    (tmp_path / "t.csv").write_text("id,zip,price\n1,007,1.50\n2,100,2.25\n")
    query = "SELECT collect_list(struct(id, zip, price * 2 AS twice)) AS a, map('sum', sum(price)) AS m FROM t"
    rows = [{"id": 1, "zip": "007", "twice": Decimal("3.00")}, {"id": 2, "zip": "100", "twice": Decimal("4.50")}]
    result = mapjoin.sql(query, t=tmp_path / "t.csv").to_arrow()
    assert result.to_pylist() == [{"a": rows, "m": [("sum", Decimal("3.75"))]}]


def test_frames_join_on_fields_and_keep_the_rows_that_meet_conditions():
    events = pl.DataFrame({"user": [{"id": 7}, {"id": 8}, {"id": 8}, None], "tags": [["a"], ["b"], ["c"], ["d"]]})
    people = pl.DataFrame({"id": [7, 8], "name": ["Ann", "Bo"]})
    joined = mapjoin.join(events).where("tags[0] <> 'b' -- a comment").left(people, on={"user.id": "id"})
    result = joined.where("name = 'Bo' OR name IS NULL").select("tags", "user.id")
    assert pl.DataFrame(result).rows() == [(["c"], 8), (["d"], None)]
    with pytest.raises(mapjoin.UsageError, match=r'no field "di"'):
        joined.select("user.di").to_arrow()
    with pytest.raises(mapjoin.UsageError, match="--where, column 1"):
        mapjoin.join(events).where("nothing > 1").to_arrow()
