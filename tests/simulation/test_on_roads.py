import pandas as pd
import pytest

from trajlake.core.errors import InputError
from trajlake.pipelines.simulate_tolls import toll_traffic
from trajlake.roads.loading import load_network
from trajlake.simulation.tolls.on_roads import network_on_roads
from trajlake.simulation.tolls.settings import TollSimulation

# A motorway a to e, with a ramp on at b, and one off at d, from and to a street.
PLACES = {name: f"{10 + n / 50} 50" for n, name in enumerate("abcde")} | {
    "s": "10.02 49.99",
    "t": "10.06 49.99",
}


def roads(expressways):
    edges = ["ab", "bc", "cd", "de", "sb", "dt", "ts"]
    rows = [
        (e, *e, f"LINESTRING ({PLACES[e[0]]}, {PLACES[e[1]]})", e in expressways) for e in edges
    ]
    return load_network(
        pd.DataFrame(rows, columns=["edge_id", "source", "target", "geometry", "expressway"])
    )


def test_ramps_get_booths_and_the_section_between_them_one_gantry():
    network = network_on_roads(roads("ab bc cd de sb dt"))
    types = network.nodes.node_type.to_numpy()
    assert sorted(zip(types[network.links.a], types[network.links.b], strict=True)) == [
        ("border_entry", "gantry"),
        ("entry", "gantry"),
        ("gantry", "border_exit"),
        ("gantry", "exit"),
    ]


def test_roads_with_no_expressway_are_refused():
    with pytest.raises(InputError, match="nothing to toll"):
        network_on_roads(roads(""))


def test_traffic_drives_real_motorways(shared):
    real = load_network(shared / "data/osm/harrisburg.osm.pbf")
    network = network_on_roads(real)
    near = real.nearby(network.nodes.lon, network.nodes.lat, 1)
    assert len(set(near.point[real.expressway[near.edge]])) == len(network.nodes) > 50
    assert (toll_traffic(TollSimulation(records=50_000), network).truth.trips > 0).mean() > 0.9
