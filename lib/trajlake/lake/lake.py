"""A lake as its last finished run left it."""

import json
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trajlake.core.errors import InputError
from trajlake.core.files import PathLike
from trajlake.core.schemas import Table
from trajlake.core.schemas.ledger import RUNS
from trajlake.lake.session import get_spark
from trajlake.lake.store import Store

FORMAT_VERSION = 1


class Head(NamedTuple):
    """What the last `runs` row says: the commit point that every reader follows."""

    number: int
    versions: dict[str, int]
    state: dict[str, Any]


class Lake:
    """Reads a lake's tables, all as of one finished run, even while another run writes."""

    def __init__(self, location: PathLike, spark: SparkSession | None = None) -> None:
        self.spark = spark or get_spark()
        self.store = Store(location, self.spark)

    @cached_property
    def head(self) -> Head:
        if self.store.version(RUNS.name) is None:
            return Head(0, {}, {})
        runs = self.store.read(RUNS.name)
        if "format_version" not in runs.columns:
            raise InputError(f"{self.store.location} has a `runs` table that is not trajlake's")
        newest = runs.orderBy(F.desc("number")).select(
            "number", "versions", "state", "format_version"
        )
        last = newest.head(1)[0]
        if last.format_version > FORMAT_VERSION:
            raise InputError(
                f"the lake {self.store.location} has format version {last.format_version}, and "
                f"this trajlake reads up to {FORMAT_VERSION}; upgrade trajlake"
            )
        return Head(last.number, dict(last.versions), json.loads(last.state))

    @property
    def state(self) -> dict[str, Any]:
        """Small JSON values that runs hand on to one another."""
        return self.head.state

    @property
    def timezone(self) -> str:
        return self.state.get("fixed", {}).get("timezone", "UTC")

    @property
    def tables(self) -> list[str]:
        return sorted([*self.head.versions, RUNS.name]) if self.head.number else []

    def has(self, table: Table | str) -> bool:
        return _name(table) in self.head.versions

    def read(self, table: Table | str) -> DataFrame:
        """Return a table. A declared table that nothing has written yet is empty."""
        name = _name(table)
        if self.has(name):
            return self.store.read(name, self.committed_version(name))
        if name in self.tables:
            return self.store.read(name)
        if isinstance(table, Table):
            return self.store.frame(table.schema.empty_table())
        holds = f"it has {', '.join(self.tables)}" if self.tables else "no run has written to it"
        raise InputError(f"the lake {self.store.location} has no table {name!r}; {holds}")

    def collect(self, table: Table) -> pa.Table:
        """Return a node-, link- or tree-sized table on the driver."""
        if not self.has(table):
            return table.schema.empty_table()
        return self.read(table).toArrow().select(table.schema.names).cast(table.schema)

    def committed_version(self, name: str) -> int:
        """Return the version that holds no unfinished run's writes.

        Commits by others, such as an OPTIMIZE, are kept up to the first unfinished one of ours.
        """
        recorded, newest = self.head.versions[name], self.store.version(name)
        if newest is None or newest < recorded:
            raise InputError(
                f"the table {name} is missing from the lake {self.store.location}, or older than "
                "its last run; put it back from a backup, or start a new lake"
            )
        if newest == recorded:
            return recorded
        unfinished = [version for version in self.store.our_commits(name) if version > recorded]
        return unfinished[0] - 1 if unfinished else newest


def _name(table: Table | str) -> str:
    return table if isinstance(table, str) else table.name
