"""Reading input files in Spark tasks, with the same reader that runs without Spark."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from trajlake.core import reading
from trajlake.core.errors import InputError
from trajlake.core.files import InputFile, PathLike, is_uri, list_files
from trajlake.core.layouts import Layout
from trajlake.core.reading import Rows
from trajlake.core.settings import ReadSettings
from trajlake.lake.session import get_spark, parallelism

_TASK_BYTES = 256 << 20
_FRAME_ROWS = 250_000


class Source(NamedTuple):
    file: InputFile
    layout: Layout


Kernel = Callable[[Source, Rows], Iterator[pa.RecordBatch]]


def find_sources(
    path: PathLike, layout: Layout, settings: ReadSettings, spark: SparkSession | None = None
) -> list[Source]:
    """List a file, folder or glob. For local paths Spark is not needed, so mistakes show fast."""
    files = _list_remote(spark or get_spark(), str(path)) if is_uri(path) else list_files(path)
    sources = [Source(file, layout) for file in files]
    check_headers([max(sources, key=lambda source: source.file.modified_ns)], settings)
    return sources


def check_headers(sources: Sequence[Source], settings: ReadSettings) -> None:
    for file, layout in sources:
        if not file.is_delta and not is_uri(file.path):
            reading.check_header(file, layout, settings)


def scan(
    spark: SparkSession,
    sources: Sequence[Source],
    settings: ReadSettings,
    kernel: Kernel,
    schema: pa.Schema,
) -> DataFrame:
    """Call `kernel` on every piece of every source, in tasks; it yields batches of `schema`."""
    tables = [source for source in sources if source.file.is_delta]
    remote = [s for s in sources if is_uri(s.file.path) and not s.file.is_delta]
    local = [s for s in sources if not is_uri(s.file.path) and not s.file.is_delta]
    frames = [
        scan_frame(
            spark.read.format("delta").load(source.file.path), source, settings, kernel, schema
        )
        for source in tables
    ]
    if remote:
        frames.append(_scan_remote(spark, remote, settings, kernel, schema))
    if local or not frames:
        frames.append(_scan_local(spark, local, settings, kernel, schema))
    return reduce(lambda first, second: first.union(second), frames)


def scan_frame(
    frame: DataFrame, source: Source, settings: ReadSettings, kernel: Kernel, schema: pa.Schema
) -> DataFrame:
    """Like `scan`, for rows that are already a DataFrame. `source` gives them a name."""
    source.layout.match(frame.columns, settings.columns, source.file.path)

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in gathered(batches, _FRAME_ROWS):
            yield from kernel(
                source, reading.conform(table, source.layout, settings, source.file.path)
            )

    return frame.mapInArrow(task, from_arrow_schema(schema))


def gathered(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Join Spark's small batches into tables of about `rows` rows."""
    held, count = [], 0
    for batch in batches:
        held.append(batch)
        count += batch.num_rows
        if count >= rows:
            yield pa.Table.from_batches(held)
            held, count = [], 0
    if count:
        yield pa.Table.from_batches(held)


def _scan_local(
    spark: SparkSession,
    sources: list[Source],
    settings: ReadSettings,
    kernel: Kernel,
    schema: pa.Schema,
) -> DataFrame:
    counts = [reading.count_parts(source.file, settings) for source in sources]
    parts = [(s, part, n) for s, n in zip(sources, counts, strict=True) for part in range(n)]
    # Dealt out in order of size, so that tasks get about equal work.
    parts.sort(key=lambda part: -part[0].file.size / part[2])
    slots = parallelism(spark)
    waves = math.ceil(sum(source.file.size for source in sources) / _TASK_BYTES / slots)
    tasks = max(1, min(len(parts), waves * slots))

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            for source, part, count in parts[number::tasks]:
                for rows in reading.read_rows(source.file, source.layout, settings, part, count):
                    yield from kernel(source, rows)

    return spark.range(tasks, numPartitions=tasks).mapInArrow(task, from_arrow_schema(schema))


def _scan_remote(
    spark: SparkSession,
    sources: list[Source],
    settings: ReadSettings,
    kernel: Kernel,
    schema: pa.Schema,
) -> DataFrame:
    """Let Spark fetch the bytes, since only it has the store's credentials."""
    by_path = {source.file.path: source for source in sources}

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for path, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
                source = by_path[path]
                fetched = source.file._replace(content=content.as_py())
                for rows in reading.read_rows(fetched, source.layout, settings):
                    yield from kernel(source, rows)

    files = spark.read.format("binaryFile").load([_escaped(path) for path in by_path])
    return files.select("path", "content").mapInArrow(task, from_arrow_schema(schema))


def _escaped(path: str) -> str:
    """Keep Hadoop from reading a listed file's name as a glob."""
    return "".join(f"\\{char}" if char in "*?[]{}\\" else char for char in path)


def _list_remote(spark: SparkSession, uri: str) -> list[InputFile]:
    def listing(pattern: str) -> list[InputFile]:
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
        try:
            found = reader.load(pattern).select("path", "length", F.unix_micros("modificationTime"))
        except AnalysisException:
            return []
        return sorted(InputFile(path, size, at * 1000) for path, size, at in found.collect())

    files = listing(uri)
    if not files:
        raise InputError(f"{uri} does not exist or holds no files; check the path")
    if commits := listing(f"{uri.rstrip('/')}/_delta_log/*.json"):
        size = sum(file.size for file in files)
        return [InputFile(uri, size, commits[-1].modified_ns, is_delta=True)]
    return files
