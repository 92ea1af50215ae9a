"""A toll network on real roads: booths on the ramps, and gantries between the interchanges."""

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from trajlake.core.errors import InputError
from trajlake.roads.network import Network
from trajlake.simulation.tolls.network import TollNetwork, links_on_roads

_SHORTEST_SECTION_M = 150
# A section this long gets a gantry even inside an interchange.
_LONG_SECTION_M = 1000
_SUFFIXES = {"entry": "EN", "exit": "EX"}


def network_on_roads(roads: Network, seed: int = 0) -> TollNetwork:
    """Toll the expressways of `roads`. Those that run off the map get border gantries."""
    rng = np.random.default_rng([seed, 5])
    edges = roads.edges.to_pandas()
    numbers = pd.factorize(pd.concat([edges.source, edges.target]))[0].reshape(2, -1)
    numbered = edges.assign(source=numbers[0], target=numbers[1])
    tolled, local = numbered[edges.expressway], numbered[~edges.expressway]
    nodes = _nodes(_sections(tolled, np.union1d(local.source, local.target)))
    nodes["offset_m"] = rng.uniform(0.2, 0.8, len(nodes)) * roads.length_m[nodes.edge]
    links = links_on_roads(tolled, nodes) if len(nodes) else pd.DataFrame()
    if links.empty:
        raise InputError(
            "these roads have no expressway with ways on and off it, so there is nothing to toll; "
            "give a larger extract, or mark edges in the column `expressway`"
        )
    linked = np.union1d(links.a, links.b)
    links = links.assign(a=np.searchsorted(linked, links.a), b=np.searchsorted(linked, links.b))
    table = edges.drop(columns="length_m").assign(geometry=shapely.to_wkt(roads.geometry(), 7))
    return TollNetwork(_described(nodes.iloc[linked], roads, rng), links, table)


def _sections(edges: pd.DataFrame, streets: np.ndarray) -> pd.DataFrame:
    """Join edges into runs that no other road meets. Say what lies at each run's two ends."""
    size = max(edges[["source", "target"]].to_numpy().max(initial=0), streets.max(initial=0)) + 1
    arriving, leaving = (np.bincount(edges[end], minlength=size) for end in ("target", "source"))
    on_street = np.isin(np.arange(size), streets)
    plain = (arriving == 1) & (leaving == 1) & ~on_street
    follower = np.zeros(size, int)
    follower[edges.source] = np.arange(len(edges))
    rows = np.flatnonzero(plain[edges.target])
    joined = csr_array((rows + 1, (rows, follower[edges.target.iloc[rows]])), (len(edges),) * 2)
    runs = edges.assign(
        from_street=on_street[edges.source],
        to_street=on_street[edges.target],
        from_border=arriving[edges.source] == 0,
        to_border=leaving[edges.target] == 0,
        from_merge=arriving[edges.source] > 1,
        to_fork=leaving[edges.target] > 1,
    ).groupby(connected_components(joined, directed=False)[1])
    ends = runs[["from_street", "to_street", "from_border", "to_border", "from_merge", "to_fork"]]
    return ends.any().assign(length_m=runs.length_m.sum(), edge=runs.length_m.idxmax())


def _nodes(sections: pd.DataFrame) -> pd.DataFrame:
    """Put at most one node on each section, on its longest edge."""
    s = sections
    between_interchanges = s.from_merge & s.to_fork & (s.length_m > _SHORTEST_SECTION_M)
    types = {
        "entry": s.from_street,
        "exit": s.to_street,
        "border_entry": s.from_border,
        "border_exit": s.to_border,
        "gantry": between_interchanges | (s.length_m > _LONG_SECTION_M),
    }
    nodes = s[["edge"]].assign(node_type=np.select(list(types.values()), list(types), ""))
    apart = (s.from_street | s.from_border) & (s.to_street | s.to_border)
    return nodes[(nodes.node_type != "") & ~apart].reset_index(drop=True)


def _described(nodes: pd.DataFrame, roads: Network, rng: np.random.Generator) -> pd.DataFrame:
    places = roads.locate(nodes.edge, nodes.offset_m)
    codes = [str(1000 + number) for number in rng.permutation(len(nodes))]
    types = nodes.node_type.to_numpy()
    ids = [
        code + _SUFFIXES[kind] if kind in _SUFFIXES else f"G{code}"
        for code, kind in zip(codes, types, strict=True)
    ]
    lon, lat = np.round(places[:2], 6)
    return pd.DataFrame(
        {"node_id": ids, "name": ids, "node_type": types, "lon": lon, "lat": lat, "road": -1}
    )
