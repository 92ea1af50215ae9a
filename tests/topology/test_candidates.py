import importlib.util

import pandas as pd
import pytest
from toll_cases import fuse, node_list, pairs, passages, reads

import trajlake
from trajlake.pipelines.simulate_tolls import read_network
from trajlake.simulation.tolls.settings import FAULTS, TollSimulation
from trajlake.topology.evaluation import against_truth
from trajlake.topology.reasons import REASONS

ROUTES = {"AEN 1 2 3 BEX": 300, "AEN 1 (2) 3 BEX": 10, "BEN 3r 2r 1r AEX": 300, "AEN 1 CEX": 90}


def several(text, count=8):
    return pd.concat(reads(f"{text} {number}", text) for number in range(count))


def candidates(tolls):
    table = trajlake.find_topology(tolls).candidates
    return table.set_index(table.from_node + " " + table.to_node)


def test_each_refusal_keeps_its_reason():
    odd = [
        "2@0 2@30",
        "3@0 BEN@4000",
        "BEX@0 1@4000",
        "AEN@0 BEX@900",
        "1@0 2@300 2r@301 3@600",
        "1@0 ghost@300",
    ]
    rows = pd.concat([passages(ROUTES), *map(several, odd), several("3@0 1@900", 4)])
    nodes = node_list(rows).query("node_id != 'ghost'")
    found = candidates(trajlake.fuse_trips(passages=rows, nodes=nodes))
    expected = {
        "2 2": "circular",
        "3 BEN": "ends_at_entry",
        "BEX 1": "starts_at_exit",
        "AEN BEX": "entry_to_exit",
        "2 2r": "opposite_carriageway",
        "1 ghost": "not_in_node_set",
        "3 1": "too_few_trips",
        "1 3": "skips_a_node",
        "1 2": "model",
    }
    assert found.reason[list(expected)].to_dict() == expected
    assert list(found.via["1 3"]) == ["2"]
    assert set(found.reason) <= set(REASONS)


def test_the_five_features_follow_their_equations():
    found = candidates(fuse(passages(ROUTES)))
    assert found.loc["1 3", ["ttv", "cntv", "tpr", "nsr", "ner"]].to_list() == [
        10,
        310,
        10 / 310,
        10 / 400,
        10 / 310,
    ]
    assert found.td_m.isna().all()


def test_travel_time_tells_a_turnaround_from_a_read_across_the_road():
    across = several("1@0 2@300 2r@301 3@600", 20)
    found = candidates(fuse(pd.concat([passages(ROUTES | {"AEN 1 2 3 3r 2r 1r AEX": 20}), across])))
    assert (found.accepted["3 3r"], found.reason["2 2r"]) == (True, "opposite_carriageway")


def test_a_steady_node_that_the_list_lacks_is_admitted_and_flagged():
    rows = passages(ROUTES)
    found = trajlake.find_topology(
        trajlake.fuse_trips(passages=rows, nodes=node_list(rows).query("node_id != '2'"))
    )
    assert list(found.nodes.node_id[found.nodes.unlisted]) == ["2"]
    assert {"1 2", "2 3"} <= pairs(found.links)


@pytest.fixture(scope="module")
def province():
    return trajlake.toll_traffic(
        TollSimulation(seed=11, gantries=120, records=400_000, days=2, faults=FAULTS["harsh"])
    )


def test_an_unseen_harsh_province_is_recovered_without_its_foreign_booths(province):
    found = trajlake.find_topology(trajlake.fuse_trips(*province[:3]))
    assert against_truth(found.links, province.truth, 5)["f1"] >= 0.99
    assert (found.candidates.reason == "foreign_booth").sum() > 50
    assert not found.nodes["name"].str.startswith("外省").any()
    assert found.candidates.td_m.notna().all()


def test_ttv_and_cntv_equal_the_yardsticks(province, shared, tmp_path):
    for name in ("gantry", "entry", "exit"):
        (tmp_path / name).mkdir()
        getattr(province, name).to_pandas().to_csv(tmp_path / name / "all.csv", index=False)
    spec = importlib.util.spec_from_file_location(
        "yardstick", shared / "yardsticks/paper_features.py"
    )
    yardstick = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(yardstick)
    yardstick.on_duckdb(tmp_path, tmp_path / "out")
    expected = pd.read_parquet(tmp_path / "out/candidates")[["from_node", "to_node", "ttv", "cntv"]]
    settings = trajlake.load_settings(ingest={"etc_only": True})
    tolls = trajlake.fuse_trips(
        *(tmp_path / name for name in ("gantry", "entry", "exit")), settings=settings
    )
    ours = expected[["from_node", "to_node"]].merge(
        trajlake.find_topology(tolls).candidates, "left"
    )
    assert len(expected) > 500
    pd.testing.assert_frame_equal(ours[expected.columns], expected)


def test_taiwans_real_links_are_recovered_with_their_turnarounds(shared):
    folder = shared / "data/taiwan_freeway"
    traffic = trajlake.toll_traffic(
        TollSimulation(seed=12, records=600_000, days=1),
        read_network(folder / "links.csv", folder / "nodes.csv"),
    )
    links = trajlake.find_topology(trajlake.fuse_trips(traffic.gantry)).links
    assert against_truth(links, traffic.truth, 5)["f1"] >= 0.99
    assert "03F1710S 03F1710N" in pairs(links)
