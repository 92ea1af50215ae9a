"""The `demo` job: a small simulated region, through the nightly refresh."""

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
from trajlake.pipelines.simulate_tolls import simulate_tolls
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
    if not (files / "truth.csv").exists():
        _refuse_used(Path(folder))
        simulate_tolls(files, _REGION, spark=spark)
    inputs = {name: files / name for name in ("gantry", "entry", "exit")} | {
        "nodes": files / "nodes.csv"
    }
    settings = load_settings(lake=folder, ingest=inputs, topology={"roads": files / "roads.csv"})
    summary, lake = refresh(settings, spark), Lake(folder, spark)
    scores = against_truth(
        lake.read("topology").toPandas(),
        read_truth(files / "truth.csv", settings),
        settings.topology.min_trips,
    )
    skip = (
        lake.read("candidates").where("reason = 'skips_a_node'").orderBy(F.desc("ttv")).head(1)[0]
    )
    trip = (
        lake.read("repaired_trips")
        .where(F.array_contains("inferred", True))
        .orderBy("trip_id")
        .head(1)[0]
    )
    commands = [
        ["explain", skip.from_node, skip.to_node],
        ["explain", "--trip", trip.trip_id],
        ["evaluate", "topology", "--truth", str(files / "truth.csv")],
        ["export", "topology", "--out", str(Path(folder) / "topology.geojson")],
    ]
    quality = {name: scores[name] for name in ("precision", "recall", "f1")}
    return Demo(
        summary,
        quality,
        [shlex.join(["trajlake", *command, "--lake", folder]) for command in commands],
    )


def _refuse_used(folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(
            f"{folder} is not empty, and the demo would add simulated trips to it; "
            "name a new folder"
        )
