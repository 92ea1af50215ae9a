import numpy as np
import pandas as pd
import pyproj
import pytest

from trajlake.core.errors import InputError
from trajlake.pipelines.simulate_gps import gps_trips
from trajlake.roads.loading import load_network
from trajlake.roads.routing import shortest_routes
from trajlake.simulation.gps.city import grid_city


@pytest.fixture(scope="module")
def city():
    return load_network(grid_city(blocks=15))


def simulate(city, **options):
    """Return points with their error east and north, and the truth with its edges' columns."""
    points, truth = (table.to_pandas() for table in gps_trips(city, **{"trips": 200} | options))
    true = city.locate(points.true_edge_id.astype(int), points.true_offset_m)
    angle, _, metres = pyproj.Geod(ellps="WGS84").inv(true.lon, true.lat, points.lon, points.lat)
    errors = {
        "east": metres * np.sin(np.radians(angle)),
        "north": metres * np.cos(np.radians(angle)),
    }
    return points.assign(**errors), truth.merge(city.edges.to_pandas(), "left", "edge_id")


@pytest.mark.parametrize("style", ["paper", "realistic"])
def test_true_routes_are_connected_and_run_from_the_first_fix_to_the_last(city, style):
    points, truth = simulate(city, style=style)
    following = truth.groupby("trip_id").source.shift(-1).dropna()
    assert truth.target[following.index].equals(following)
    for end in ("first", "last"):
        assert (
            points.groupby("trip_id")
            .true_edge_id.agg(end)
            .equals(truth.groupby("trip_id").edge_id.agg(end))
        )
    assert (points.true_offset_m <= city.length_m[points.true_edge_id.astype(int)] + 0.01).all()
    assert points[["east", "north"]].std().tolist() == pytest.approx([15, 15], rel=0.06)
    assert abs(points.east.corr(points.north)) < 0.06


def test_the_papers_four_steps(city):
    points, truth = simulate(
        city, style="paper", edges=4, spacing_m=12, fewest_per_edge=2, most_per_edge=3, noise_m=0
    )
    assert (truth.groupby("trip_id").size() == 4).mean() > 0.95
    on_edge = points.groupby(["trip_id", "true_edge_id"]).true_offset_m
    assert set(on_edge.size()) == {2, 3}
    steps = on_edge.diff().dropna() / 12
    assert steps.min() > 0.99
    assert steps.to_numpy() == pytest.approx(steps.round().to_numpy(), abs=0.01)
    assert np.hypot(points.east, points.north).max() < 0.03


def test_realistic_routes_are_good_but_not_always_the_shortest(city):
    trips = simulate(city)[1].groupby("trip_id")
    first, last = (trips.edge_id.agg(end).astype(int) for end in ("first", "last"))
    detour = (
        trips.length_m.sum() / shortest_routes(city, first, 0, last, city.length_m[last]).length_m
    )
    assert (detour > 1.01).mean() > 0.3
    assert detour.median() < 1.15


def test_stops_and_sensors(city):
    moving, waiting = (
        simulate(city, sensors=True, stop_share=share, interval_s=2)[0] for share in (0, 0.3)
    )
    assert (moving.speed_mps < 1).mean() == 0
    assert (waiting.speed_mps < 1).mean() > 0.2
    same_edge = moving.groupby(["trip_id", "true_edge_id"]).true_offset_m.diff()
    assert (same_edge / 2 - moving.speed_mps).abs().median() < 0.4


def test_outliers(city):
    points, _ = simulate(city, outlier_share=0.1, noise_m=5)
    assert points.true_outlier.mean() == pytest.approx(0.1, abs=0.02)
    assert ((np.hypot(points.east, points.north) > 100) == points.true_outlier).all()


def test_noise_that_is_correlated_in_time(city):
    points, _ = simulate(city, interval_s=2, correlation_s=20)
    assert points.east.autocorr(10) == pytest.approx(np.exp(-1), abs=0.05)
    assert points.east.std() == pytest.approx(15, rel=0.08)


def test_bias_and_habits_belong_to_the_place_not_the_seed(city):
    def by_edge(**options):
        points, _ = simulate(
            city, noise_m=0, bias_m=10, bias_scale_m=300, habit=1, trips=400, **options
        )
        return points.groupby("true_edge_id").east.agg(["mean", "size"])

    one, two, elsewhere = by_edge(seed=1), by_edge(seed=2), by_edge(seed=2, place_seed=5)
    assert one["mean"].std() == pytest.approx(10, rel=0.35)
    assert one.corrwith(two).min() > 0.8
    assert one.corrwith(elsewhere).max() < 0.6


def test_the_seed_decides(city):
    assert gps_trips(city, trips=20).points.equals(gps_trips(city, trips=20).points)
    assert (
        gps_trips(city, trips=20).points["lon"] != gps_trips(city, trips=20, seed=1).points["lon"]
    )


@pytest.mark.parametrize("style", ["paper", "realistic"])
def test_one_dead_end_road_is_enough(style):
    road = pd.DataFrame(
        [{"edge_id": "a", "source": 1, "target": 2, "geometry": "LINESTRING (0 0, 0 0.01)"}]
    )
    assert gps_trips(road, trips=3, style=style).truth["edge_id"].to_pylist() == ["a"] * 3


def test_bad_settings_are_explained(city):
    with pytest.raises(InputError, match=r"trips.*noise_m"):
        gps_trips(city, trips=0, noise_m=-1)
