"""A few nights of one small road, through the command line."""

import json
import shutil

import pandas as pd
import pytest
from deltalake import DeltaTable
from toll_cases import link_table, links_of, node_list, pairs, passages

import trajlake

MAIN, LONG, BRANCH = "AEN 1 2 3 BEX", "AEN 1 4 5 3 BEX", "AEN 1 6 CEX"
SHUT = {MAIN: 300, "AEN 1 (2) 3 BEX": 10, LONG: 100, "AEN 1 2": 5}
USUAL = SHUT | {BRANCH: 80}
LINKS = links_of(MAIN, LONG, BRANCH)


def table(lake, name):
    return DeltaTable(lake / name).to_pyarrow_table(engine="datafusion").to_pandas()


def versions(lake):
    return {
        folder.name: DeltaTable(folder).version()
        for folder in lake.iterdir()
        if folder.is_dir() and folder.name != "runs"
    }


@pytest.fixture(scope="module")
def built(spark, tmp_path_factory):
    """A lake after two usual days, and then a day on which the branch is shut."""
    folder = tmp_path_factory.mktemp("nights")
    (folder / "in").mkdir()
    node_list(passages(USUAL)).to_csv(folder / "nodes.csv", index=False)
    link_table(*sorted(LINKS), distance_m=8000).to_csv(folder / "official.csv", index=False)
    settings = trajlake.load_settings(
        lake=folder / "lake",
        ingest={"passages": folder / "in", "nodes": folder / "nodes.csv"},
        topology={"official": folder / "official.csv"},
    )
    for days in ({0: USUAL, 1: USUAL}, {2: SHUT}):
        for day, routes in days.items():
            passages(routes, day).assign(vehicle_id=lambda rows: "v" + rows.trip_id).to_csv(
                folder / f"in/{day}.csv", index=False
            )
        trajlake.refresh(settings, spark)
    return folder


@pytest.fixture
def lake(built, tmp_path):
    return shutil.copytree(built / "lake", tmp_path / "lake")


def test_the_tables_tell_the_story(built):
    lake = built / "lake"
    assert pairs(table(lake, "topology")) == LINKS - {"1 6", "6 CEX"}
    changes = table(lake, "topology_changes")
    assert (pairs(changes), set(changes.change), set(changes.day.astype(str))) == (
        {"1 6", "6 CEX"},
        {"closed"},
        {"2021-06-03"},
    )
    assert pairs(table(lake, "topology_diff").query("verdict == 'contradicted'")) == {
        "1 6",
        "6 CEX",
    }
    # The second day was repaired again on the third night, against its own topology.
    assert table(lake, "repaired_trips").query("trip_id == 'd1-r4-t0'").complete.item()
    audit = table(lake, "mileage_audit").sort_values("day")
    assert audit[["complete_trips", "incomplete_trips", "unbilled_m"]].values.tolist() == [
        [490, 5, 800_000]
    ] * 2 + [[410, 5, 800_000]]
    assert len(table(lake, "clusters")) == len(table(lake, "trips"))


def test_a_rerun_changes_nothing(cli, built, lake):
    before = versions(lake)
    status, out, _ = cli("refresh", "--lake", lake, "--passages", built / "in", "--json")
    assert (status, json.loads(out)["counts"]["files"], versions(lake)) == (0, 0, before)


def test_a_past_day_is_rebuilt_and_read_back_without_touching_the_present(cli, lake, tmp_path):
    before = versions(lake)
    assert cli("publish", "--lake", lake, "--as-of", "2021-06-02")[0] == 0
    assert pairs(table(lake, "past_topology")) == LINKS
    assert versions(lake) == before | {"past_topology": 0}
    assert (
        cli(
            "export",
            "topology",
            "--lake",
            lake,
            "--as-of",
            "2021-06-02",
            "--out",
            tmp_path / "past.csv",
        )[0]
        == 0
    )
    assert pairs(pd.read_csv(tmp_path / "past.csv", dtype=str)) == LINKS


def test_new_official_distances_reach_the_audit(cli, lake, tmp_path):
    link_table(*sorted(LINKS), distance_m=1000).to_csv(tmp_path / "official.csv", index=False)
    assert cli("publish", "--lake", lake, "--official", tmp_path / "official.csv")[0] == 0
    assert list(table(lake, "mileage_audit").unbilled_m) == [100_000] * 3


def test_a_night_with_most_input_missing_is_held_back_until_accepted(cli, lake, tmp_path):
    passages({MAIN: 100}, day=3).to_csv(tmp_path / "3.csv", index=False)
    before = versions(lake)
    status, _, err = cli(
        "refresh", "--lake", lake, "--passages", tmp_path / "3.csv", "--topology-only"
    )
    assert (status, "files may be missing" in err) == (3, True)
    assert (
        versions(lake)["topology"],
        len(table(lake, "trips").query("trip_id == 'd3-r0-t0'")),
    ) == (before["topology"], 1)
    assert cli("publish", "--lake", lake, "--topology-only", "--accept")[0] == 0
    assert pairs(table(lake, "topology")) == links_of(MAIN)


def test_explain_settles_a_link_and_a_trip(cli, built):
    lake = ("--lake", built / "lake")
    assert (
        "1 -> 3 is refused: its trips drove past another node" in cli("explain", "1", "3", *lake)[1]
    )
    out = cli("explain", "--vehicle", "vd0-r1-t0", "--day", "2021-06-01", *lake)[1]
    assert "AEN -> 1 -> [2] -> 3 -> BEX" in out
    assert "Runner-up: AEN -> 1 -> 4 -> 5 -> 3 -> BEX" in out
    assert out.count(str(built / "in/0.csv")) == 4
    assert cli("explain", "1", "x' OR '1'='1", *lake)[0] == 2


def test_a_damaged_file_found_by_a_task_leaves_the_lake_unchanged(cli, lake, tmp_path):
    passages({MAIN: 3000}, day=3).to_csv(tmp_path / "3.csv.gz", index=False)
    (tmp_path / "3.csv.gz").write_bytes((tmp_path / "3.csv.gz").read_bytes()[:-100])
    before = versions(lake)
    status, _, err = cli("refresh", "--lake", lake, "--passages", tmp_path / "3.csv.gz")
    assert (status, "3.csv.gz is truncated" in err, "Traceback" in err) == (2, True, False)
    assert versions(lake) == before
