"""Arrow tables as single values, so that Spark moves one buffer in place of a million rows."""

from collections.abc import Iterable

import pyarrow as pa

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_OPTIONS) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack(buffers: Iterable[pa.BinaryScalar]) -> pa.Table:
    """Return the rows of one or more packed tables that share a schema."""
    return pa.concat_tables(pa.ipc.open_stream(item.as_buffer()).read_all() for item in buffers)
