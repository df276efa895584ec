"""A join, built one lookup at a time."""

from collections.abc import Mapping
from typing import Literal, TypedDict, Unpack

from ._result import Result
from ._tables import Column, Columns, Keys, Path, Source, TableLike, names, optional_path, pairs

Lookups = tuple[tuple[Source, Mapping[str, object]], ...]


class LookupOptions(TypedDict, total=False):
    """Each is the command's option of that name.

    `asof` is a column or `(stream's, lookup's)`, and `between` is `(stream's, low, high)`.
    `name` is what a frame is called in messages and in clashing column names.
    """

    asof: Column | tuple[Column, Column]
    between: tuple[Column, Column, Column]
    take: Columns
    fill: str | int | float
    duplicates: Literal["all", "first", "last", "error"]
    ignore_case: bool
    trim: bool
    normalize: bool
    numeric: bool
    ip: bool
    unmatched: Path
    name: str


class Join(Result):
    """A stream and its lookups. Each method returns a new join.

    `on` is a column, a list of them, or `{stream's: lookup's}`. Numbers count from 1.
    """

    def __init__(
        self,
        stream: Source,
        lookups: Lookups = (),
        select: list[str] | None = None,
        sort: list[str] | None = None,
        condition: str | None = None,
    ) -> None:
        super().__init__(
            "join",
            lambda: {
                "stream": stream.open(),
                "lookups": [{**settings, "table": table.open()} for table, settings in lookups],
                "filter": condition,
                "select": select,
                "sort": sort or [],
            },
        )
        self._stream, self._lookups, self._select, self._sort = stream, lookups, select, sort
        self._condition = condition

    def inner(self, table: TableLike, on: Keys = (), **options: Unpack[LookupOptions]) -> "Join":
        """Adds a lookup, and keeps each pair of rows that match."""
        return self._add("inner", table, on, options)

    def left(self, table: TableLike, on: Keys = (), **options: Unpack[LookupOptions]) -> "Join":
        """Adds a lookup, and keeps the stream's rows that find no match too."""
        return self._add("left", table, on, options)

    def right(self, table: TableLike, on: Keys = (), **options: Unpack[LookupOptions]) -> "Join":
        """Adds a lookup, whose rows that nothing matched come at the end."""
        return self._add("right", table, on, options)

    def full(self, table: TableLike, on: Keys = (), **options: Unpack[LookupOptions]) -> "Join":
        """Adds a lookup, and keeps the unmatched rows of both sides."""
        return self._add("full", table, on, options)

    def semi(self, table: TableLike, on: Keys = (), **options: Unpack[LookupOptions]) -> "Join":
        """Keeps the rows that have a match in a lookup."""
        return self._add("semi", table, on, options)

    def anti(self, table: TableLike, on: Keys = (), **options: Unpack[LookupOptions]) -> "Join":
        """Keeps the rows that have no match in a lookup."""
        return self._add("anti", table, on, options)

    def where(self, condition: str) -> "Join":
        """Keeps the joined rows for which a SQL condition holds, and any that was given before."""
        if self._condition is not None:
            # The line ends close any comment.
            condition = f"({self._condition}\n) AND (\n{condition}\n)"
        return self._like(self._lookups, self._select, self._sort, condition)

    def select(self, *columns: Columns) -> "Join":
        """Picks and orders the result's columns."""
        return self._like(self._lookups, [name for some in columns for name in names(some)], self._sort)

    def sort(self, *columns: Columns) -> "Join":
        """Sorts stably. A column may end in ":desc"."""
        return self._like(self._lookups, self._select, [name for some in columns for name in names(some)])

    def _like(
        self, lookups: Lookups, select: list[str] | None, sort: list[str] | None, condition: str | None = None
    ) -> "Join":
        join = Join(self._stream, lookups, select, sort, self._condition if condition is None else condition)
        join._options = self._options
        return join

    def _add(self, kind: str, table: TableLike, on: Keys, options: LookupOptions) -> "Join":
        if unknown := options.keys() - LookupOptions.__optional_keys__:
            raise TypeError(f"{kind}() got an unexpected keyword argument {unknown.pop()!r}")
        asof, between = options.get("asof"), options.get("between")
        take, fill = options.get("take"), options.get("fill")
        settings = {
            "kind": kind,
            "keys": pairs(on),
            "asof": None if asof is None else tuple(names(asof if isinstance(asof, tuple) else (asof, asof))),
            "between": None if between is None else tuple(names(between)),
            "take": None if take is None else names(take),
            "fill": None if fill is None else str(fill),
            "duplicates": options.get("duplicates", "all"),
            "flags": {flag: options.get(flag, False) for flag in ["ignore_case", "trim", "normalize", "numeric", "ip"]},
            "unmatched": optional_path(options.get("unmatched")),
        }
        source = Source(table, options.get("name") or f"lookup{len(self._lookups) + 1}")
        return self._like((*self._lookups, (source, settings)), self._select, self._sort)
