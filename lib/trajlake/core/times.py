"""Reading times, and the lake's days. The machine's own zone is never used."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core.errors import InputError
from trajlake.core.settings import ReadSettings
from trajlake.core.values import Column, encode, flags, numbers, whole

TIMESTAMP = pa.timestamp("us", "UTC")
SECOND = 1_000_000
HOUR = 3600 * SECOND

_EPOCH = dt.date(1970, 1, 1)
_EARLIEST, _LATEST = 0, 7_258_118_400 * SECOND  # 1970 to 2200
_CLOCK = (
    r"[T\s,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*"
    r"(?P<half>[AaPp][Mm])?\s*"
    r"(?P<utc>Z|UTC|GMT)?(?:(?P<zone_hour>[+-]\d\d):?(?P<zone_minute>\d\d)?)?$"
)
_WRITTEN = r"^(?P<a>\d{1,4})[-/.年](?P<b>\d\d?)[-/.月](?P<c>\d{1,4})日?" + _CLOCK
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)T?(\d\d)(\d\d)(\d\d)(Z?)$"


def parse_times(column: Column, settings: ReadSettings, source: str) -> pa.Array:
    """Return UTC timestamps, null where a cell is no time between 1970 and 2200.

    Times without a zone are in the lake's. `source` names the file in an error.
    """
    array = whole(column)
    if pa.types.is_timestamp(array.type):
        stamps = _in_utc(array.cast(pa.timestamp("us", array.type.tz), safe=False), settings)
    else:
        codes, cells = encode(array)
        stamps = _from_text(cells, settings, source).take(codes)
    ticks = stamps.cast(pa.int64())
    return pc.if_else(
        pc.and_(pc.greater_equal(ticks, _EARLIEST), pc.less(ticks, _LATEST)), stamps, None
    )


def micros(stamps: Column) -> np.ndarray:
    """Return timestamps as microseconds since 1970, with 0 for null."""
    return whole(stamps).cast(pa.int64()).fill_null(0).to_numpy()


def local_days(ticks: np.ndarray, timezone: str) -> np.ndarray:
    """Return the day of each time in `timezone`, counted from 1970."""
    local = pc.local_timestamp(pa.array(ticks, pa.timestamp("us", timezone)))
    return (micros(local) // (24 * HOUR)).astype(np.int32)


def as_date(day: int) -> dt.date:
    return _EPOCH + dt.timedelta(int(day))


def as_day(date: dt.date) -> int:
    return (date - _EPOCH).days


def _in_utc(stamps: pa.Array, settings: ReadSettings) -> pa.Array:
    if stamps.type.tz is None and settings.timezone != "UTC":
        stamps = pc.assume_timezone(
            stamps, settings.timezone, ambiguous="earliest", nonexistent="latest"
        )
    return stamps.cast(TIMESTAMP)


def _from_text(cells: pa.Array, settings: ReadSettings, source: str) -> pa.Array:
    # Arrow reads ISO times ten times faster than the general path, but takes a bare date as well.
    if (pc.min(pc.binary_length(cells)).as_py() or 0) >= len("2021-06-01 12:00"):
        for kind in (pa.timestamp("us"), TIMESTAMP):
            try:
                return _in_utc(cells.cast(kind), settings)
            except pa.ArrowInvalid:
                continue
    cells = pc.replace_substring_regex(cells, _COMPACT, r"\1-\2-\3 \4:\5:\6\7")
    return pc.coalesce(_from_written(cells, settings, source), _from_epoch(cells))


def _from_epoch(cells: pa.Array) -> pa.Array:
    """Read seconds, milliseconds, microseconds or nanoseconds; the size tells which."""
    value = numbers(cells)
    with np.errstate(invalid="ignore", divide="ignore"):
        thousands = np.floor((np.log10(value) - 8) / 3)
        unusable = ~((thousands >= 0) & (thousands <= 3))
        ticks = np.where(unusable, 0, np.rint(value * 1000.0 ** (2 - thousands)))
    return pa.array(ticks.astype(np.int64), TIMESTAMP, mask=unusable)


def _from_written(cells: pa.Array, settings: ReadSettings, source: str) -> pa.Array:
    import pandas as pd

    found = pc.extract_regex(cells, _WRITTEN)
    part = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    year, month, day = _date_parts(part, cells, settings, source)
    hour, minute, second = (numbers(part[name]) for name in ("hour", "minute", "second"))
    half = pc.utf8_upper(part["half"])
    hour = np.where(
        flags(pc.not_equal(half, "")), hour % 12 + 12 * flags(pc.equal(half, "PM")), hour
    )
    dates = pd.to_datetime({"year": year, "month": month, "day": day}, errors="coerce")
    second = np.nan_to_num(second)
    unusable = dates.isna().to_numpy() | ~((hour < 24) & (minute < 60) & (second < 61))
    seconds = np.nan_to_num(hour * 3600 + minute * 60 + second - _zone_offset_s(part))
    ticks = dates.to_numpy("datetime64[us]").view(np.int64) + np.rint(seconds * SECOND).astype(
        np.int64
    )
    naive = pa.array(np.where(unusable, 0, ticks), pa.timestamp("us"), mask=unusable)
    zoned = pc.or_(pc.not_equal(part["utc"], ""), pc.not_equal(part["zone_hour"], ""))
    return pc.if_else(zoned, naive.cast(TIMESTAMP), _in_utc(naive, settings))


def _zone_offset_s(part: dict[str, pa.Array]) -> np.ndarray:
    sign = np.where(flags(pc.starts_with(part["zone_hour"], "-")), -1, 1)
    hours, minutes = (np.nan_to_num(numbers(part[name])) for name in ("zone_hour", "zone_minute"))
    return sign * (np.abs(hours) * 3600 + minutes * 60)


def _date_parts(
    part: dict[str, pa.Array], cells: pa.Array, settings: ReadSettings, source: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    a, b, c = (numbers(part[name]) for name in "abc")
    year_last = flags(pc.less(pc.binary_length(part["a"]), 3))
    # Among times that start with the year, a rare one that does not is only a bad row.
    if settings.date_order is None and year_last.sum() > np.isfinite(a).sum() / 20:
        raise InputError(
            f"{source}: the time {cells[int(year_last.argmax())].as_py()!r} does not start with "
            'the year, so day and month are ambiguous; set `date_order` to "dmy" or "mdy"'
        )
    day, month = (a, b) if settings.date_order == "dmy" else (b, a)
    year = np.where(year_last, np.where(c < 100, c + 2000, c), a)
    year[year_last & (settings.date_order is None)] = np.nan
    return year, np.where(year_last, month, b), np.where(year_last, day, c)
