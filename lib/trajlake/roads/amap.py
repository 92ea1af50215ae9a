"""Driving routes from Amap's web service, cached on disk and asked for at a bounded rate."""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import shapely

from trajlake.core.errors import InputError
from trajlake.roads import gcj02
from trajlake.roads.amap_settings import AmapSettings

log = logging.getLogger(__name__)

KEY_VARIABLE = "AMAP_KEY"

_OK = "10000"
_NO_ROUTE = ("20800", "20801", "20802", "20803")
_OUT_OF_QUOTA = ("10003", "10044")
_BAD_KEY = ("10001", "10002", "10005", "10006", "10007", "10008", "10009", "10012", "10013")
_ATTEMPTS = 4
_TIMEOUT_S = 15
_DAY_S = 86_400


class Drive(NamedTuple):
    """One answer. Where there is no route, `wkb` is None."""

    route_m: float | None
    wkb: bytes | None  # a line in WGS 84
    # The length of untolled road between the first tolled step and the last.
    untolled_m: float | None


class _Unavailable(Exception):
    """Amap will not answer for now. The message never holds a URL, since that holds the key."""


def require_key() -> str:
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        return key
    raise InputError(
        f"topology.map.amap.enabled is set, so put your Amap web service key in the environment "
        f"variable {KEY_VARIABLE}"
    )


def drives(ends: np.ndarray, settings: AmapSettings) -> list[Drive | None]:
    """Return a drive for each row of WGS 84 `lon, lat, lon, lat`, or None if it is not known.

    Rows that the cache lacks are asked for in order, until the run's or Amap's limit is reached.
    """
    queries = list(zip(_places(ends[:, :2]), _places(ends[:, 2:]), strict=True))
    with closing(_Cache(settings)) as cache:
        due = [query for query in dict.fromkeys(queries) if not cache.is_fresh(query)]
        try:
            _fetch(due[: settings.max_requests], cache, settings)
        except _Unavailable as cause:
            log.warning("Amap %s; going on with the routes in the cache", cause)
        if len(due) > settings.max_requests:
            log.warning("%d Amap routes are left for later runs", len(due) - settings.max_requests)
        return [cache.get(query) for query in queries]


def _places(points: np.ndarray) -> list[str]:
    return [f"{x:.6f},{y:.6f}" for x, y in zip(*gcj02.from_wgs84(*points.T), strict=True)]


class _Cache:
    """Answers by service, origin and destination. An old one is kept until it is replaced."""

    def __init__(self, settings: AmapSettings) -> None:
        self._url, self._oldest = settings.url, time.time() - settings.cache_days * _DAY_S
        folder = Path(settings.cache).expanduser()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(folder / "routes.sqlite", isolation_level=None)
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS drives (url, origin, destination, route_m, wkb, "
                "untolled_m, asked_at, PRIMARY KEY (url, origin, destination))"
            )
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"the Amap cache in {folder} cannot be used ({error}); "
                "set topology.map.amap.cache to a writable local folder"
            ) from None

    def _row(self, query: tuple[str, str]) -> tuple | None:
        return self._db.execute(
            "SELECT route_m, wkb, untolled_m, asked_at FROM drives "
            "WHERE url = ? AND origin = ? AND destination = ?",
            (self._url, *query),
        ).fetchone()

    def is_fresh(self, query: tuple[str, str]) -> bool:
        row = self._row(query)
        return row is not None and row[-1] > self._oldest

    def get(self, query: tuple[str, str]) -> Drive | None:
        row = self._row(query)
        return None if row is None else Drive(*row[:-1])

    def put(self, query: tuple[str, str], drive: Drive) -> None:
        row = (self._url, *query, *drive, time.time())
        self._db.execute("REPLACE INTO drives VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def close(self) -> None:
        self._db.close()


def _fetch(queries: Sequence[tuple[str, str]], cache: _Cache, settings: AmapSettings) -> None:
    key = require_key()
    # Plain HTTP is allowed to this machine alone, and must not reach a proxy with the key in it.
    client = httpx.Client(timeout=_TIMEOUT_S, trust_env=settings.url.startswith("https"))
    with client, _key_out_of_logs():
        for origin, destination in queries:
            asked = {"origin": origin, "destination": destination, "extensions": "all", "key": key}
            cache.put((origin, destination), _ask(client, asked, settings))


@contextmanager
def _key_out_of_logs() -> Iterator[None]:
    """httpx logs each request's URL, and Amap takes the key nowhere else."""

    def is_harmless(record: logging.LogRecord) -> bool:
        return "key=" not in record.getMessage()

    logging.getLogger("httpx").addFilter(is_harmless)
    try:
        yield
    finally:
        logging.getLogger("httpx").removeFilter(is_harmless)


def _ask(client: httpx.Client, parameters: dict[str, str], settings: AmapSettings) -> Drive:
    """Ask for one route, waiting twice as long before each further attempt."""
    for attempt in range(_ATTEMPTS):
        time.sleep(2**attempt / settings.requests_per_second)
        try:
            answer = client.get(settings.url, params=parameters).raise_for_status().json()
            code = f"{int(answer['infocode'])}"
            if code == _OK:
                return _drive(answer["route"]["paths"])
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            trouble = f"gave no usable answer ({type(error).__name__})"
            continue
        if code in _NO_ROUTE:
            return _drive([])
        _raise_if_lasting(code)
        trouble = f"kept answering with infocode {code}"
    raise _Unavailable(trouble)


def _raise_if_lasting(code: str) -> None:
    if code in _BAD_KEY:
        raise InputError(
            f"Amap refused the key in {KEY_VARIABLE} (infocode {code}); give a web service key "
            "that is valid from this address and needs no signature"
        )
    if code in _OUT_OF_QUOTA:
        raise _Unavailable("says that the day's quota is used up")


def _drive(paths: list[dict[str, Any]]) -> Drive:
    steps = paths[0]["steps"] if paths else []
    # Amap sends numbers as text, and an empty list for a missing value.
    points = [p.split(",") for step in steps for p in (step["polyline"] or "").split(";") if p]
    if len(points) < 2:
        return Drive(None, None, None)
    line = shapely.linestrings(*gcj02.to_wgs84(*np.array(points, float).T))
    tolled = np.array([float(step.get("toll_distance") or 0) > 0 for step in steps])
    between = np.maximum.accumulate(tolled) & np.maximum.accumulate(tolled[::-1])[::-1]
    metres = np.array([float(step.get("distance") or 0) for step in steps])
    return Drive(float(paths[0]["distance"]), line.wkb, float(metres[between & ~tolled].sum()))
