"""Dates, which are ISO strings so that they sort and serialize as they are."""

import re
from contextlib import suppress
from datetime import date, timedelta

from mapfold.common.errors import BadCall

RANGE_SEPARATOR = ".."
MAX_RANGE_LENGTH = 36_600


def parse_date(value: object) -> str:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text := str(value)):
        with suppress(ValueError):
            return date.fromisoformat(text).isoformat()
    raise BadCall(f"{text!r} is not a date. Write it as in 2026-08-20.")


def add_days(text: str, day_count: int) -> str:
    return (date.fromisoformat(text) + timedelta(day_count)).isoformat()


def expand_dates(value: object) -> list[str]:
    """Return the dates of `DATE` or of `FIRST..LAST`."""
    first, separator, last = str(value).partition(RANGE_SEPARATOR)
    first, last = parse_date(first), parse_date(last if separator else first)
    day_count = (date.fromisoformat(last) - date.fromisoformat(first)).days + 1
    if not 0 < day_count <= MAX_RANGE_LENGTH:
        raise BadCall(f"`date` must span 1 to {MAX_RANGE_LENGTH:,} days, the earlier date first; got {value}.")
    return [add_days(first, offset) for offset in range(day_count)]
