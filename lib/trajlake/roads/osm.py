"""Read an OpenStreetMap extract as directed edges between junctions."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core.arrays import offsets_of
from trajlake.core.errors import InputError
from trajlake.roads import osm_rules
from trajlake.roads.edges import Edges, Restriction, spans

_WAY = np.dtype(
    [("id", "i8"), ("nodes", "i8"), ("open", "?", 2), ("speed_mps", "f8", 2), ("expressway", "?")]
)


class _Relation(NamedTuple):
    kind: str
    members: dict[str, list[int]]  # by type and role, such as "w:from" and "n:via"


class _Link(NamedTuple):
    row: int
    source: int
    target: int


@dataclass
class _Extract:
    """The parts of a file that matter to cars. Way nodes lie end to end in the three arrays."""

    ways: list[tuple[Any, ...]] = field(default_factory=list)
    nodes: array = field(default_factory=lambda: array("q"))
    x: array = field(default_factory=lambda: array("i"))
    y: array = field(default_factory=lambda: array("i"))
    blocked: list[int] = field(default_factory=list)
    relations: list[_Relation] = field(default_factory=list)

    def add(self, item: Any) -> None:
        tags = dict(item.tags)
        if item.is_way() and osm_rules.is_road(tags):
            self._add_way(item, tags)
        elif item.is_node() and "barrier" in tags and osm_rules.is_blocked(tags):
            self.blocked.append(item.id)
        elif item.is_relation() and (kind := osm_rules.restriction_kind(tags)):
            self.relations.append(_Relation(kind, defaultdict(list)))
            for member in item.members:
                self.relations[-1].members[f"{member.type}:{member.role}"].append(member.ref)

    def _add_way(self, way: Any, tags: osm_rules.Tags) -> None:
        """Keep each run of nodes that has coordinates: an extract's border cuts ways short."""
        speeds = [osm_rules.speed_mps(tags, side) for side in ("forward", "backward")]
        rules = osm_rules.directions(tags), speeds, osm_rules.is_expressway(tags)
        for placed, group in groupby(way.nodes, lambda node: node.location.valid()):
            run = [next(same) for _, same in groupby(group, lambda node: node.ref)]
            if placed and len(run) > 1:
                self.ways.append((way.id, len(run), *rules))
                self.nodes.extend(node.ref for node in run)
                self.x.extend(node.x for node in run)
                self.y.extend(node.y for node in run)


def read_osm(path: Path) -> Edges:
    """Return the edges that cars may use, named `w<way>_<piece><f or r>`."""
    extract = _scan(path)
    ways, nodes = np.array(extract.ways, _WAY), np.asarray(extract.nodes)
    way, first, last = _pieces(ways, nodes, extract.blocked)
    piece, reverse = np.nonzero(ways["open"][way])
    number = (np.arange(len(way)) - np.searchsorted(ways["id"][way], ways["id"][way]))[piece]
    way, counts = way[piece], (last - first + 1)[piece]
    start, end = np.where(reverse, [last[piece], first[piece]], [first[piece], last[piece]])
    columns = {
        "edge_id": _text("w", ways["id"][way], "_", number, np.where(reverse, "r", "f")),
        "source": _node_names(nodes[start], piece, extract.blocked),
        "target": _node_names(nodes[end], piece, extract.blocked),
        "speed_mps": ways["speed_mps"][way, reverse],
        "expressway": ways["expressway"][way],
    }
    rows = spans(start, counts, 1 - 2 * reverse)
    lon, lat = np.asarray(extract.x)[rows] / 1e7, np.asarray(extract.y)[rows] / 1e7
    rules = _restrictions(extract.relations, ways["id"][way], nodes[start], nodes[end])
    return Edges(pa.table(columns), lon, lat, offsets_of(counts), tuple(rules))


def _scan(path: Path) -> _Extract:
    extract = _Extract()
    wanted = osmium.filter.KeyFilter("highway", "barrier", "type")
    try:
        for item in osmium.FileProcessor(path).with_locations().with_filter(wanted):
            extract.add(item)
    except RuntimeError as error:
        raise InputError(f"{path}: not a whole OpenStreetMap file ({error})") from None
    if not extract.ways:
        raise InputError(f"{path}: no road that cars may use; is it the right extract?")
    return extract


def _pieces(ways: np.ndarray, nodes: np.ndarray, blocked: list[int]) -> tuple[np.ndarray, ...]:
    """Cut ways at junctions and barriers; return each piece's way, first node and last node."""
    _, which, uses = np.unique(nodes, return_inverse=True, return_counts=True)
    owner, starts = np.repeat(np.arange(len(ways)), ways["nodes"]), offsets_of(ways["nodes"])
    cut = (uses[which] > 1) | np.isin(nodes, blocked)
    cut[starts[:-1]] = cut[starts[1:] - 1] = True
    cuts = np.flatnonzero(cut)
    whole = np.flatnonzero(owner[cuts[:-1]] == owner[cuts[1:]])
    whole = whole[np.argsort(ways["id"][owner[cuts[whole]]], kind="stable")]
    return owner[cuts[whole]], cuts[whole], cuts[whole + 1]


def _text(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*(pc.cast(part, pa.string()) for part in parts), "")


def _node_names(nodes: np.ndarray, piece: np.ndarray, blocked: list[int]) -> pa.Array:
    """Name nodes by their ids. Each side of a barrier is a node of its own."""
    return pc.if_else(np.isin(nodes, blocked), _text(nodes, "_", piece), _text(nodes))


def _restrictions(
    relations: list[_Relation], way_ids: np.ndarray, source: np.ndarray, target: np.ndarray
) -> Iterator[Restriction]:
    def links(ways: list[int]) -> list[_Link]:
        rows = [row for way in ways for row in range(*np.searchsorted(way_ids, [way, way + 1]))]
        return [_Link(row, source[row], target[row]) for row in rows]

    for kind, members in relations:
        for run in _runs(links(members["w:from"]), links(members["w:via"]), links(members["w:to"])):
            turns_back = run[-1].target == run[0].source
            if members["w:from"] == members["w:to"] and turns_back != kind.endswith("u_turn"):
                continue
            if len(run) > 2 if members["w:via"] else run[0].target in members["n:via"]:
                yield Restriction(tuple(link.row for link in run), kind.startswith("only_"))


def _runs(before: list[_Link], via: list[_Link], after: list[_Link]) -> Iterator[list[_Link]]:
    """Yield each chain of a link of `before`, any of `via` without a loop, and one of `after`."""
    chains = [[link] for link in before]
    while chains:
        chain = chains.pop()
        here, seen = chain[-1].target, {link.target for link in chain}
        yield from ([*chain, link] for link in after if link.source == here)
        chains += [
            [*chain, link] for link in via if link.source == here and link.target not in seen
        ]
