"""The `refresh` job: a whole night's work under one commit."""

from pyspark.sql import SparkSession

from trajlake.lake.run import Summary, open_run
from trajlake.pipelines.ingest import find_toll_inputs, ingest_into
from trajlake.pipelines.publish import publish_into, read_guidance
from trajlake.pipelines.settings import Settings


def refresh(settings: Settings, spark: SparkSession | None = None) -> Summary:
    """Ingest new toll files, match new GPS points if any are named, and publish."""
    tolls, guidance, points = find_toll_inputs(settings, spark), read_guidance(settings), None
    if settings.matching.points:
        from trajlake.pipelines.match import find_match_inputs, match_into

        points = find_match_inputs(settings, spark)
    with open_run(settings.location, "refresh", settings, spark) as run:
        ingest_into(run, settings, tolls)
        if points:
            match_into(run, settings, points)
        publish_into(run, settings, guidance)
    return run.summary
