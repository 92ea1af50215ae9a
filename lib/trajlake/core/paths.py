"""Trips as flat arrays, the form in which the toll kernels exchange them."""

from typing import NamedTuple

import numpy as np


class Paths(NamedTuple):
    """Trip `t` holds reads `offsets[t]` up to `offsets[t + 1]`."""

    offsets: np.ndarray
    nodes: np.ndarray
    ticks: np.ndarray  # microseconds since 1970
