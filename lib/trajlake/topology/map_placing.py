"""Choose each node's place on the roads by where its traffic comes from and goes to.

Distance cannot tell two carriageways apart when they lie metres apart, or on one line. Traffic
can: only on the right one do the node's links have short routes, and no other link drives past it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trajlake.roads.network import Network
from trajlake.topology.map_routes import driven_past, every_route, legs_of, off_the_expressway

_BUSIEST_PAIRS = 4  # of a node's pairs in each direction, heard beside its likely links
_ROUNDS = 5
_SAME_PLACE_M = 300
_ACROSS_THE_ROAD_M = 100

# In likely links:
_WORTH_OF_QUIET_PAIRS = 0.3
_COST_OF_PASSING = 0.5
_STILL_POSSIBLE = 0.5  # how far an option may trail its node's best


class _Trials(NamedTuple):
    """A route between every two options of a pair's nodes, and the legs of the likely links'."""

    routes: pd.DataFrame  # pair, option_a, option_b, a, b, trust, share_a, share_b, fit
    legs: pd.DataFrame


def place_nodes(
    network: Network, weight: np.ndarray, options: pd.DataFrame, pairs: pd.DataFrame
) -> pd.DataFrame:
    """Return the positions of each node's best option. A node that no option suits has none."""
    trials = _try_options(network, weight, options, _telling(pairs))
    listed = options.groupby("option").agg(node=("node", "first"), cost=("cost", "max"))
    ranked = _ranked(listed, trials.routes, listed.index, pairs)
    chosen = _one_each(ranked, options, pairs)
    for number in range(_ROUNDS):
        best = ranked.groupby("node").merit.transform("max")
        possible = ranked.index[ranked.merit >= best - _STILL_POSSIBLE]
        routes, in_the_way = _clashes(trials, options, chosen)
        ranked = _ranked(listed, routes, possible, pairs, in_the_way)
        # Two nodes in each other's way would swap for ever if both moved at once.
        stays = ranked.index.isin(chosen.option) & (ranked.node % 2 == number % 2)
        held = ranked.assign(stays=stays).sort_values("stays", ascending=False, kind="stable")
        chosen = _one_each(held, options, pairs)
    return chosen


def _telling(pairs: pd.DataFrame) -> pd.DataFrame:
    ranks = (pairs.groupby(end).steps.rank("first", ascending=False) for end in "ab")
    busy = (pairs.trust > 0) | (np.minimum(*ranks) <= _BUSIEST_PAIRS)
    return pairs[busy & (pairs.straight_m > _ACROSS_THE_ROAD_M)]


def _try_options(
    network: Network, weight: np.ndarray, options: pd.DataFrame, pairs: pd.DataFrame
) -> _Trials:
    routes = every_route(network, weight, pairs, options)
    routes = routes.drop_duplicates(["pair", "option_a", "option_b"])
    routes = routes.join(pairs[["trust", "share_a", "share_b"]], on="pair")
    legs = legs_of(routes[routes.trust > 0], network)
    leaves = routes.index.isin(off_the_expressway(legs, network))
    fit = _directness(routes) * (1 - _COST_OF_PASSING * leaves)
    return _Trials(routes.drop(columns="edges").assign(fit=fit), legs)


def _directness(routes: pd.DataFrame) -> pd.Series:
    """From 0 to 1. Sliding a node along its road adds a little to a route; turning it, a lot."""
    shortest_m = routes.groupby("pair").route_m.transform("min")
    extra_m = (routes.route_m - shortest_m - _SAME_PLACE_M).clip(0)
    return np.exp(-2 * extra_m / (shortest_m + _SAME_PLACE_M)) * np.where(extra_m > 0, 0.8, 1)


def _clashes(
    trials: _Trials, options: pd.DataFrame, chosen: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series]:
    """Discount the routes that pass a chosen place, and count the links that pass each option."""
    routes, legs = trials

    def meetings(legs: pd.DataFrame, positions: pd.DataFrame) -> pd.DataFrame:
        met = driven_past(legs, positions, ["edge"]).join(routes[["a", "b", "trust"]], on="route")
        return met[(met.node != met.a) & (met.node != met.b)].drop_duplicates(["route", "option"])

    blocked = routes.index.isin(meetings(legs, chosen).route)
    driven = routes.index[routes.option_a.isin(chosen.option) & routes.option_b.isin(chosen.option)]
    in_the_way = meetings(legs[legs.route.isin(driven)], options).groupby("option").trust.sum()
    return routes.assign(fit=routes.fit * (1 - _COST_OF_PASSING * blocked)), in_the_way


def _ranked(
    options: pd.DataFrame,
    routes: pd.DataFrame,
    possible: pd.Index,
    pairs: pd.DataFrame,
    in_the_way: pd.Series | None = None,
) -> pd.DataFrame:
    """Return the options that traffic supports, best first, each with its `merit`."""
    ends = [_support(routes[routes[f"option_{b}"].isin(possible)], a) for a, b in ("ab", "ba")]
    support = options.join(pd.concat(ends).groupby("option").sum(), how="inner")
    # Reads from across the road also make pairs with good routes. They must not place a node
    # whose own carriageway is missing from the map.
    likely = pairs[(pairs.trust > 0) & pairs.a.isin(options.node) & pairs.b.isin(options.node)]
    has_links = support.node.isin(likely.a) | support.node.isin(likely.b)
    support = support[support.links.where(has_links, support.quiet) > 0.1]
    merit = support.links + _WORTH_OF_QUIET_PAIRS * np.tanh(support.quiet) - support.cost
    if in_the_way is not None:
        merit -= _COST_OF_PASSING * in_the_way.reindex(merit.index, fill_value=0)
    return support.assign(merit=merit).sort_values("merit", ascending=False, kind="stable")


def _support(routes: pd.DataFrame, end: str) -> pd.DataFrame:
    """Return what each pair adds to each option of its node at one end."""
    best = routes.groupby([f"option_{end}", "pair"])[["fit", "trust", f"share_{end}"]].max()
    worth = {"links": best.fit * best.trust, "quiet": best.fit * np.sqrt(best[f"share_{end}"])}
    return pd.DataFrame(worth).droplevel("pair").rename_axis("option")


def _one_each(ranked: pd.DataFrame, options: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Give each node its first option that no better-supported gantry has taken."""
    while True:
        chosen = options.join(ranked.drop_duplicates("node").merit, on="option", how="inner")
        crowded = _crowded(chosen, pairs)
        if not len(crowded):
            return chosen.reset_index(drop=True)
        ranked = ranked.drop(crowded)


def _crowded(chosen: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Return the weaker of two gantries in one place, unless one leads to the other."""
    gantries = chosen[~chosen.booth & ~chosen.both_ways].sort_values("merit", kind="stable")
    gantries = gantries.assign(rank=pd.factorize(gantries.option)[0])
    two = gantries.merge(gantries, on="edge", suffixes=("", "_other"))
    two["gap_m"] = (two.offset_m - two.offset_m_other).abs()
    two = two[(two.gap_m < _SAME_PLACE_M) & (two["rank"] < two.rank_other)]
    likely = pairs[pairs.trust > 0]
    linked = {*zip(likely.a, likely.b, strict=True), *zip(likely.b, likely.a, strict=True)}
    in_a_row = np.array(
        [pair in linked for pair in zip(two.node, two.node_other, strict=True)], bool
    )
    return two.option[~in_a_row | (two.gap_m < 1)].unique()
