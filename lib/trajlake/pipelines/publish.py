"""The `publish` job: the window's summaries to tonight's topology, then repaired trips."""

import datetime as dt
import logging
from functools import partial
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trajlake.core.errors import HeldBack, InputError
from trajlake.core.nodes import read_labels, read_links
from trajlake.core.schemas import topology as schemas
from trajlake.core.schemas.tolls import SITES, STEP, SUMMARIES, TOGETHER, TRAVEL
from trajlake.core.times import as_date, as_day
from trajlake.lake.lake import Lake
from trajlake.lake.run import Run, Summary, open_run
from trajlake.lake.session import get_spark
from trajlake.pipelines.cluster import cluster_nightly
from trajlake.pipelines.repair import repair_days
from trajlake.pipelines.road_evidence import RoadMap, consult_map, load_map
from trajlake.pipelines.settings import Settings
from trajlake.tolls import days as calendar
from trajlake.tolls.nodeset import find_node_set
from trajlake.topology import history as spells
from trajlake.topology import safety
from trajlake.topology.night import Decided, changes, decide
from trajlake.topology.official import compare
from trajlake.topology.scoring import link_model, score_window
from trajlake.topology.settings import TopologySettings
from trajlake.topology.signs import Night
from trajlake.topology.tables import as_table, candidates_table, nodes_table
from trajlake.topology.window import Window

log = logging.getLogger(__name__)


class Guidance(NamedTuple):
    """What the operator gives besides traffic."""

    labels: pd.DataFrame | None = None
    official: pd.DataFrame | None = None
    road_map: RoadMap | None = None


def publish(settings: Settings, spark: SparkSession | None = None) -> Summary:
    """Score the candidates, update the topology, and repair and cluster the new trips."""
    guidance = read_guidance(settings)
    if not Lake(settings.location, spark).has(SUMMARIES):
        raise InputError(
            f"the lake {settings.location} has no trips; run `ingest` or `refresh` first"
        )
    with open_run(settings.location, "publish", settings, spark) as run:
        publish_into(run, settings, guidance)
    return run.summary


def read_guidance(settings: Settings) -> Guidance:
    own = settings.topology
    link_model(own)
    return Guidance(
        read_labels(own.labels, settings) if own.labels else None,
        read_links(own.official, settings) if own.official else None,
        load_map(settings),
    )


def publish_into(run: Run, settings: Settings, guidance: Guidance) -> None:
    own, days = settings.topology, calendar.from_state(run.state)
    published = run.state.get("published")
    in_past = bool(own.as_of and published and own.as_of.isoformat() < published["day"])
    _check(run, own, not in_past and safety.mostly_rejected(*_unpublished(run)))
    night = choose_night(days, own, run.timezone)
    _check(
        run,
        own,
        not in_past and safety.mostly_missing({d: s.reads for d, s in days.items()}, night.days),
    )
    with run.step("Scoring candidate links"):
        history = run.collect(schemas.TOPOLOGY_HISTORY).to_pandas()
        labels = _with_new_labels(run.collect(schemas.LABELS).to_pandas(), guidance.labels)
        official = (
            run.collect(schemas.OFFICIAL).to_pandas()
            if guidance.official is None
            else guidance.official
        )
        summaries = window_summaries(run.read(SUMMARIES), night, own)
        judged = judge(
            run.spark,
            run.collect(SITES),
            summaries,
            history,
            Guidance(labels, official, guidance.road_map),
            night,
            own,
        )
    decided, date = judged.decided, as_date(night.day)
    links = spells.in_force(decided.history, date)
    run.count(candidates=decided.pairs.seen.sum(), links=len(links))
    if in_past:
        run.replace(
            schemas.PAST_TOPOLOGY,
            as_table(links.assign(as_of=date), schemas.PAST_TOPOLOGY),
            {"as_of": [date]},
        )
        return
    _check(run, own, safety.too_many_dropped(decided.pairs, own.max_dropped_share))
    with run.step("Writing the evidence"):
        _write_evidence(run, judged, labels, official, night)
    if not own.topology_only:
        _follow_up(run, settings, decided.history, date if own.as_of else dt.date.max)
    with run.step("Publishing the topology"):
        run.replace(schemas.TOPOLOGY, as_table(links, schemas.TOPOLOGY))
    run.state.update(
        unpublished={},
        published={"day": date.isoformat(), "summaries": run.head.versions[SUMMARIES.name]},
    )


def _unpublished(run: Run) -> tuple[int, int]:
    counts = run.state.get("unpublished", {}).values()
    return sum(read for read, _ in counts), sum(rejected for _, rejected in counts)


def _check(run: Run, settings: TopologySettings, objection: str | bool | None) -> None:
    if objection and settings.accept:
        log.warning("Publishing although %s", objection)
    elif objection:
        stays = (
            "The last good topology stays" if run.has(schemas.TOPOLOGY) else "Nothing is published"
        )
        raise HeldBack(f"held back: {objection}. {stays}; pass --accept to publish anyway")


def choose_night(days: calendar.Days, settings: TopologySettings, timezone: str) -> Night:
    with_data = calendar.data_days(days, as_day(dt.datetime.now(dt.UTC).date()))
    if not with_data:
        raise InputError(
            "no trip has two reads, so there are no links to find; check the trip id column"
        )
    day = (
        as_day(settings.as_of)
        if settings.as_of
        else calendar.latest_complete_day(days, with_data, timezone)
    )
    if day not in with_data:
        raise InputError(
            f"{settings.as_of} has no traffic; "
            f"the lake's days run from {as_date(with_data[0])} to {as_date(with_data[-1])}"
        )
    return Night(day, [d for d in with_data if day - settings.window_days < d <= day], timezone)


def window_span(night: Night, settings: TopologySettings) -> tuple[dt.date, dt.date]:
    """The window also takes in the unfinished day after it, unless a day is asked for."""
    return as_date(night.day - settings.window_days + 1), as_date(
        night.day + (settings.as_of is None)
    )


def window_summaries(summaries: DataFrame, night: Night, settings: TopologySettings) -> pa.Table:
    """Collect a window's summaries. Co-visits are kept only for pairs seen side by side."""
    rows = summaries.where(F.col("day").between(*window_span(night, settings)))
    kind = F.col("kind")
    adjacent = rows.where(kind.isin(STEP, TRAVEL)).select(
        F.least("a", "b").alias("a"), F.greatest("a", "b").alias("b")
    )
    together = rows.where(kind == TOGETHER).join(
        F.broadcast(adjacent.distinct()), ["a", "b"], "left_semi"
    )
    return rows.where(kind != TOGETHER).unionByName(together).toArrow()


class Judged(NamedTuple):
    decided: Decided
    evidence: pd.DataFrame


def judge(
    spark: SparkSession | None,
    sites: pa.Table,
    summaries: pa.Table,
    history: pd.DataFrame,
    guidance: Guidance,
    night: Night,
    settings: TopologySettings,
) -> Judged:
    """Decide a night from tables in memory. Only a road map needs Spark."""
    labels = (
        schemas.LABELS.schema.empty_table().to_pandas()
        if guidance.labels is None
        else guidance.labels
    )
    official = (
        schemas.OFFICIAL.schema.empty_table().to_pandas()
        if guidance.official is None
        else guidance.official
    )
    named = [
        node for links in (history, labels, official) for end in spells.PAIR for node in links[end]
    ]
    window = Window.of(summaries, *find_node_set(sites, summaries), also=named)
    consult = (
        partial(consult_map, spark or get_spark(), guidance.road_map) if guidance.road_map else None
    )
    scored = score_window(window, settings, labels, consult)
    return Judged(
        decide(window, scored, history, labels, official, night, settings), scored.evidence
    )


def _with_new_labels(stored: pd.DataFrame, given: pd.DataFrame | None) -> pd.DataFrame:
    if given is None or given.empty:
        return stored
    merged = pd.concat([stored, given]) if len(stored) else given
    return merged.drop_duplicates(spells.PAIR, keep="last").sort_values(spells.PAIR)


def _write_evidence(
    run: Run, judged: Judged, labels: pd.DataFrame, official: pd.DataFrame, night: Night
) -> None:
    decided, date = judged.decided, as_date(night.day)
    tonight = changes(decided.pairs, night.day)
    earlier = run.collect(schemas.TOPOLOGY_CHANGES).to_pandas()
    all_changes = [
        as_table(rows, schemas.TOPOLOGY_CHANGES) for rows in (earlier[earlier.day < date], tonight)
    ]
    written = [
        (schemas.NODES, nodes_table(decided)),
        (schemas.CANDIDATES, candidates_table(decided, judged.evidence)),
        (schemas.TOPOLOGY_HISTORY, as_table(decided.history, schemas.TOPOLOGY_HISTORY)),
        (schemas.TOPOLOGY_CHANGES, pa.concat_tables(all_changes)),
    ]
    if len(labels):
        written.append((schemas.LABELS, as_table(labels, schemas.LABELS)))
    if len(official):
        written.append((schemas.OFFICIAL, as_table(official, schemas.OFFICIAL)))
        written.append(
            (schemas.TOPOLOGY_DIFF, as_table(compare(decided.pairs), schemas.TOPOLOGY_DIFF))
        )
    if run.state.get("published", {}).get("summaries") == run.head.versions[SUMMARIES.name]:
        # Probably a rerun: having read the tables, the run skips the writes that change nothing.
        for table in (schemas.TOPOLOGY, *(table for table, _ in written)):
            run.collect(table)
    run.replace_all(written)
    run.count(
        **{change: (tonight.change == change).sum() for change in ("opened", "closed", "reopened")},
        found=(decided.pairs.begins == "found").sum(),
        withdrawn=(decided.pairs.ends == "withdrawn").sum(),
        silent_nodes=(decided.nodes.health == "silent").sum(),
    )


def _follow_up(run: Run, settings: Settings, history: pd.DataFrame, last: dt.date) -> None:
    """Repair and cluster the trips of the days that changed since they were last done."""
    waiting = [dt.date.fromisoformat(day) for day in run.state.get("unrepaired", ())]
    if dates := [date for date in waiting if date <= last]:
        with run.step("Repairing trips"):
            repair_days(run, dates, history)
    cluster_nightly(run, settings, dates, settings.topology.refit)
    run.state["unrepaired"] = [date.isoformat() for date in waiting if date > last]
