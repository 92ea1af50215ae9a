"""The file formats of `export`. Each writes a stream of batches, and holds one at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import shapely

from trajlake.pipelines.export_geometry import GEOMETRY

# What a spreadsheet takes for the start of a formula, the full-width signs included.
_FORMULA = r"^(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n])"
_PLAIN_NUMBER = r"^[+-]\d+(\.\d+)?$"


class Format(NamedTuple):
    """`write` takes the rows, the path and the OGR geometry type, if any."""

    write: Callable[[pa.RecordBatchReader, Path, str | None], None]
    spatial: bool = False
    nested: bool = False


def _write_parquet(rows: pa.RecordBatchReader, path: Path, _kind: str | None) -> None:
    with pq.ParquetWriter(path, rows.schema, compression="zstd") as writer:
        for batch in rows:
            writer.write_batch(batch)


def _write_csv(rows: pa.RecordBatchReader, path: Path, _kind: str | None) -> None:
    header = _as_cells(pa.RecordBatch.from_pylist([], rows.schema)).schema
    with pyarrow.csv.CSVWriter(str(path), header) as writer:
        for batch in rows:
            writer.write_batch(_as_cells(batch))


def _as_cells(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = _inert(pa.array(batch.schema.names)).to_pylist()
    return pa.record_batch([_as_text(column) for column in batch.columns], names)


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_binary(column.type):
        shapes = shapely.from_wkb(column.to_numpy(zero_copy_only=False), on_invalid="ignore")
        return pa.array(shapely.to_wkt(shapes, 7), pa.string())
    if pa.types.is_timestamp(column.type) and column.type.tz:
        written = pc.strftime(column, "%Y-%m-%dT%H:%M:%S%Ez")
        return pc.replace_substring(written, ".000000", "")
    return _inert(column) if pa.types.is_string(column.type) else column


def _inert(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run. A signed number is harmless."""
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _PLAIN_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _write_gis(driver: str, rows: pa.RecordBatchReader, path: Path, kind: str | None) -> None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    taken = {name.lower() for name in rows.schema.names}
    own = {"FID": "fid", "GEOMETRY_NAME": "geom"}
    options = {key: f"trajlake_{name}" if name in taken else name for key, name in own.items()}
    shapes = {"geometry_name": GEOMETRY, "geometry_type": kind, "crs": "EPSG:4326"} if kind else {}
    if driver == "GeoJSON":
        options = {"RFC7946": "YES"} if kind else {}
    with _keeping_errors(rows) as stream:
        try:
            pyogrio.write_arrow(stream, path, driver=driver, layer_options=options, **shapes)
        except (DataSourceError, DataLayerError) as error:
            raise OSError(error) from None


@contextmanager
def _keeping_errors(rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatchReader]:
    """GDAL reports that a stream failed, but not why. End it quietly, then raise the cause."""
    causes: list[BaseException] = []

    def watched() -> Iterator[pa.RecordBatch]:
        try:
            yield from rows
        except BaseException as cause:
            causes.append(cause)

    yield pa.RecordBatchReader.from_batches(rows.schema, watched())
    if causes:
        raise causes[0]


FORMATS = {
    ".csv": Format(_write_csv),
    ".parquet": Format(_write_parquet, nested=True),
    ".geojson": Format(partial(_write_gis, "GeoJSON"), spatial=True),
    ".gpkg": Format(partial(_write_gis, "GPKG"), spatial=True),
}
