"""Real ETC passages, on which nothing was trained."""

import json

import pandas as pd
import pytest
from toll_cases import pairs

import trajlake
from trajlake.core.times import as_date
from trajlake.pipelines.judging import Guidance, choose_night, judge
from trajlake.topology.history import in_force, no_history


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "data/etc_corridor"


@pytest.fixture(scope="module")
def rows(folder):
    return pd.read_csv(folder / "passages.csv.gz", dtype=str)


@pytest.fixture(scope="module")
def driven(folder):
    return pairs(pd.read_csv(folder / "truth.csv")) - {"G03 S11EX"}


def test_one_command_finds_the_driven_links_and_evaluate_repeats_the_paper(
    cli, folder, driven, tmp_path
):
    files = ("--passages", folder / "passages.csv.gz", "--nodes", folder / "nodes.csv")
    assert cli("refresh", "--lake", tmp_path, *files, "--topology-only")[0] == 0
    links = pairs(trajlake.Lake(tmp_path).read("topology").toPandas())
    assert (driven <= links, len(links - driven) <= 1, "G05 G07" in links) == (True, True, False)

    result = json.loads(
        cli("evaluate", "topology", "--lake", tmp_path, "--truth", folder / "truth.csv", "--json")[
            1
        ]
    )
    f1 = {row["model"]: row["f1"] for row in result["comparison"]}
    assert result["topology"]["missed_links"] == [["G03", "S11EX"]]
    assert (len(f1), len(result["folds"]), len(result["log_loss"][0]["test"])) == (17, 5, 80)
    assert f1["trajlake, as published"] >= f1["LightGBM"] > f1["accept all"]


def test_fed_day_by_day_the_outage_is_a_silent_gantry_and_never_a_link(folder, rows, driven):
    history, settings, health = no_history(), trajlake.load_settings().topology, []
    for last in ("02-22", "02-23", "02-24", "02-25", "02-26", "03-04"):
        tolls = trajlake.fuse_trips(
            passages=rows[rows.time < f"2022-{last} 24"], nodes=folder / "nodes.csv"
        )
        night = choose_night(tolls.days, settings, "UTC")
        decided, _ = judge(None, tolls.sites, tolls.summaries, history, Guidance(), night, settings)
        history = decided.history
        assert pairs(in_force(history, as_date(night.day))) == driven
        health.append(decided.nodes.set_index("node_id").health["G06"])
    assert health == ["ok", "silent", "silent", "interrupted", "interrupted", "interrupted"]
    assert str(as_date(night.day)) == "2022-02-27"


def test_hidden_reads_come_back_and_a_five_day_gap_stays_empty(folder, rows):
    ordered = rows.sort_values(["trip_id", "time"])
    interior = (
        ordered.trip_id.duplicated()
        & ordered.trip_id.duplicated(keep="last")
        & ordered.node_id.str.startswith("G")
    )
    hidden = ordered[interior].sample(frac=0.02, random_state=1)
    tolls = trajlake.fuse_trips(passages=rows.drop(hidden.index), nodes=folder / "nodes.csv")
    repaired = trajlake.repair_trips(tolls, trajlake.find_topology(tolls)).to_pandas()
    passed = repaired[["trip_id", "node_ids"]].explode("node_ids").drop_duplicates()
    assert len(
        hidden.merge(passed, left_on=["trip_id", "node_id"], right_on=["trip_id", "node_ids"])
    ) >= 0.99 * len(hidden)
    assert sorted(map(list, repaired.query("trip_id == 'V079293-2'").node_ids)) == [
        ["G04"],
        ["G15"],
    ]
