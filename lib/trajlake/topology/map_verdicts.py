"""Section 3.6: a pair is a link if its route passes no other node and keeps to the expressway."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array

# How each `road_reason` begins.
DIRECT = "the route passes no other node"
PASSES = "the route passes node"
PASSES_UNSEEN = "the route takes a way that traffic does not, by node"
LEAVES = "the route leaves the expressway"
WRONG_WAY = "the road runs the other way"
NO_ROUTE = "no route is short enough for the travel time"
U_TURN = "the route needs a U-turn that the map may not rule out"
MAY_PASS = "the route may pass a node whose place is unsure"
OFF_MAP = "a node is not on the map"
NOT_ASKED = "the map was not asked"

# The refusals that a gap in the map would not bring about.
FIRM = (PASSES, WRONG_WAY)

_LABELS = {DIRECT: 1} | dict.fromkeys((*FIRM, PASSES_UNSEEN, LEAVES, NO_ROUTE), 0)
_TWINS_M = 400
_LEAST_READ_SHARE = 0.01
_MAIN_SHARE = 0.2  # of a node's steps
_MOST_UNPLACED_IN_A_ROW = 8


class Survey(NamedTuple):
    """What a route source found. Nodes and pairs go by their positions in their tables."""

    placed: np.ndarray  # the nodes whose carriageway is known
    asked: pd.Index  # the pairs for which a route was sought
    routes: pd.DataFrame  # by pair: route_m, line, u_turn, leaves
    skirted: pd.DataFrame  # pair, node: the nodes that may stand on each route
    passed: pd.DataFrame  # pair, node, along_m: those that do

    @classmethod
    def empty(cls) -> Self:
        none = np.zeros(0, int)
        routes = pd.DataFrame(dict.fromkeys(["route_m", "line", "u_turn", "leaves"], none))
        passed = pd.DataFrame(dict.fromkeys(["pair", "node", "along_m"], none))
        return cls(none, pd.Index(none), routes, passed, passed)


def judge(survey: Survey, nodes: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return `route_m, road_label, road_reason, route` for each pair."""
    routes = survey.routes.reindex(pairs.index)
    passed = _other_nodes(survey.passed, pairs)
    passes, leaves = pairs.index.isin(passed.pair), routes.leaves.eq(True)
    clear = routes.route_m.notna() & ~passes & ~leaves
    cases = {
        OFF_MAP: ~(pairs.a.isin(survey.placed) & pairs.b.isin(survey.placed)),
        NOT_ASKED: ~pairs.index.isin(survey.asked),
        WRONG_WAY: routes.route_m.isna() & _reversed(pairs, clear & ~routes.u_turn.eq(True)),
        NO_ROUTE: routes.route_m.isna(),
        LEAVES: leaves,
        PASSES_UNSEEN: pairs.index.isin(_unseen(passed, pairs)),
        PASSES: passes,
        U_TURN: routes.u_turn.eq(True) | _turns_anywhere(pairs, routes, clear),
        MAY_PASS: _over_unplaced(pairs, survey.placed, len(nodes)) | _skirts(pairs, survey.skirted),
    }
    kind = pd.Series(np.select(list(cases.values()), list(cases), DIRECT), pairs.index, object)
    first = passed.drop_duplicates("pair").set_index("pair").node.map(nodes.node_id)
    named = kind.isin([PASSES, PASSES_UNSEEN])
    lines = routes.line.astype(object).where(routes.line.notna(), None).to_numpy()
    return pd.DataFrame(
        {
            "route_m": routes.route_m.where((routes.route_m <= pairs.limit_m) | (kind == DIRECT)),
            "road_label": kind.map(_LABELS).astype(float),
            "road_reason": kind.mask(named, kind[named] + " " + first[kind.index[named]]),
            "route": shapely.to_wkb(lines),
        }
    )


def unsettled(verdicts: pd.DataFrame) -> pd.Series:
    """Mark the verdicts that a fuller map might change."""
    return ~verdicts.road_reason.str.startswith((DIRECT, *FIRM)).astype(bool)


def second_opinion(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Take the second source's verdict where it has one and the first's is unsettled."""
    better = unsettled(first) & (second.road_label.notna() | (first.road_reason == OFF_MAP))
    return pd.concat([first[~better], second[better]]).sort_index()


def _other_nodes(passed: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the nodes that each route passes, in order, less its own two."""
    passed = passed[["pair", "node", "along_m"]]
    passed = passed.join(pairs[["a", "b", "steps"]], on="pair").query("node != a and node != b")
    return passed.sort_values(["pair", "along_m", "node"]).drop_duplicates(["pair", "node"])


def _unseen(passed: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Return the pairs whose vehicles cannot have driven the route, or its nodes would read some.

    Their road is missing from the map, or a node stands on the wrong one.
    """
    before = passed.groupby("pair").node.shift().fillna(passed.a).astype(int)
    last = passed.drop_duplicates("pair", keep="last")
    hops = pd.concat([passed.assign(a=before, b=passed.node), last.assign(a=last.node)])
    # A wrong clock can put two reads in the wrong order, so either order counts.
    steps = pairs.set_index(["a", "b"]).steps.rename("read")
    ahead, back = (hops.join(steps, on=ends).read.fillna(0) for ends in (["a", "b"], ["b", "a"]))
    return hops.pair[ahead + back < np.maximum(_LEAST_READ_SHARE * hops.steps, 1)].unique()


def _reversed(pairs: pd.DataFrame, links: pd.Series) -> np.ndarray:
    """Mark the pairs that are `links` backwards, other than those across the road."""
    along = pairs[links & (pairs.straight_m > _TWINS_M)]
    return pairs.set_index(["a", "b"]).index.isin(along.set_index(["b", "a"]).index)


def _turns_anywhere(pairs: pd.DataFrame, routes: pd.DataFrame, clear: pd.Series) -> pd.Series:
    """Mark turnarounds on a map that offers them between most gantries that face each other.

    Such a map joins its carriageways at every junction, whether or not vehicles can turn there.
    """
    across = (pairs.straight_m < _TWINS_M) & (pairs.trust == 0)
    doubted = clear & across
    return doubted & (doubted.sum() > 0.5 * across.sum())


def _is_main(pairs: pd.DataFrame) -> pd.Series:
    return (pairs.trust > 0) | (np.maximum(pairs.share_a, pairs.share_b) > _MAIN_SHARE)


def _over_unplaced(pairs: pd.DataFrame, placed: np.ndarray, size: int) -> np.ndarray:
    """Mark the pairs that traffic also joins by way of nodes which the map cannot place."""
    off_a, off_b = ~pairs.a.isin(placed), ~pairs.b.isin(placed)
    main = _is_main(pairs)

    def joins(rows: pd.Series) -> csr_array:
        links = pairs[main & rows]
        return csr_array((np.ones(len(links), bool), (links.a, links.b)), (size, size))

    reached, onward = joins(off_b), joins(off_a & off_b)
    for _ in range(_MOST_UNPLACED_IN_A_ROW - 1):
        reached = reached + reached @ onward
    a, b = (reached @ joins(off_a)).nonzero()
    return np.isin(pairs.a * size + pairs.b, a.astype(np.int64) * size + b)


def _skirts(pairs: pd.DataFrame, skirted: pd.DataFrame) -> np.ndarray:
    """Mark the pairs that traffic takes for skips over a node that stands just off their route."""
    main = pairs.loc[_is_main(pairs), ["a", "b"]]
    doubted = skirted[["pair", "node"]].join(pairs[pairs.trust == 0], on="pair", how="inner")
    doubted = doubted.merge(main.rename(columns={"b": "node"}))
    return pairs.index.isin(doubted.merge(main.rename(columns={"a": "node"})).pair)
