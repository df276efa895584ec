"""A join, built one lookup at a time."""

from collections.abc import Mapping
from typing import Literal, Protocol

from ._result import Result
from ._tables import Column, Columns, Keys, Path, Source, TableLike, names, optional_path, pairs

Duplicates = Literal["all", "first", "last", "error"]
Lookups = tuple[tuple[Source, Mapping[str, object]], ...]


class AddLookup(Protocol):
    def __call__(
        self,
        table: TableLike,
        on: Keys = (),
        *,
        asof: Column | tuple[Column, Column] | None = None,
        between: tuple[Column, Column, Column] | None = None,
        take: Columns | None = None,
        fill: str | float | None = None,
        duplicates: Duplicates = "all",
        ignore_case: bool = False,
        trim: bool = False,
        numeric: bool = False,
        ip: bool = False,
        unmatched: Path | None = None,
        name: str | None = None,
    ) -> "Join": ...


class Join(Result):
    """A stream and its lookups. Each method returns a new join."""

    def __init__(
        self, stream: Source, lookups: Lookups = (), select: list[str] | None = None, sort: list[str] | None = None
    ) -> None:
        super().__init__(
            "join",
            lambda: {
                "stream": stream.open(),
                "lookups": [{**settings, "table": table.open()} for table, settings in lookups],
                "select": select,
                "sort": sort or [],
            },
        )
        self._stream, self._lookups, self._select, self._sort = stream, lookups, select, sort

    @property
    def inner(self) -> AddLookup:
        """Adds a lookup, and keeps each pair of rows that match."""
        return self._adder("inner")

    @property
    def left(self) -> AddLookup:
        """Adds a lookup, and keeps the stream's rows that find no match too."""
        return self._adder("left")

    @property
    def right(self) -> AddLookup:
        """Adds a lookup, whose rows that nothing matched come at the end."""
        return self._adder("right")

    @property
    def full(self) -> AddLookup:
        """Adds a lookup, and keeps the unmatched rows of both sides."""
        return self._adder("full")

    @property
    def semi(self) -> AddLookup:
        """Keeps the rows that have a match in a lookup."""
        return self._adder("semi")

    @property
    def anti(self) -> AddLookup:
        """Keeps the rows that have no match in a lookup."""
        return self._adder("anti")

    def select(self, *columns: Columns) -> "Join":
        """Picks and orders the result's columns."""
        return self._like(self._lookups, [name for some in columns for name in names(some)], self._sort)

    def sort(self, *columns: Columns) -> "Join":
        """Sorts stably. A column may end in ":desc"."""
        return self._like(self._lookups, self._select, [name for some in columns for name in names(some)])

    def _like(self, lookups: Lookups, select: list[str] | None, sort: list[str] | None) -> "Join":
        join = Join(self._stream, lookups, select, sort)
        join._options = self._options
        return join

    def _adder(self, kind: str) -> AddLookup:
        def add(
            table: TableLike,
            on: Keys = (),
            *,
            asof: Column | tuple[Column, Column] | None = None,
            between: tuple[Column, Column, Column] | None = None,
            take: Columns | None = None,
            fill: str | float | None = None,
            duplicates: Duplicates = "all",
            ignore_case: bool = False,
            trim: bool = False,
            numeric: bool = False,
            ip: bool = False,
            unmatched: Path | None = None,
            name: str | None = None,
        ) -> Join:
            """Each argument is the command's option of that name.

            `on` is a column, a list of them, or `{stream's: lookup's}`; numbers count from 1.
            `asof` is a column or `(stream's, lookup's)`, and `between` is `(stream's, low, high)`.
            `name` is what a frame is called in messages and in clashing column names.
            """
            settings = {
                "kind": kind,
                "keys": pairs(on),
                "asof": None if asof is None else tuple(names(asof if isinstance(asof, tuple) else (asof, asof))),
                "between": None if between is None else tuple(names(between)),
                "take": None if take is None else names(take),
                "fill": None if fill is None else str(fill),
                "duplicates": duplicates,
                "flags": (ignore_case, trim, numeric, ip),
                "unmatched": optional_path(unmatched),
            }
            source = Source(table, name or f"lookup{len(self._lookups) + 1}")
            return self._like((*self._lookups, (source, settings)), self._select, self._sort)

        return add
