"""Smooth positions along a route with a constant-speed Kalman filter, run forwards and back.

Near a junction a fix alone cannot say which edge it is on. Its neighbours in time can.
"""

import numpy as np

from trajlake.matching.model import DENSE_S
from trajlake.roads.jit import inner

_USUAL_AGILITY = 2.0  # in (m/s) squared a second
_SPEED_VARIANCE = 1.0  # of a reported speed, in (m/s) squared


@inner
def smooth(track: np.ndarray, speed_mps: np.ndarray, noise_m: float) -> None:
    """Set `at_m` and its variance `pp` from `seen_m` (NaN where there is none) and `dt`."""
    agility = _agility(track, noise_m)
    _filter(track, speed_mps, noise_m * noise_m, agility)
    for at in range(len(track) - 2, -1, -1):
        _look_back(track[at], track[at + 1], agility)


@inner
def _agility(track: np.ndarray, noise_m: float) -> float:
    """Estimate how fast the variance of the speed grows, from its changes beyond the noise's.

    Fixes so close in time that noise swamps the change count for little against the usual figure.
    """
    total, weights = 3 * _USUAL_AGILITY, 3.0
    for at in range(2, len(track)):
        one, two = track[at - 1]["dt"], track[at]["dt"]
        before = (track[at - 1]["seen_m"] - track[at - 2]["seen_m"]) / one
        change = (track[at]["seen_m"] - track[at - 1]["seen_m"]) / two - before
        if min(one, two) >= DENSE_S and not np.isnan(change):
            by_noise, seconds = 6 * noise_m * noise_m / (one * two), (one + two) / 3
            weight = 1 / (1 + by_noise / (seconds * _USUAL_AGILITY)) ** 2
            total, weights = (
                total + weight * (change * change - by_noise) / seconds,
                weights + weight,
            )
    return max(total / weights, _USUAL_AGILITY / 10)


@inner
def _predict(point: np.void, dt: float, agility: float) -> tuple[float, float, float]:
    pv = point["pv"] + dt * point["vv"]
    pp = point["pp"] + dt * (point["pv"] + pv) + agility * dt * dt * dt / 3
    return pp, pv + agility * dt * dt / 2, point["vv"] + agility * dt


@inner
def _filter(track: np.ndarray, speed_mps: np.ndarray, variance: float, agility: float) -> None:
    for at in range(len(track)):
        point = track[at]
        if at:
            before = track[at - 1]
            pp, pv, vv = _predict(before, point["dt"], agility)
            at_m, speed = before["at_m"] + point["dt"] * before["speed"], before["speed"]
        else:
            pp, pv, vv, at_m, speed = 1e8, 0.0, 200.0, 0.0, 10.0
        if not np.isnan(point["seen_m"]):
            gain, miss = 1 / (pp + variance), point["seen_m"] - at_m
            at_m, speed = at_m + pp * gain * miss, speed + pv * gain * miss
            pp, pv, vv = pp * variance * gain, pv * variance * gain, vv - pv * pv * gain
        if not np.isnan(speed_mps[at]):
            gain, miss = 1 / (vv + _SPEED_VARIANCE), speed_mps[at] - speed
            at_m, speed = at_m + pv * gain * miss, speed + vv * gain * miss
            pp, pv, vv = (
                pp - pv * pv * gain,
                pv * _SPEED_VARIANCE * gain,
                vv * _SPEED_VARIANCE * gain,
            )
        point["at_m"], point["speed"] = at_m, speed
        point["pp"], point["pv"], point["vv"] = pp, pv, vv


@inner
def _look_back(point: np.void, after: np.void, agility: float) -> None:
    """One step of Rauch, Tung and Striebel's smoother."""
    dt = after["dt"]
    pp, pv, vv = _predict(point, dt, agility)
    scale = 1 / (pp * vv - pv * pv)
    p0, p1 = point["pp"] + dt * point["pv"], point["pv"]
    v0, v1 = point["pv"] + dt * point["vv"], point["vv"]
    a, b = (p0 * vv - p1 * pv) * scale, (p1 * pp - p0 * pv) * scale
    c, d = (v0 * vv - v1 * pv) * scale, (v1 * pp - v0 * pv) * scale
    miss_m = after["at_m"] - point["at_m"] - dt * point["speed"]
    miss_speed = after["speed"] - point["speed"]
    point["at_m"] += a * miss_m + b * miss_speed
    point["speed"] += c * miss_m + d * miss_speed
    pp, pv, vv = after["pp"] - pp, after["pv"] - pv, after["vv"] - vv
    point["pp"] += a * a * pp + 2 * a * b * pv + b * b * vv
    point["pv"] += a * c * pp + (a * d + b * c) * pv + b * d * vv
    point["vv"] += c * c * pp + 2 * c * d * pv + d * d * vv


@inner
def never_backwards(track: np.ndarray) -> None:
    """Replace each position by the middle of the highest before it and the lowest after it.

    A fix with no reading stays between its neighbours that have one.
    """
    lowest_m, highest_m = np.inf, -np.inf
    for point in track[::-1]:
        if not np.isnan(point["seen_m"]):
            lowest_m = min(lowest_m, point["at_m"])
        point["ceiling_m"] = lowest_m
    for point in track:
        if not np.isnan(point["seen_m"]):
            highest_m = max(highest_m, point["at_m"])
            point["at_m"] = (highest_m + point["ceiling_m"]) / 2
        elif np.isinf(highest_m) or np.isinf(point["ceiling_m"]):
            point["at_m"] = point["ceiling_m"] if np.isinf(highest_m) else highest_m
        else:
            point["at_m"] = min(max(point["at_m"], highest_m), point["ceiling_m"])
