import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def check_ins():
    """Twelve people, each with five places of their own among thirty that all of them visit."""
    rng = np.random.default_rng(0)
    trip = np.repeat(np.arange(240), 10)
    user = trip % 12
    own = rng.random(len(trip)) < 0.6
    place = np.where(
        own, 100 + user * 5 + rng.integers(0, 5, len(trip)), rng.integers(0, 30, len(trip))
    )
    return pd.DataFrame(
        {
            "trip_id": [f"t{number:03}" for number in trip],
            "user": user,
            "poi": place,
            "poi_name": [f"Place {number}" for number in place],
            "kind": np.array(["food", "shop", "park", "work"])[place % 4],
            "day": rng.choice(["Monday", "Friday", "Sunday"], len(trip)),
            "rating": np.where(place % 3, place % 47 / 10, np.nan),
        }
    )


@pytest.fixture(scope="session")
def foursquare(shared):
    return shared / "data" / "foursquare_nyc"
