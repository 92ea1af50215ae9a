"""Users' own columns on their way to a Spark table, which has one type for each name."""

from collections.abc import Iterable

import pyarrow as pa

from trajlake.core.errors import InputError
from trajlake.core.schemas.matching import MATCHED_POINTS
from trajlake.core.times import TIMESTAMP

_WIDEST = (
    (pa.types.is_integer, pa.int64()),
    (pa.types.is_floating, pa.float64()),
    (pa.types.is_boolean, pa.bool_()),
    (pa.types.is_date, pa.date32()),
    (pa.types.is_timestamp, TIMESTAMP),
    (pa.types.is_large_binary, pa.binary()),
)


def own_fields(schema: pa.Schema) -> list[pa.Field]:
    return [field for field in schema if field.name not in MATCHED_POINTS.schema.names]


def agree(stored: pa.Schema, files: Iterable[pa.Schema]) -> pa.Schema:
    """Return the users' columns of all these. A stored type stays; files that differ give text."""
    found: dict[str, pa.Field] = {}
    for field in (field for schema in files for field in own_fields(schema)):
        known = found.setdefault(field.name.lower(), field.with_type(_spark_type(field.type)))
        if known.type != _spark_type(field.type):
            found[field.name.lower()] = known.with_type(pa.string())
    found |= {field.name.lower(): field for field in own_fields(stored)}
    return pa.schema([(found[name].name, found[name].type) for name in sorted(found)])


def _spark_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_nested(kind) or pa.types.is_decimal128(kind) or pa.types.is_binary(kind):
        return kind
    return next((widest for is_kind, widest in _WIDEST if is_kind(kind)), pa.string())


def with_columns(points: pa.Table, wanted: pa.Schema, source: str) -> pa.Table:
    """Return typed points with exactly the `wanted` columns of users, null where they lack one."""
    given = {field.name.lower(): points[field.name] for field in own_fields(points.schema)}
    points = points.drop_columns([field.name for field in own_fields(points.schema)])
    for field in wanted:
        column = given.get(field.name.lower(), pa.nulls(len(points)))
        try:
            column = column.cast(field.type, safe=not pa.types.is_timestamp(column.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"{source}: the column {field.name} is {field.type} in the lake ({error});"
                " rename it"
            ) from None
        points = points.append_column(field, column)
    return points
