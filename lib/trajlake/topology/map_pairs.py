"""What traffic says of each candidate pair, in the terms that the map is asked in."""

import numpy as np
import pandas as pd

from trajlake.core.geodesy import distance_m

_USUAL_MPS = 25.0
_FASTEST = 1.5  # the median speed on one link, as a multiple of the network's
_SLACK_S = 20
_BENDIEST = 1.5
_SLACK_M = 500


def located_pairs(nodes: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs of two known nodes, indexed by their position in `candidates`.

    `a, b` are positions in `nodes`. `trust` is the score of a likely link, else 0. `limit_m` is
    the longest route that the travel time or the nodes' places allow. `share_a` is the pair's
    share of the steps from `a`, and `share_b` of those to `b`.
    """
    ids = pd.Index(nodes.node_id)
    pairs = pd.DataFrame(
        {
            "a": ids.get_indexer(candidates.from_node),
            "b": ids.get_indexer(candidates.to_node),
            "steps": np.nan_to_num(candidates.steps.to_numpy(float)),
            "travel_s": candidates.travel_s.to_numpy(float).clip(0),
            "trust": np.where(candidates.score >= 0.5, candidates.score, 0).astype(float),
        }
    ).query("a >= 0 and b >= 0 and a != b")
    lon, lat = nodes.lon.to_numpy(float), nodes.lat.to_numpy(float)
    straight_m = distance_m(lon[pairs.a], lat[pairs.a], lon[pairs.b], lat[pairs.b])
    speed = _usual_speed(pairs.assign(straight_m=straight_m))
    return pairs.assign(
        straight_m=straight_m,
        limit_m=np.fmax(
            _FASTEST * speed * (pairs.travel_s + _SLACK_S), _BENDIEST * straight_m + _SLACK_M
        ),
        share_a=_share(pairs, "a"),
        share_b=_share(pairs, "b"),
    )


def _usual_speed(pairs: pd.DataFrame) -> float:
    """Take it from the straighter likely links, whose roads are hardly longer than a line."""
    sound = pairs.query("trust > 0 and straight_m > 500 and travel_s > 10")
    return (sound.straight_m / sound.travel_s).quantile(0.7) if len(sound) >= 5 else _USUAL_MPS


def _share(pairs: pd.DataFrame, end: str) -> pd.Series:
    return pairs.steps / pairs.groupby(end).steps.transform("sum").clip(lower=1)
