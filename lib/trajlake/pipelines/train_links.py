"""The `train-links` job, which rebuilds the link model from simulated networks alone."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core.settings import ReadSettings
from trajlake.pipelines.simulate_tolls import TollTraffic, toll_traffic
from trajlake.pipelines.tolls_in_memory import fuse_in_memory
from trajlake.simulation.tolls.network import TollNetwork
from trajlake.simulation.tolls.variety import varied_simulation
from trajlake.simulation.tolls.world import build_world
from trajlake.tolls.nodeset import find_node_set
from trajlake.tolls.settings import IngestSettings
from trajlake.topology.candidates import find_candidates
from trajlake.topology.model import Example, LinkModel
from trajlake.topology.settings import TopologySettings
from trajlake.topology.window import Window

log = logging.getLogger(__name__)

# Far from the seeds that tests and benchmarks use, so that those networks are unseen.
FIRST_SEED = 1_000_000
_INPUTS = ("gantry", "entry", "exit")


def train_links(out: Path, networks: int) -> None:
    log.info("Simulating %d networks", networks, extra={"step": True})
    examples = [varied_example(FIRST_SEED + number) for number in range(networks)]
    log.info("Training", extra={"step": True})
    LinkModel.train(examples).save(out)


def varied_example(seed: int) -> Example:
    """Simulate a network. Some lack booths or coordinates, or are seen along one road only."""
    rng, settings = np.random.default_rng([seed, 4]), varied_simulation(seed)
    world = build_world(settings)
    if rng.random() < 0.2:
        world = build_world(settings, _without_booths(world.network))
    traffic = toll_traffic(settings, world.network)
    if rng.random() < 0.2:
        traffic = _along_one_road(traffic)
    if rng.random() < 0.3:
        tables = (table.drop_columns(table.column_names[3]) for table in traffic[:3])
        traffic = traffic._replace(**dict(zip(_INPUTS, tables, strict=True)))
    return as_example(traffic)


def as_example(traffic: TollTraffic) -> Example:
    inputs: dict[str, pa.Table] = {name: getattr(traffic, name) for name in _INPUTS}
    fused = fuse_in_memory(inputs, None, ReadSettings(), IngestSettings())
    window = Window.of(
        fused.summaries, *find_node_set(fused.sites, fused.summaries), traffic.nodes.node_id
    )
    candidates = find_candidates(window, TopologySettings().min_trips)
    return Example(window, candidates, window.keys_of(traffic.truth))


def _along_one_road(traffic: TollTraffic) -> TollTraffic:
    """Keep the longest trip's nodes and the booths beside them, as one concession would."""
    paths, truth = traffic.true_trips["node_ids"], traffic.truth
    road = paths[int(np.argmax(pc.list_value_length(paths)))].as_py()
    booths = traffic.nodes.node_id[traffic.nodes.node_type.isin(["entry", "exit"])]
    touching = truth[truth.from_node.isin(road) | truth.to_node.isin(road)]
    kept = {*road, *({*touching.from_node, *touching.to_node} & {*booths})}
    tables = {
        name: table.filter(
            pc.is_in(pc.binary_join_element_wise(table[0], suffix, ""), pa.array(kept))
        )
        for name, suffix, table in zip(_INPUTS, ("", "EN", "EX"), traffic, strict=False)
    }
    # A way that leaves this road and comes back is, for all that it can see, a link.
    passed = traffic.true_trips["node_ids"].to_pandas().explode()
    passed = passed[passed.isin(kept)]
    steps = pd.DataFrame({"from_node": passed, "to_node": passed.groupby(level=0).shift(-1)})
    return traffic._replace(**tables, truth=steps.dropna().drop_duplicates())


def _without_booths(network: TollNetwork) -> TollNetwork:
    stays = ~network.is_type("entry", "exit")
    number, links = np.cumsum(stays) - 1, network.links
    links = links[stays[links.a] & stays[links.b]]
    renumbered = pd.DataFrame(
        {"a": number[links.a], "b": number[links.b], "distance_m": links.distance_m.to_numpy()}
    )
    return TollNetwork(
        network.nodes[stays].reset_index(drop=True).assign(node_type="gantry"), renumbered
    )
