"""What a benchmark is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Table:
    """A generated file. `select` is DuckDB SQL over `i`, the row number, and the macro `pick`.

    `options` are more of COPY's. `after` is a shell command that turns the file into `stored`.
    """

    file: str
    rows: int
    select: str
    delimiter: str
    header: bool
    grows: bool = True
    options: str = ""
    after: str = ""
    stored: str = ""
    peers_read_stored: bool = True
    encoding: str = ""

    @property
    def name(self) -> str:
        return self.file.split(".")[0]

    @property
    def path(self) -> str:
        """What the peers read."""
        return self.stored if self.stored and self.peers_read_stored else self.file

    @property
    def spec(self) -> str:
        """As mapjoin is told it."""
        return (self.stored or self.file) + (f"::encoding={self.encoding}" if self.encoding else "")


@dataclass(frozen=True)
class Workload:
    """One job. Every tool writes `output`; as text, with `delimiter` and no header, unless `header` is set."""

    tables: list[Table]
    mapjoin: list[str]
    sql: str
    polars: str | Callable[..., Any]
    delimiter: str
    header: bool
    shell: dict[str, str] = field(default_factory=dict)
    clickhouse: str | None = None
    duckdb: str | None = None
    output: str = "out"
    is_sorted: bool = False
    is_piped: bool = False
    engines: tuple[str, ...] = ("duckdb", "polars", "clickhouse")
