import numpy as np
import pytest

from trajlake.roads import osm_rules
from trajlake.roads.loading import load_network
from trajlake.roads.routing import shortest_routes

# Node n lies in column n % 10 and row n // 10. A way is named after its two nodes.
LADDER = [(10, 11), (11, 12), (12, 13), (20, 21), (21, 22), (22, 23), (11, 21), (13, 23), (21, 31)]


def tags_xml(tags):
    return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())


@pytest.fixture
def load(tmp_path):
    def build(ways=LADDER, tags=None, restriction=None, node_tags=None):
        parts = [
            f'<node id="{n}" lon="{n % 10 / 1000}" lat="{n // 10 / 1000}">'
            f"{tags_xml((node_tags or {}).get(n, {}))}</node>"
            for n in range(10, 40)
        ]
        for nodes in sorted(ways):
            way = int(f"{nodes[0]}{nodes[1]}")
            own = {"highway": "residential"} | (tags or {}).get(way, {})
            refs = "".join(f'<nd ref="{n}"/>' for n in nodes)
            parts.append(f'<way id="{way}">{refs}{tags_xml(own)}</way>')
        if restriction:
            own, first, *via, last = restriction
            members = [("way", first, "from"), ("way", last, "to")]
            members += [("node" if ref < 100 else "way", ref, "via") for ref in via]
            text = "".join(f'<member type="{t}" ref="{n}" role="{r}"/>' for t, n, r in members)
            parts.append(
                f'<relation id="1">{text}{tags_xml(own | {"type": "restriction"})}</relation>'
            )
        (tmp_path / "map.osm").write_text(f'<osm version="0.6">{"".join(parts)}</osm>')
        return load_network(tmp_path / "map.osm")

    return build


def drive(network, first, last):
    """Return the nodes on the shortest route from one edge to another, each given by its nodes."""
    edges = network.edges.to_pandas()
    pairs = list(zip(edges.source, edges.target, strict=True))
    a, b = (pairs.index(tuple(map(str, pair))) for pair in (first, last))
    return [int(node) for node in edges.target[shortest_routes(network, a, 1, b, 1).edges]]


def test_ways_are_cut_at_junctions_and_at_the_border_of_the_extract(load):
    network = load([(10, 11, 12, 13, 99), (12, 22)], {1011: {"oneway": "-1"}})
    edges = network.edges.to_pandas()
    assert edges[["edge_id", "source", "target"]].to_numpy().tolist() == [
        ["w1011_0r", "12", "10"],
        ["w1011_1r", "13", "12"],
        ["w1222_0f", "12", "22"],
        ["w1222_0r", "22", "12"],
    ]
    assert edges.length_m[0] == pytest.approx(222.6, abs=0.1)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, (True, True)),
        ({"oneway": "yes"}, (True, False)),
        ({"junction": "roundabout"}, (True, False)),
        ({"highway": "motorway"}, (True, False)),
        ({"highway": "motorway", "oneway": "no"}, (True, True)),
        ({"oneway": "reversible"}, (True, True)),
        ({"oneway": "yes", "oneway:motor_vehicle": "no"}, (True, True)),
    ],
)
def test_directions(tags, expected):
    assert osm_rules.directions({"highway": "primary"} | tags) == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"highway": "footway"}, False),
        ({"highway": "track"}, False),
        ({"highway": "track", "motorcar": "yes"}, True),
        ({"access": "private"}, False),
        ({"access": "destination"}, True),
        ({"access": "no", "motorcar": "yes"}, True),
        ({"motor_vehicle": "agricultural;forestry"}, False),
        ({"area": "yes"}, False),
    ],
)
def test_access(tags, expected):
    assert osm_rules.is_road({"highway": "service"} | tags) == expected


def test_speeds_and_expressways(load):
    tags = {
        1011: {"maxspeed": "30 mph", "maxspeed:backward": "36", "toll": "yes"},
        1112: {"highway": "motorway", "maxspeed": "none"},
        1213: {"oneway": "yes"},
    }
    network = load(LADDER[:3], tags)
    assert network.edges["speed_mps"].to_numpy() == pytest.approx([13.41, 10, 30.56, 8.33], 1e-3)
    assert network.expressway.tolist() == [True, True, True, False]


def test_a_bollard_stops_cars(load):
    assert drive(load(), (10, 11), (13, 23)) == [11, 12, 13, 23]
    network = load(node_tags={12: {"barrier": "bollard"}})
    assert drive(network, (10, 11), (23, 13)) == [11, 21, 22, 23, 13]
    assert drive(network, (10, 11), (13, 23))[:4] == [11, 21, 22, 23]


@pytest.mark.parametrize(
    ("restriction", "obeyed"),
    [
        (({"restriction": "no_left_turn"}, 1011, 11, 1121), True),
        (({"restriction": "only_straight_on"}, 1011, 11, 1112), True),
        (({"restriction:motorcar": "no_left_turn"}, 1011, 11, 1121), True),
        (({"restriction:hgv": "no_left_turn"}, 1011, 11, 1121), False),
        (({"restriction": "no_left_turn", "except": "bus;motorcar"}, 1011, 11, 1121), False),
        (({"restriction": "no_left_turn"}, 7777, 11, 1121), False),
    ],
)
def test_turn_restrictions(load, restriction, obeyed):
    network = load(restriction=restriction)
    assert drive(network, (10, 11), (21, 31)) == ([11, 12, 11, 21, 31] if obeyed else [11, 21, 31])


def test_a_restriction_across_a_way_binds_only_those_who_came_by_its_first(load):
    network = load(restriction=({"restriction": "no_u_turn"}, 1011, 1121, 2021))
    assert drive(network, (10, 11), (21, 20)) != [11, 21, 20]
    assert drive(network, (10, 11), (21, 20))[-1] == 20
    assert drive(network, (10, 11), (21, 31)) == [11, 21, 31]
    assert drive(network, (10, 11), (11, 21)) == [11, 21]
    assert drive(network, (12, 11), (21, 20)) == [11, 21, 20]


@pytest.mark.parametrize("city", ["baltimore", "harrisburg"])
def test_real_extracts_are_routable(shared, city):
    network = load_network(shared / f"data/osm/{city}.osm.pbf")
    a, b = np.random.default_rng(0).integers(len(network.edges), size=(2, 200))
    assert np.isfinite(shortest_routes(network, a, 0, b, 0).length_m).mean() > 0.9
    assert 200 < network.expressway.sum() < len(network.edges) / 10
