"""Cells to typed values. What cannot be read becomes null, for the caller to reject."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = pa.Array | pa.ChunkedArray

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# Hex ids such as 340E11 have neither a point nor a sign.
_SPREADSHEET_NUMBER = r"^\d([.,]\d+)?[eE]\+\d+$"


def whole(column: Column) -> pa.Array:
    """Return the column as one array, without a copy where it already is one."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def text(column: Column) -> pa.Array:
    """Return trimmed strings, with blanks as null."""
    trimmed = pc.utf8_trim_whitespace(whole(column).cast(pa.string()))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def encode(column: Column) -> tuple[np.ndarray, pa.Array]:
    """Return each row's index into the distinct cells, and those cells as `text`.

    Work on the few distinct cells is then cheap. Cells that differ only in padding stay apart.
    """
    array = whole(column)
    if array.null_count == len(array):
        return np.zeros(len(array), np.int32), pa.nulls(1, pa.string())
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return encoded.indices.to_numpy(), text(encoded.dictionary)


def numbers(column: Column) -> np.ndarray:
    """Return floats, with NaN for what is not a number. A decimal comma is read as a point."""
    try:
        parsed = whole(column).cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        cells = pc.replace_substring(text(column), ",", ".")
        parsed = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None).cast(
            pa.float64()
        )
    values = parsed.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def is_mangled(ids: pa.Array) -> np.ndarray:
    """Mark the ids that a spreadsheet has turned into numbers such as 3.40E+13."""
    if not pc.any(pc.match_substring(ids, "+")).as_py():
        return np.zeros(len(ids), bool)
    return flags(pc.match_substring_regex(ids, _SPREADSHEET_NUMBER))


def flags(column: Column) -> np.ndarray:
    """Return Arrow booleans as a NumPy mask, with null as false."""
    return whole(column).fill_null(False).to_numpy(zero_copy_only=False)


def as_lines(table: pa.Table) -> pa.Array:
    """Return each row's cells joined by commas, for the `raw` column of rejected rows."""
    cells = [column.cast(pa.string()).fill_null("") for column in table.columns]
    return whole(pc.binary_join_element_wise(*cells, ","))
