"""Choose each node's place on the roads by where its traffic comes from and goes to.

Distance cannot tell two carriageways apart when they lie metres apart, or on one line. Traffic
can: only on the right one do the node's links have routes that fit their travel times.
"""

import numpy as np
import pandas as pd

from trajlake.roads.network import Network
from trajlake.roads.routing import shortest_routes

_BUSIEST_PAIRS = 4  # of a node's pairs in each direction, heard beside its likely links
_REQUESTS_AT_ONCE = 250_000
_WORTH_OF_QUIET_PAIRS = 0.3
_STILL_POSSIBLE = 0.5  # how far an option may trail its node's best, in likely links
_ROUNDS = 3
_SAME_PLACE_M = 300


def place_nodes(
    network: Network, weight: np.ndarray, options: pd.DataFrame, pairs: pd.DataFrame
) -> pd.DataFrame:
    """Return the positions of each node's best option. A node that no option suits has none."""
    fits = _fits(network, weight, options, _telling(pairs))
    open_options = options.groupby("option").agg(node=("node", "first"), cost=("cost", "max"))
    for _ in range(_ROUNDS):
        ranked = _ranked(open_options, fits, pairs)
        best = ranked.groupby("node").merit.transform("max")
        possible = ranked.index[ranked.merit >= best - _STILL_POSSIBLE]
        fits = fits.assign(
            a_possible=fits.option_a.isin(possible), b_possible=fits.option_b.isin(possible)
        )
    return _one_each(ranked, options, pairs)


def _telling(pairs: pd.DataFrame) -> pd.DataFrame:
    ranks = (pairs.groupby(end).steps.rank("first", ascending=False) for end in "ab")
    return pairs[(pairs.trust > 0) | (np.minimum(*ranks) <= _BUSIEST_PAIRS)]


def requests_between(pairs: pd.DataFrame, positions: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each `pair` and each of its two nodes' positions."""
    columns = positions[["node", "option", "edge", "offset_m"]].set_index("node")
    requests = pairs[["a", "b", "limit_m"]].rename_axis("pair").reset_index()
    for end in "ab":
        requests = requests.join(columns.add_suffix(f"_{end}"), on=end, how="inner")
    return requests.reset_index(drop=True)


def _fits(
    network: Network, weight: np.ndarray, options: pd.DataFrame, pairs: pd.DataFrame
) -> pd.DataFrame:
    """Return `pair, option_a, option_b, fit` wherever a route joins two options."""
    sizes = options.groupby("node").size()
    count = (pairs.a.map(sizes) * pairs.b.map(sizes)).fillna(0).sum()
    found = []
    for batch in np.array_split(pairs.sort_values("a").index, 1 + count // _REQUESTS_AT_ONCE):
        r = requests_between(pairs.loc[batch], options)
        ends = r.edge_a, r.offset_m_a, r.edge_b, r.offset_m_b
        r["route_m"] = shortest_routes(network, *ends, r.limit_m, weight).length_m
        found.append(r.loc[r.route_m < np.inf, ["pair", "option_a", "option_b", "route_m"]])
    routes = pd.concat(found).groupby(["pair", "option_a", "option_b"], as_index=False).min()
    fit = _fit(routes.route_m.to_numpy(), pairs.loc[routes.pair])
    return routes.assign(fit=fit, a_possible=True, b_possible=True)


def _fit(route_m: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """From 0 to 1: half for taking the time that traffic takes, half for being direct.

    Either alone would do, but clocks are sometimes wrong and roads sometimes wind.
    """

    def likeness(metres: pd.Series) -> np.ndarray:
        ratio = (route_m + 500) / (metres.to_numpy() + 500)
        return np.nan_to_num(np.exp(-2 * np.log(ratio) ** 2))

    timed, direct = likeness(pairs.timed_m), likeness(pairs.straight_m)
    direct *= pairs.straight_m.to_numpy() > _SAME_PLACE_M
    return 0.7 * np.maximum(timed, 0.8 * direct) + 0.3 * timed * direct


def _ranked(options: pd.DataFrame, fits: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the options that traffic supports, best first, each with its `merit`."""
    ends = []
    for end, other in ("ab", "ba"):
        heard = fits[fits[f"{other}_possible"]].rename(columns={f"option_{end}": "option"})
        best = heard.groupby(["option", "pair"], as_index=False).fit.max().join(pairs, on="pair")
        ends.append(
            best[["option"]].assign(
                links=best.fit * best.trust, quiet=best.fit * np.sqrt(best[f"share_{end}"])
            )
        )
    support = options.join(pd.concat(ends).groupby("option").sum(), how="inner")
    # Reads from across the road also make pairs with good routes. They must not place a node
    # whose own carriageway is missing from the map.
    likely = pairs[pairs.trust > 0]
    has_links = support.node.isin(likely.a) | support.node.isin(likely.b)
    support = support[support.links.where(has_links, support.quiet) > 0.1]
    merit = support.links + _WORTH_OF_QUIET_PAIRS * np.tanh(support.quiet) - support.cost
    return support.assign(merit=merit).sort_values("merit", ascending=False, kind="stable")


def _one_each(ranked: pd.DataFrame, options: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Give each node its best option that no better-supported gantry has taken."""
    while True:
        best = ranked.drop_duplicates("node")
        chosen = options.join(best.merit, on="option", how="inner")
        crowded = _crowded(chosen, pairs)
        if not len(crowded):
            return chosen.reset_index(drop=True)
        ranked = ranked.drop(crowded)


def _crowded(chosen: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Return the weaker of two gantries in one place, unless vehicles drive from one to the other."""
    gantries = chosen[~chosen.booth & ~chosen.both_ways]
    two = gantries.merge(gantries, on="edge", suffixes=("", "_other"))
    weaker = (two.merit < two.merit_other) | (
        (two.merit == two.merit_other) & (two.node > two.node_other)
    )
    two = two[weaker & ((two.offset_m - two.offset_m_other).abs() < _SAME_PLACE_M)]
    likely = pairs[pairs.trust > 0]
    linked = {*zip(likely.a, likely.b, strict=True), *zip(likely.b, likely.a, strict=True)}
    apart = [pair not in linked for pair in zip(two.node, two.node_other, strict=True)]
    return two.option[np.array(apart, bool)].unique()
