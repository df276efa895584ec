"""What a run says: its figures, its warnings and its errors."""

import json
import warnings
from typing import TypedDict


class Error(Exception):
    """A run failed. The message is the command's: where, why, and the fix."""


class UsageError(Error):
    """The call is wrong: an option, a column name, the query."""


class DataError(Error):
    """The data is bad, or reading or writing it failed."""


class MapjoinWarning(UserWarning):
    """The run ended well, but likely not as you meant it to."""


class LookupReport(TypedDict):
    """The figures of one join."""

    name: str
    kind: str
    rows: int
    duplicate_keys: int
    null_keys: int
    memory_bytes: int
    spilled: bool
    probed: int
    matched: int
    unmatched: int
    match_rate: float | None
    unmatched_keys: list[str]


class Report(TypedDict):
    """The figures of a run, as in `--report`."""

    rows_read: int
    rows_written: int
    bad_rows: int
    spilled_bytes: int
    seconds: float
    lookups: list[LookupReport]
    notes: list[str]
    warnings: list[str]


def announce(text: str) -> Report:
    report: Report = json.loads(text)
    for warning in report["warnings"]:
        warnings.warn(warning, MapjoinWarning, stacklevel=3)
    return report
