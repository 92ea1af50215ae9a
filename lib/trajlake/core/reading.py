"""The one reader of tabular input: CSV, Parquet, Excel and frames, as Arrow tables."""

import io
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trajlake.core import delimited
from trajlake.core.errors import InputError
from trajlake.core.files import InputFile, PathLike, list_files
from trajlake.core.layouts import Layout
from trajlake.core.settings import ReadSettings
from trajlake.core.values import text

PART_BYTES = 64 << 20
_PARQUET_BATCH_ROWS = 500_000


class Rows(NamedTuple):
    """A bounded piece of one file.

    `table` has every column of the layout, null where the file lacks it. Values are as the file
    holds them: pass them through `core.values`. `malformed` holds lines that did not split into
    the header's fields. Blank rows and repeats of the header are in neither.
    """

    table: pa.Table
    malformed: list[str]
    # Row `i` has the place `start + i` in the file's order. Places need not be consecutive.
    start: int = 0


def count_parts(file: InputFile, settings: ReadSettings) -> int:
    """Return into how many parts the file divides, for reading in parallel."""
    seekable_text = not file.codec and settings.encoding == "utf-8" and file.suffix != ".xlsx"
    divisible = seekable_text or file.suffix == ".parquet"
    return max(1, math.ceil(file.size / PART_BYTES)) if divisible else 1


def check_header(file: InputFile, layout: Layout, settings: ReadSettings) -> None:
    """Raise at once if the file cannot be of this layout."""
    with _naming(file, settings):
        if file.suffix == ".parquet":
            layout.match(pq.read_schema(file.open()).names, settings.columns, file.path)
        elif file.suffix not in layout.readers and _has_bytes(file):
            delimited.find_header(_open_text(file, settings), layout, settings.columns, file.path)


def read_rows(
    file: InputFile, layout: Layout, settings: ReadSettings, part: int = 0, parts: int = 1
) -> Iterator[Rows]:
    """Yield one part of a file, in pieces of bounded size."""
    read = _parquet_rows if file.suffix == ".parquet" else _text_rows
    with _naming(file, settings):
        if file.suffix in layout.readers:
            if part == 0:
                yield conform(layout.readers[file.suffix](file), layout, settings, file.path)
        elif _has_bytes(file):
            yield from read(file, layout, settings, part, parts)


def conform(table: pa.Table, layout: Layout, settings: ReadSettings, source: str) -> Rows:
    """Give a table that is already in memory the layout's column names."""
    found = layout.match(table.column_names, settings.columns, source)
    return Rows(
        _complete(table.select(list(found.values())).rename_columns(list(found)), layout), []
    )


def read_table(source: PathLike | Any, layout: Layout, settings: ReadSettings) -> pa.Table:
    """Read a small input whole: a path, or a pandas, Arrow or Spark frame.

    Text comes back trimmed, with blanks as null. A malformed line is an error, since a small
    table has no ledger of rejected rows.
    """
    if is_path(source):
        tables = [_whole(file, layout, settings) for file in list_files(source)]
    else:
        tables = [conform(as_arrow(source), layout, settings, f"the {layout.name} frame").table]
    if len({table.schema for table in tables}) > 1:
        tables = [pa.table(map(text, table.columns), table.column_names) for table in tables]
    table = pa.concat_tables(tables, promote_options="default")
    columns = [text(column) if _is_text(column) else column for column in table.columns]
    return pa.table(columns, table.column_names)


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def as_arrow(frame: Any) -> pa.Table:
    """Return a pandas, Arrow or Spark frame as an Arrow table."""
    return frame.toArrow() if hasattr(type(frame), "toArrow") else pa.table(frame)


def _has_bytes(file: InputFile) -> bool:
    return bool(file.size and file.open().read(1))


def _whole(file: InputFile, layout: Layout, settings: ReadSettings) -> pa.Table:
    if file.is_delta:
        raise InputError(f"{file.path} is a Delta table; read it with Spark and pass the frame")
    pieces = list(read_rows(file, layout, settings))
    if malformed := [line for piece in pieces for line in piece.malformed]:
        raise InputError(
            f"{file.path}: the line {malformed[0][:120]!r} does not have the header's fields; "
            "quote values that contain the delimiter"
        )
    if not any(piece.table.num_rows for piece in pieces):
        raise InputError(f"{file.path} has no rows")
    return pa.concat_tables(piece.table for piece in pieces)


def _parquet_rows(
    file: InputFile, layout: Layout, settings: ReadSettings, part: int, parts: int
) -> Iterator[Rows]:
    parquet = pq.ParquetFile(file.open())
    names = parquet.schema_arrow.names
    wanted = [names[at] for at in layout.match(names, settings.columns, file.path).values()]
    sizes = [parquet.metadata.row_group(at).num_rows for at in range(parquet.num_row_groups)]
    first, stop = (len(sizes) * edge // parts for edge in (part, part + 1))
    start, groups = sum(sizes[:first]), range(first, stop)
    for batch in parquet.iter_batches(_PARQUET_BATCH_ROWS, groups, wanted, use_threads=False):
        yield conform(pa.table(batch), layout, settings, file.path)._replace(start=start)
        start += batch.num_rows


def _text_rows(
    file: InputFile, layout: Layout, settings: ReadSettings, part: int, parts: int
) -> Iterator[Rows]:
    header = delimited.find_header(_open_text(file, settings), layout, settings.columns, file.path)
    stream = _open_text(file, settings)
    position = len(stream.read(header.offset))
    start, stop = (file.size * edge // parts for edge in (part, part + 1))
    if start > position:
        stream.seek(start - 1)
        position = start - 1 + len(delimited.rest_of_line(stream, file.path))
    for block in delimited.blocks(stream, stop - position if parts > 1 else math.inf, file.path):
        table, malformed = delimited.parse(block, header)
        yield Rows(_complete(_without_filler(table, header), layout), malformed, position)
        position += len(block)


def _open_text(file: InputFile, settings: ReadSettings) -> BinaryIO:
    if file.suffix == ".xlsx":
        import pandas as pd

        sheet = pd.read_excel(
            file.open(), header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
        return io.BytesIO(sheet.to_csv(header=False, index=False).encode())
    return delimited.as_utf8(file.open(), settings.encoding)


def _without_filler(table: pa.Table, header: delimited.Header) -> pa.Table:
    """Drop rows of empty cells, and the headers that joining files end to end leaves."""
    filler = None
    for column, at in header.positions.items():
        cells = table[column]
        here = pc.or_(pc.equal(cells, ""), pc.equal(cells, header.names[at]))
        filler = here if filler is None else pc.and_(filler, here)
        if not pc.any(filler).as_py():
            return table
    return table.filter(pc.invert(filler))


def _complete(table: pa.Table, layout: Layout) -> pa.Table:
    for column in layout.columns:
        if column not in table.column_names:
            table = table.append_column(column, pa.nulls(table.num_rows, pa.string()))
    return table.select(
        [*layout.columns, *(c for c in table.column_names if c not in layout.columns)]
    )


def _is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return (
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind)
    )


@contextmanager
def _naming(file: InputFile, settings: ReadSettings) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{file.path} is not {settings.encoding} text ({error}); "
            "set `encoding` to the file's own, such as gbk"
        ) from None
    except (OSError, pa.ArrowInvalid, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file.path} is truncated or damaged ({error}); run again with the whole file"
        ) from None
