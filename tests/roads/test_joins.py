import numpy as np
import pytest
import shapely
from pyproj import Geod, Transformer

from trajlake.roads.joins import points_near


@pytest.mark.parametrize(("lon", "lat"), [(118, 26), (20, 70), (180, -17)])
def test_points_meet_lines_in_true_metres(spark, lon, lat):
    rng = np.random.default_rng(0)
    to_degrees = Transformer.from_crs(f"+proj=aeqd +lon_0={lon} +lat_0={lat}", 4326, always_xy=True)
    lines = shapely.linestrings(rng.uniform(-1000, 1000, (20, 3, 2)))
    points = shapely.points(rng.uniform(-1000, 1000, (60, 2)))
    places = to_degrees.transform(*shapely.get_coordinates(points).T)
    drawn = shapely.transform(lines, to_degrees.transform, interleaved=False)

    near = points_near(spark, *places, drawn, 100)

    metres = shapely.distance(points[:, None], lines[None])
    found = set(zip(near.point, near["shape"], strict=True))
    assert (
        {*map(tuple, np.argwhere(metres < 99))} <= found <= {*map(tuple, np.argwhere(metres < 101))}
    )
    assert near.distance_m.to_numpy() == pytest.approx(metres[near.point, near["shape"]], abs=1)
    nearest = shapely.line_interpolate_point(
        lines[near["shape"]], near.fraction.to_numpy(), normalized=True
    )
    assert shapely.distance(nearest, points[near.point]) == pytest.approx(
        near.distance_m.to_numpy(), abs=1.5
    )


def test_points_meet_polygons_and_blanks_meet_nothing(spark):
    shapes = np.array([None, shapely.box(117, 25, 118, 26)])
    near = points_near(spark, [117.5, np.nan, 118.005, 118.02], [25.5] * 4, shapes, 1000)
    assert near.point.tolist() == [0, 2]
    assert near["shape"].tolist() == [1, 1]
    beyond_m = Geod(ellps="WGS84").inv(118, 25.5, 118.005, 25.5)[2]
    assert near.distance_m.tolist() == pytest.approx([0, beyond_m], abs=0.5)
    assert points_near(spark, [np.nan], [np.nan], shapes, 1000).empty
