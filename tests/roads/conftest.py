import numpy as np
import pandas as pd
import pytest
import shapely


@pytest.fixture(scope="session")
def town():
    """An irregular 9 x 9 grid with bent roads, some of them one-way and some missing."""
    rng = np.random.default_rng(5)
    grid = np.stack(np.meshgrid(np.arange(9), np.arange(9)), axis=-1).reshape(-1, 2)
    places = (grid + rng.uniform(-0.2, 0.2, grid.shape)) * (0.003, 0.0015) + (18.0, 59.3)
    pairs = [(n, n + 1) for n in range(81) if n % 9 < 8] + [(n, n + 9) for n in range(72)]
    rows = []
    for a, b in pairs:
        shape = [places[a], (places[a] + places[b]) / 2 + rng.normal(0, 2e-4, 2), places[b]]
        for source, target, points in ((a, b, shape), (b, a, shape[::-1])):
            if rng.random() < 0.8:
                rows.append((f"{len(rows):03}", source, target, shapely.LineString(points).wkt))
    return pd.DataFrame(rows, columns=["edge_id", "source", "target", "geometry"])
