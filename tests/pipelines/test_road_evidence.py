"""Road evidence on a corridor that is drawn in several ways, and through a mock of Amap.

Gantries E1 to E4 face east and W1 to W4 west, 5 km apart. A station lies between 2 and 3.
"""

import itertools
import json
import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod, Transformer

from trajlake.core.errors import InputError
from trajlake.pipelines.road_evidence import RoadMap, consult_map, load_map
from trajlake.pipelines.settings import load_settings
from trajlake.roads import gcj02
from trajlake.roads.loading import load_network
from trajlake.topology import map_verdicts as verdicts
from trajlake.topology.map_labels import trusted_labels
from trajlake.topology.map_settings import MapSettings

degrees = Transformer.from_crs("+proj=aeqd +lon_0=118 +lat_0=26", 4326, always_xy=True).transform
PLACES = {
    f"{way}{n}": (5000 * n - 2500, y) for way, y in (("E", -9), ("W", 9)) for n in (1, 2, 3, 4)
}
PLACES |= {"SEN": (10_012, -650), "SEX": (9988, -650)}
LINKS = [
    "E1 E2",
    "E2 E3",
    "E3 E4",
    "W4 W3",
    "W3 W2",
    "W2 W1",
    "SEN E3",
    "SEN W2",
    "E2 SEX",
    "W3 SEX",
]
SKIPS = ["E1 E3", "E1 E4", "W4 W2", "SEN E4", "E1 SEX"]
ACROSS = ["E1 W2", "W2 E3", "E2 W2", "W2 E2", "E3 W3", "W3 E3"]
KEY = "0123456789abcdef-test-key"


def make_nodes(places=PLACES):
    lon, lat = degrees(*np.transpose(list(places.values())))
    types = [{"SEN": "entry", "SEX": "exit"}.get(node, "gantry") for node in places]
    return pd.DataFrame({"node_id": list(places), "node_type": types, "lon": lon, "lat": lat})


def make_candidates():
    rows = []
    for names, steps, score in ((LINKS, 900, 0.999), (SKIPS, 40, 0.001), (ACROSS, 8, 0.001)):
        for name in names:
            a, b = name.split()
            metres = np.abs(np.subtract(PLACES[a], PLACES[b])).sum()
            rows.append((name, a, b, steps, metres / 25, score, None))
    columns = ["name", "from_node", "to_node", "steps", "travel_s", "score", "rule"]
    return pd.DataFrame(rows, columns=columns).set_index("name")


def make_roads(vertices, edges, local=()):
    """`edges` are "source target" and, where they bend, the vertices between."""
    lines = [degrees(*np.transpose([vertices[v] for v in edge.split()])) for edge in edges]
    return pd.DataFrame(
        {
            "edge_id": edges,
            "source": [edge.split()[0] for edge in edges],
            "target": [edge.split()[-1] for edge in edges],
            "geometry": [shapely.linestrings(*line).wkt for line in lines],
            "expressway": [edge not in local for edge in edges],
        }
    )


def dual_carriageway(more=(), local=()):
    vertices = {f"{way}{n}": (5000 * n, y) for way, y in (("e", -9), ("w", 9)) for n in range(5)}
    vertices |= {
        "on": (10_012, -500),
        "off": (9988, -500),
        "in": (10_012, -800),
        "out": (9988, -800),
    }
    vertices |= {"bow": (7500, -1500), "turn": (10_050, 0)}
    edges = [edge for n in range(4) for edge in (f"e{n} e{n + 1}", f"w{n + 1} w{n}")]
    edges += ["in on", "on e2", "on w2", "e2 off", "w2 off", "off out", "out in", *more, *local]
    return make_roads(vertices, edges, ["out in", *local])


def centre_line():
    """One two-way line, with a vertex at each gantry and the booths at a dead end."""
    vertices = {f"v{n}": (2500 * n, 0) for n in range(9)} | {"plaza": (10_000, -650)}
    ways = [*itertools.pairwise(list(vertices)[:9]), ("v4", "plaza")]
    return make_roads(vertices, [edge for a, b in ways for edge in (f"{a} {b}", f"{b} {a}")])


def consult(spark, roads, nodes=None, candidates=None):
    road_map = RoadMap(MapSettings(), load_network(roads))
    nodes = make_nodes() if nodes is None else nodes
    return consult_map(
        spark, road_map, nodes, make_candidates() if candidates is None else candidates
    )


def confirmed(candidates):
    return sorted(candidates.index[candidates.road_label == 1])


def test_links_get_route_lengths_and_lines(spark):
    nodes, found = consult(spark, dual_carriageway())
    assert found.index.equals(make_candidates().index)
    assert confirmed(found) == sorted(LINKS)
    assert (found.road_label[SKIPS + ACROSS] == 0).all()
    assert found.road_reason["E1 E4"] == f"{verdicts.PASSES} E2"
    assert found.route_m[["E1 E2", "E1 E4", "E2 SEX"]].tolist() == pytest.approx(
        [5000, 15_000, 3141], abs=2
    )
    assert np.isnan(found.route_m["E2 W2"])
    line = shapely.from_wkb(found.route["E2 SEX"])
    assert Geod(ellps="WGS84").geometry_length(line) == pytest.approx(3141, abs=2)
    assert line.coords[0] == pytest.approx(degrees(*PLACES["E2"]), abs=2e-5)
    assert nodes.set_index("node_id").edge_id[["E2", "W2", "SEN"]].tolist() == [
        "e1 e2",
        "w2 w1",
        "in on",
    ]


@pytest.mark.parametrize(
    "y", [lambda y: 0, lambda y: -y, lambda y: 40], ids=["shared", "swapped", "aside"]
)
def test_traffic_chooses_the_carriageway(spark, y):
    places = {node: (at[0], y(at[1])) if node[0] in "EW" else at for node, at in PLACES.items()}
    nodes, found = consult(spark, dual_carriageway(), make_nodes(places))
    assert nodes.edge_id[:8].str[0].tolist() == list("eeeewwww")
    assert confirmed(found) == sorted(LINKS)


@pytest.mark.parametrize("error_m", [0, 25])
@pytest.mark.parametrize("drawing", ["centre line", "an edge per link", "no expressway column"])
def test_other_ways_to_draw_a_map(spark, drawing, error_m):
    roads = {
        "centre line": centre_line(),
        "an edge per link": make_roads(PLACES, LINKS),
        "no expressway column": dual_carriageway(),
    }[drawing].drop(columns="expressway")
    rng = np.random.default_rng(1)
    nodes = make_nodes({node: at + rng.normal(0, error_m, 2) for node, at in PLACES.items()})
    found = consult(spark, roads, nodes)[1]
    assert confirmed(found) == sorted(LINKS)
    assert (found.road_label[SKIPS] == 0).all()


def test_booths_on_the_main_line_do_not_cut_it(spark):
    nodes = make_nodes(PLACES | {"SEN": (10_000, 0), "SEX": (10_000, 0)})
    assert confirmed(consult(spark, centre_line()[:-2], nodes)[1]) == sorted(LINKS)


def test_a_road_round_a_gantry_and_a_turnaround_are_links(spark):
    found = consult(spark, dual_carriageway(more=["e1 bow e2", "e2 turn w2"]))[1]
    assert confirmed(found) == sorted([*LINKS, "E1 E3", "E1 SEX", "E1 W2", "E2 W2"])
    assert found.route_m["E1 E3"] > 10_500


def test_reads_in_the_wrong_order_are_refused_firmly(spark):
    pairs = make_candidates()
    pairs.loc["E3 E2"] = ["E3", "E2", 300, 100.0, 0.99, None]
    found = consult(spark, dual_carriageway(), candidates=pairs)[1]
    assert found.road_reason["E3 E2"] == verdicts.WRONG_WAY


def test_a_local_road_is_no_link(spark):
    roads = dual_carriageway(local=["e1 bow e2"])
    pairs = make_candidates()
    pairs.loc["E1 E3", "score"] = 0.8
    found = consult(spark, roads[roads.edge_id != "e1 e2"], candidates=pairs)[1]
    assert (found.road_label["E1 E3"], found.road_reason["E1 E3"]) == (0, verdicts.LEAVES)


def test_a_gantry_whose_road_is_missing_does_not_move_across(spark):
    roads = dual_carriageway()
    nodes, found = consult(spark, roads[roads.edge_id != "w2 w1"])
    assert nodes.set_index("node_id").edge_id["W2"] is None
    assert found.road_label[["W3 W2", "E1 W2", "W2 E3"]].isna().all()
    assert (found.road_label[["E1 E2", "E2 E3"]] == 1).all()


def test_traffic_overrules_a_missing_ramp(spark):
    roads = dual_carriageway()
    found = consult(spark, roads[roads.edge_id != "on w2"])[1]
    assert found.road_label["SEN W2"] == 0
    assert sorted(found.index[trusted_labels(found) == 1]) == sorted(LINKS)


def test_a_skip_over_a_node_with_no_place_is_not_confirmed(spark):
    nodes = make_nodes()
    nodes.loc[nodes.node_id == "E2", ["lon", "lat"]] = np.nan
    found = consult(spark, dual_carriageway(), nodes[nodes.node_id != "W1"])[1]
    assert found.road_reason[["E1 E3", "E1 E2", "W2 W1"]].tolist() == [
        verdicts.MAY_PASS,
        verdicts.OFF_MAP,
        verdicts.OFF_MAP,
    ]
    assert found.road_label[["E1 E3", "E1 E2", "W2 W1"]].isna().all()


@pytest.mark.parametrize(
    "lacking", ["places", "overlap", "candidates", "scores", "times", "routes"]
)
def test_too_little_to_go_on_is_no_error(spark, lacking):
    nodes, pairs = make_nodes(), make_candidates()
    nodes = {"places": nodes.assign(lon=None, lat=None), "overlap": nodes.assign(lat=27)}.get(
        lacking, nodes
    )
    pairs = {
        "candidates": pairs[:0],
        "scores": pairs.assign(score=np.nan),
        "times": pairs.assign(travel_s=np.nan),
        "routes": pairs.loc[["E2 W2"]],
    }.get(lacking, pairs)
    found = consult(spark, dual_carriageway(), nodes, pairs)[1]
    assert confirmed(found) == (sorted(LINKS) if lacking in ("scores", "times") else [])
    assert trusted_labels(found).index.equals(pairs.index)


def test_swapped_coordinates_are_named(spark):
    roads = pd.DataFrame(
        {"edge_id": [1], "source": [1], "target": [2], "geometry": ["LINESTRING (10 50, 10.1 50)"]}
    )
    with pytest.raises(InputError, match="swapped"):
        consult(spark, roads, make_nodes().assign(lon=50, lat=10.05))


def with_map(**own):
    return load_map(load_settings(topology={"map": own}))


def test_a_boundary_marks_the_nodes_beyond_its_margin(spark, tmp_path):
    import geopandas

    province = shapely.box(0, -5000, 12_000, 5000)
    plane = "+proj=aeqd +lon_0=118 +lat_0=26"
    geopandas.GeoSeries([province], crs=plane).to_file(tmp_path / "province.gpkg")
    road_map = with_map(boundary=str(tmp_path / "province.gpkg"))
    nodes, found = consult_map(spark, road_map, make_nodes(), make_candidates())
    assert nodes.node_id[nodes.outside_boundary].tolist() == ["E4", "W4"]
    assert found.road_label.isna().all()
    with pytest.raises(InputError, match="no node lies inside"):
        consult_map(spark, road_map, make_nodes().assign(lat=30), make_candidates())


@pytest.mark.parametrize(
    ("wkt", "message"),
    [
        (None, "does not exist"),
        ("POINT (1 2)", "polygons"),
        ("POLYGON ((26 118, 27 118, 27 119, 26 118))", "swapped"),
    ],
)
def test_a_bad_boundary_is_refused(tmp_path, wkt, message):
    if wkt:
        (tmp_path / "b.csv").write_text(f'name,wkt\nx,"{wkt}"\n')
    with pytest.raises(InputError, match=message):
        with_map(boundary=str(tmp_path / "b.csv"))


class FakeAmap(BaseHTTPRequestHandler):
    """Routes along the corridor in GCJ-02, after failing in the ways listed in `troubles`."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.asked.append((time.monotonic(), query))
        trouble = self.server.troubles.pop(0) if self.server.troubles else None
        answer = {"status": "0", "infocode": trouble} if trouble else self.route(query)
        self.send_response(503 if trouble == "down" else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def route(self, query):
        known = {
            "{:.6f},{:.6f}".format(*gcj02.from_wgs84(*degrees(*at))): n for n, at in PLACES.items()
        }
        names = {node: text for text, node in known.items()}
        path = [known[query["origin"]]]
        while path[-1] != (goal := known[query["destination"]]):
            onward = [link.split()[1] for link in LINKS if link.startswith(path[-1])]
            if not onward:
                return {"status": "0", "infocode": "20802"}
            path.append(goal if goal in onward else onward[0])
        steps = []
        for a, b in itertools.pairwise(path):
            metres = f"{np.hypot(*np.subtract(PLACES[a], PLACES[b])):.0f}"
            tolled = [] if f"{a} {b}" == self.server.untolled else metres
            steps.append(
                {"distance": metres, "toll_distance": tolled, "polyline": f"{names[a]};{names[b]}"}
            )
        total = str(sum(int(step["distance"]) for step in steps))
        return {
            "status": "1",
            "infocode": "10000",
            "route": {"paths": [{"distance": total, "steps": steps}]},
        }

    def log_message(self, *_):
        pass


@pytest.fixture
def amap(spark, tmp_path, monkeypatch):
    """A mock on loopback. `amap.consult(**settings)` returns the candidates."""
    monkeypatch.setenv("AMAP_KEY", KEY)
    with HTTPServer(("127.0.0.1", 0), FakeAmap) as server:
        server.asked, server.troubles, server.untolled = [], [], None
        url = f"http://127.0.0.1:{server.server_port}/v3/direction/driving"
        usual = {"enabled": True, "url": url, "cache": str(tmp_path), "requests_per_second": 1000}

        def ask(roads=None, **settings):
            road_map = with_map(amap=usual | settings)._replace(network=roads)
            assert KEY not in road_map.settings.model_dump_json()
            return consult_map(spark, road_map, make_nodes(), make_candidates())[1]

        server.consult = ask
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_amap_labels_in_wgs84_and_keeps_its_key_to_itself(amap, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "httpx")
    caplog.set_level(logging.DEBUG, "httpcore")
    amap.untolled = "E2 E3"
    found = amap.consult()
    assert confirmed(found) == sorted(LINKS)
    assert (found.road_label[SKIPS + ACROSS] == 0).all()
    assert found.road_reason[["E1 E3", "E1 E4"]].tolist() == [
        f"{verdicts.PASSES} E2",
        verdicts.LEAVES,
    ]
    assert found.route_m["E1 E2"] == 5000
    assert shapely.from_wkb(found.route["E1 E2"]).coords[0] == pytest.approx(
        degrees(*PLACES["E1"]), abs=2e-6
    )
    assert {query["key"] for _, query in amap.asked} == {KEY}
    assert caplog.text
    assert KEY not in caplog.text
    assert KEY.encode() not in (tmp_path / "routes.sqlite").read_bytes()


def test_amap_is_asked_once_at_a_bounded_rate_and_again_when_the_cache_is_old(amap):
    first = amap.consult(max_requests=10, requests_per_second=50)
    assert confirmed(first) == sorted(LINKS)
    assert (first.road_reason[SKIPS] == verdicts.NOT_ASKED).all()
    assert np.diff([when for when, _ in amap.asked]).min() >= 1 / 50
    whole = amap.consult()
    pd.testing.assert_frame_equal(amap.consult(), whole)
    assert len(amap.asked) == len(whole)
    amap.troubles = ["10003"]
    pd.testing.assert_frame_equal(amap.consult(cache_days=1e-9), whole)
    assert len(amap.asked) == len(whole) + 1


def test_amap_is_retried_and_then_done_without(amap, caplog):
    amap.troubles = ["down"] * 4
    assert amap.consult().road_label.isna().all()
    assert "HTTPStatusError" in caplog.text
    assert KEY not in caplog.text
    amap.troubles = ["10004", "down", "10021"]
    assert confirmed(amap.consult()) == sorted(LINKS)


def test_amap_fills_the_gaps_of_a_road_file(amap):
    roads = dual_carriageway()
    found = amap.consult(load_network(roads[roads.edge_id != "on w2"]))
    assert confirmed(found) == sorted(LINKS)
    assert len(amap.asked) == len(LINKS + ACROSS)


def test_amap_needs_a_good_key(amap, monkeypatch):
    amap.troubles = ["10001"]
    with pytest.raises(InputError, match="refused the key in AMAP_KEY") as refusal:
        amap.consult()
    assert KEY not in str(refusal.value)
    assert load_map(load_settings()) is None
    monkeypatch.delenv("AMAP_KEY")
    with pytest.raises(InputError, match="AMAP_KEY"):
        amap.consult()
    assert len(amap.asked) == 1


def test_the_key_cannot_be_put_in_the_settings():
    for setting in ({"key": "x"}, {"url": "http://127.0.0.1/driving?key=x"}):
        with pytest.raises(InputError, match=r"topology\.map\.amap"):
            load_settings(topology={"map": {"amap": setting}})
