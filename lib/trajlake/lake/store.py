"""Where a lake's Delta tables live, and plain reads and writes of them."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from trajlake.core.errors import InputError
from trajlake.core.files import PathLike, is_uri
from trajlake.core.schemas import Table

# Column -> the values that select the rows to replace.
Selection = Mapping[str, Iterable[str | int | dt.date]]

# Marks our commits, so that recovery never undoes somebody else's.
TAG = "trajlake"


class Store:
    """The tables at a local folder, at a URI, or in a catalog schema (`catalog:SCHEMA`)."""

    def __init__(self, location: PathLike, spark: SparkSession) -> None:
        self.spark = spark
        self.location = str(location).rstrip("/")
        self.schema = self.location[8:] if self.location.startswith("catalog:") else None
        self.folder = None
        if self.schema is None and not is_uri(location):
            self.folder = Path(location).expanduser().resolve()
            self.location = str(self.folder)

    def sql_name(self, name: str) -> str:
        if self.schema is None:
            return f"delta.{quoted(f'{self.location}/{name}')}"
        return ".".join(map(quoted, [*self.schema.split("."), name]))

    def version(self, name: str) -> int | None:
        """Return the table's newest Delta version, or None if it does not exist."""
        if self.folder:
            commits = (self.folder / name / "_delta_log").glob("*.json")
            return max((int(c.stem) for c in commits if c.stem.isdigit()), default=None)
        try:
            return self.spark.sql(f"DESCRIBE HISTORY {self.sql_name(name)} LIMIT 1").collect()[0][0]
        except AnalysisException as error:
            if re.search(
                "NOT_FOUND|NOT_EXIST|MISSING_DELTA|TABLE_ONLY", error.getCondition() or ""
            ):
                return None
            raise

    def our_commits(self, name: str) -> list[int]:
        history = self.spark.sql(f"DESCRIBE HISTORY {self.sql_name(name)}")
        return sorted(row.version for row in history.where(F.col("userMetadata") == TAG).collect())

    def read(self, name: str, version: int | None = None) -> DataFrame:
        reader = self.spark.read.format("delta")
        if version is not None:
            reader = reader.option("versionAsOf", version)
        if self.schema is None:
            return reader.load(f"{self.location}/{name}")
        return reader.table(self.sql_name(name))

    def frame(self, rows: pa.Table) -> DataFrame:
        if not rows.num_rows:
            return self.spark.range(0).select(
                [F.lit(None).cast(f.dataType).alias(f.name) for f in from_arrow_schema(rows.schema)]
            )
        return self.spark.createDataFrame(rows.combine_chunks()).coalesce(1)

    def write(
        self, table: Table, rows: DataFrame, mode: str, where: Selection | None = None
    ) -> None:
        writer = _conformed(rows, table).write.format("delta").mode(mode)
        writer = writer.options(userMetadata=TAG, mergeSchema=table.passthrough)
        writer = writer.partitionBy(*table.partition_by)
        if table.filtered_by:
            writer = writer.option("delta.dataSkippingStatsColumns", ",".join(table.filtered_by))
        if where is not None:
            writer = writer.option("replaceWhere", _predicate(where))
        if self.schema is None:
            writer.save(f"{self.location}/{table.name}")
        else:
            writer.saveAsTable(self.sql_name(table.name))

    def restore(self, name: str, version: int | None) -> None:
        """Put back a version's rows; with None, no rows."""
        if version is None:
            self.spark.sql(f"DELETE FROM {self.sql_name(name)}")
        else:
            self.spark.sql(f"RESTORE TABLE {self.sql_name(name)} TO VERSION AS OF {version}")

    def prepare(self) -> None:
        """Make the folder or schema, and check that the session can write Delta."""
        extensions = self.spark.conf.get("spark.sql.extensions", "") or ""
        on_databricks = self.spark.conf.get("spark.databricks.clusterUsageTags.clusterId", None)
        if "DeltaSparkSessionExtension" not in extensions and not on_databricks:
            raise InputError(
                "this Spark session has no Delta Lake; start one with trajlake.get_spark(), "
                "or with the settings that `trajlake jars` prints"
            )
        if self.schema is not None:
            schema = ".".join(map(quoted, self.schema.split(".")))
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        elif self.folder:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"the lake {self.folder} cannot be a folder: {error}") from None


def quoted(name: str) -> str:
    """Return a name as one SQL identifier, whatever it contains."""
    return "`" + name.replace("`", "``") + "`"


def _conformed(rows: DataFrame, table: Table) -> DataFrame:
    declared = [F.col(f.name).cast(f.dataType) for f in from_arrow_schema(table.schema)]
    others = [quoted(name) for name in rows.columns if name not in table.schema.names]
    return rows.select(*declared, *(others if table.passthrough else []))


def _predicate(where: Selection) -> str:
    tests = (f"{quoted(column)} IN ({', '.join(map(_literal, v))})" for column, v in where.items())
    return " AND ".join(tests)


def _literal(value: str | int | dt.date) -> str:
    if isinstance(value, str):
        # As hex, since how quotes and backslashes are read depends on the session's settings.
        return f"CAST(X'{value.encode().hex()}' AS STRING)"
    return f"DATE '{value.isoformat()}'" if isinstance(value, dt.date) else str(int(value))
