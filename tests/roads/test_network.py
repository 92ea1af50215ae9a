import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

from trajlake.core.errors import InputError
from trajlake.roads.loading import load_network
from trajlake.roads.network import Network
from trajlake.roads.routing import shortest_routes

GEOD = pyproj.Geod(ellps="WGS84")


def one_road(*points):
    line = shapely.LineString(points).wkt
    return load_network(pd.DataFrame([{"edge_id": 1, "source": 1, "target": 2, "geometry": line}]))


@pytest.mark.parametrize(("lon", "lat"), [(0, 0), (117, 31), (15.6, 78.2), (179.995, -16.8)])
def test_lengths_and_distances_are_true_metres_anywhere(lon, lat):
    end = GEOD.fwd(lon, lat, 70, 2000)[:2]
    network = one_road((lon, lat), end)
    assert network.length_m[0] == pytest.approx(2000, abs=0.1)
    beside = GEOD.fwd(*GEOD.fwd(lon, lat, 70, 1500)[:2], 160, 40)[:2]
    near = network.nearby([beside[0]], [beside[1]], 50)
    assert (near.offset_m[0], near.distance_m[0]) == pytest.approx((1500, 40), abs=0.6)
    place = network.locate([0], 2000)
    assert (place.lon[0], place.lat[0]) == pytest.approx(end, abs=1e-6)
    assert place.bearing[0] == pytest.approx(70, abs=0.1)


def test_geometry_comes_back_as_given(town):
    lines = load_network(town).geometry()
    assert shapely.equals_exact(lines, shapely.from_wkt(town.geometry), 1e-12).all()


def test_the_index_finds_what_a_scan_of_every_edge_finds(town):
    project = pyproj.Proj(proj="aeqd", lon_0=18.01, lat_0=59.305, ellps="WGS84")
    lines = shapely.transform(shapely.from_wkt(town.geometry), project, interleaved=False)
    lon, lat = np.random.default_rng(0).uniform((17.99, 59.295), (18.03, 59.315), (400, 2)).T
    plain = shapely.distance(shapely.points(*project(lon, lat))[:, None], np.asarray(lines)[None])
    near, found = load_network(town).nearby(lon, lat, 120), np.full(plain.shape, np.inf)
    np.minimum.at(found, (near.point, near.edge), near.distance_m)
    assert (plain < 119.9).sum() > 1000
    assert found[plain < 119.9] == pytest.approx(plain[plain < 119.9], abs=0.05)
    assert np.isinf(found[plain > 120.1]).all()


def test_both_legs_of_a_hairpin_are_near():
    network = one_road((0, 0), (0.005, 0), (0.005, 0.0002), (0, 0.0002))
    assert network.nearby([0.001], [0.00005], 50).offset_m == pytest.approx([111, 1024], abs=1)


@pytest.mark.parametrize("starts", [6, 1000], ids=["shared starts", "own starts"])
@pytest.mark.parametrize("weighted", [False, True])
def test_routes_equal_plain_dijkstra(town, starts, weighted):
    network, rng = load_network(town), np.random.default_rng(1)
    length = network.length_m
    weight = rng.choice([0.5, 1, 2, 2, np.inf], len(town)) if weighted else np.ones(len(town))
    matrix = np.full((81, 81), np.inf)
    matrix[town.source, town.target] = length * weight
    between = dijkstra(csgraph_from_dense(matrix, null_value=np.inf))
    open_edges = np.flatnonzero(np.isfinite(weight))
    a, b = rng.choice(open_edges[:starts], 500), rng.choice(open_edges, 500)
    from_m, to_m = length[a] / 2, length[b] * rng.random(500)
    cost = from_m * weight[a] + between[town.target[a], town.source[b]] + to_m * weight[b]
    cost = np.where((a == b) & (to_m >= from_m), (to_m - from_m) * weight[a], cost)

    routes = shortest_routes(network, a, from_m, b, to_m, max_m=1500, weight=weight)

    assert (np.isfinite(routes.length_m) == (cost <= 1500)).all()
    assert 50 < (cost <= 1500).sum() < 500
    for k in np.flatnonzero(cost <= 1500):
        edges = routes.edges_of(k)
        assert (edges[0], edges[-1]) == (a[k], b[k])
        assert town.source[edges[1:]].tolist() == town.target[edges[:-1]].tolist()
        driven = length[edges] - np.r_[from_m[k], np.zeros(len(edges) - 1)]
        driven[-1] -= length[b[k]] - to_m[k]
        assert (driven @ weight[edges], driven.sum()) == pytest.approx(
            (cost[k], routes.length_m[k]), abs=0.01
        )


def test_no_requests_give_no_routes(town):
    assert len(shortest_routes(load_network(town), [], [], [], []).length_m) == 0


def test_a_saved_network_is_mapped_not_copied(town, tmp_path):
    network = load_network(town)
    network.save(tmp_path / "town.roads")
    opened = load_network(tmp_path / "town.roads")
    assert opened.edges["edge_id"] == network.edges["edge_id"]
    assert not any(array.flags.owndata or array.flags.writeable for array in opened.graph)
    assert shortest_routes(opened, 0, 0, 90, 0).edges.tolist() == (
        shortest_routes(network, 0, 0, 90, 0).edges.tolist()
    )
    (tmp_path / "cut.roads").write_bytes((tmp_path / "town.roads").read_bytes()[:900])
    with pytest.raises(InputError, match=r"cut\.roads is not a whole network"):
        Network.open(tmp_path / "cut.roads")


def test_points_that_fit_only_when_swapped_are_refused(town):
    network = load_network(town)
    network.require_overlap(np.array([18.01]), np.array([59.305]), "a.csv")
    with pytest.raises(InputError, match=r"a\.csv.*look swapped"):
        network.require_overlap(np.array([59.305]), np.array([18.01]), "a.csv")
