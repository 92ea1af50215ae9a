"""The `demo` job: a small simulated region, through ingest, matching, publishing and clustering."""

import shlex
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from trajlake.core.errors import InputError
from trajlake.core.nodes import read_truth
from trajlake.lake.lake import Lake
from trajlake.lake.run import Summary
from trajlake.pipelines.refresh import refresh
from trajlake.pipelines.settings import load_settings
from trajlake.pipelines.simulate_gps import simulate_gps
from trajlake.pipelines.simulate_tolls import simulate_tolls
from trajlake.simulation.gps.settings import GpsSimulation
from trajlake.simulation.tolls.settings import FAULTS, TollSimulation
from trajlake.topology.evaluation import against_truth

_REGION = TollSimulation(seed=7, gantries=80, records=200_000, days=3, faults=FAULTS["harsh"])


class Demo(NamedTuple):
    summary: Summary
    quality: dict[str, float]
    next_steps: list[str]


def demo(folder: str, spark: SparkSession | None = None) -> Demo:
    """Build a lake in `folder` from simulated files, which go into `folder/input`."""
    files = Path(folder) / "input"
    roads = files / "roads.csv"
    if not (files / "truth.csv").exists():
        _refuse_used(Path(folder))
        simulate_tolls(files, _REGION, spark=spark)
    if not (files / "gps").exists():
        simulate_gps(files / "gps", GpsSimulation(trips=200), roads, spark)
    settings = load_settings(
        lake=folder,
        ingest={name: files / name for name in ("gantry", "entry", "exit")}
        | {"nodes": files / "nodes.csv"},
        topology={"roads": roads},
        matching={"roads": roads, "points": files / "gps" / "points"},
    )
    summary, lake = refresh(settings, spark), Lake(folder, spark)
    truth = read_truth(files / "truth.csv", settings)
    scores = against_truth(lake.read("topology").toPandas(), truth, settings.topology.min_trips)
    quality = {name: scores[name] for name in ("precision", "recall", "f1")}
    return Demo(summary, quality, _next_steps(lake, Path(folder)))


def _next_steps(lake: Lake, folder: Path) -> list[str]:
    skips = lake.read("candidates").where("reason = 'skips_a_node'")
    repaired = lake.read("repaired_trips").where(F.array_contains("inferred", True))
    skip, trip = skips.orderBy(F.desc("ttv")).head(1)[0], repaired.orderBy("trip_id").head(1)[0]
    commands = [
        ["explain", skip.from_node, skip.to_node],
        ["explain", "--trip", trip.trip_id],
        ["evaluate", "topology", "--truth", folder / "input/truth.csv"],
        ["evaluate", "matching", "--truth", folder / "input/gps/truth"],
        ["export", "topology", "--out", folder / "topology.geojson"],
    ]
    return [shlex.join(map(str, ["trajlake", *command, "--lake", folder])) for command in commands]


def _refuse_used(folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(
            f"{folder} is not empty, and the demo would add simulated trips to it; "
            "name a new folder"
        )
