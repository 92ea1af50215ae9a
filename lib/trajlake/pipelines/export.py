"""The `export` job: one lake table to one file."""

import datetime as dt
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import ArrayType, MapType, StructType

from trajlake.core.errors import InputError
from trajlake.core.files import PathLike, is_uri
from trajlake.core.nodes import read_labels
from trajlake.core.packing import pack, unpack
from trajlake.core.schemas.topology import CANDIDATES, NODES, TOPOLOGY, TOPOLOGY_HISTORY
from trajlake.lake.lake import Lake
from trajlake.lake.store import quoted
from trajlake.pipelines.export_formats import FORMATS, Format
from trajlake.pipelines.export_geometry import GEOMETRY, geometry_of
from trajlake.pipelines.settings import Settings

DOUBTFUL = "doubtful"
_DOUBTFUL_SCORES = (0.1, 0.9)
_PAIR = ["from_node", "to_node"]


def export(
    settings: Settings,
    table: str,
    out: PathLike,
    as_of: dt.date | None = None,
    spark: SparkSession | None = None,
) -> int:
    """Write a table to `out`, in the format of its suffix, and return how many rows it has.

    `table` may also be "doubtful", the links to review. The file appears whole or not at all.
    """
    path, file_format = _destination(out)
    if table == DOUBTFUL:
        _keep_reviews(path, settings)
    lake = Lake(settings.location, spark)
    rows = _rows(lake, table, as_of)
    shapes = None
    if file_format.spatial:
        rows = _with_routes(lake, rows) if table == TOPOLOGY.name and not as_of else rows
        rows, shapes = geometry_of(rows, lambda: lake.collect(NODES))
    if not file_format.nested:
        rows = _flattened(rows, lake.timezone)
    stream = _Stream(rows, lake.timezone)
    batches = shapes.added_to(stream.reader()) if shapes else stream.reader()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".export-", dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            file_format.write(batches, draft, shapes.kind if shapes else None)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{out} cannot be written ({error}); choose another place") from None
    return stream.count


def _destination(out: PathLike) -> tuple[Path, Format]:
    path = Path(out).expanduser()
    if is_uri(out) or path.is_dir():
        raise InputError(f"{out} is a URI or a folder; give --out a local or mounted file")
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{out}: the suffix names the format; use one of {', '.join(FORMATS)}")
    return path, FORMATS[path.suffix.lower()]


def _keep_reviews(path: Path, settings: Settings) -> None:
    reviewed = 0
    with suppress(InputError):
        reviewed = len(read_labels(path, settings)) if path.exists() else 0
    if reviewed:
        raise InputError(
            f"{path} holds {reviewed} labels that would be lost; pass it to `publish --labels`, "
            "then delete it or export under another name"
        )


def _rows(lake: Lake, table: str, as_of: dt.date | None) -> DataFrame:
    if as_of and table != TOPOLOGY.name:
        raise InputError(f"--as-of applies to the table topology, not to {table}")
    if as_of:
        ended = F.coalesce(F.col("until") <= as_of, F.lit(False))
        spells = lake.read(TOPOLOGY_HISTORY.name).where((F.col("since") <= as_of) & ~ended)
        return spells.select(TOPOLOGY.schema.names)
    return _doubtful(lake.read(CANDIDATES.name)) if table == DOUBTFUL else lake.read(table)


def _doubtful(candidates: DataFrame) -> DataFrame:
    """Return the pairs that want a person's word, busiest first, with a `label` to fill in."""
    unsure = F.col("disagreement").isNotNull() | F.col("score").between(*_DOUBTFUL_SCORES)
    rest = [name for name in candidates.columns if name not in (*_PAIR, "label", "evidence")]
    rows = candidates.where(unsure & F.col("label").isNull())
    rows = rows.select(*_PAIR, F.lit(None).cast("int").alias("label"), *rest)
    return rows.coalesce(1).sortWithinPartitions(F.desc("steps"), *_PAIR)


def _with_routes(lake: Lake, links: DataFrame) -> DataFrame:
    return links.join(lake.read(CANDIDATES).select(*_PAIR, "route"), _PAIR, "left")


def _flattened(rows: DataFrame, timezone: str) -> DataFrame:
    """Turn lists, maps and records into JSON text, for formats whose cells hold one value."""
    times = {"timeZone": timezone}
    return rows.withColumns(
        {
            field.name: F.to_json(F.col(quoted(field.name)), times)
            for field in rows.schema
            if isinstance(field.dataType, ArrayType | MapType | StructType)
            and field.name != GEOMETRY
        }
    )


class _Stream:
    """Brings a table to the driver one partition at a time, as Arrow, with times in `timezone`."""

    def __init__(self, rows: DataFrame, timezone: str) -> None:
        self.count, self._rows = 0, rows
        zoned = pa.timestamp("us", timezone)
        self._schema = pa.schema(
            (field.name, zoned if getattr(field.type, "tz", None) else field.type)
            for field in to_arrow_schema(rows.schema)
        )

    def reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches())

    def _batches(self) -> Iterator[pa.RecordBatch]:
        # mapInArrow misreads column names that have a dot.
        plain = self._rows.toDF(*(f"c{at}" for at in range(len(self._schema))))
        for row in plain.mapInArrow(_packed, "packed binary").toLocalIterator():
            table = unpack(pa.array([row.packed], pa.binary()))
            table = table.rename_columns(self._schema.names).cast(self._schema)
            self.count += table.num_rows
            yield from table.to_batches()


def _packed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pa.record_batch({"packed": pa.array([pack(pa.table(batch))], pa.binary())})
