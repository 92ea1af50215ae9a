"""Tests as words, and as JSON for programs."""

import json
from collections.abc import Sequence

from trajlake.clustering.aspects import MISSING, WEEKDAYS, Aspect, band_label
from trajlake.clustering.tree import ClusterTree, Term, Test


def in_words(tree: ClusterTree, tests: Sequence[Test], joint: str = " and ") -> str:
    return joint.join(_sentence(tree, test) for test in tests)


def in_json(tree: ClusterTree, tests: Sequence[Test]) -> str:
    """A trip passes a test if `holds` says rightly whether it meets `all` of the terms."""
    items = [{"holds": holds, "all": [_as_dict(tree, t) for t in split]} for split, holds in tests]
    return json.dumps(items, ensure_ascii=False)


def value_label(aspect: Aspect, place: int) -> str:
    value = aspect.values[place]
    if value == MISSING:
        return "missing"
    name = aspect.names.get(value, value)
    return value if name == value else f"{name} ({value})"


def _as_dict(tree: ClusterTree, term: Term) -> dict[str, object]:
    aspect, places = tree.locate(term.features)
    values = [aspect.values[place] or None for place in places]
    return {"aspect": aspect.name, "values": values, "at_least": term.at_least}


def _sentence(tree: ClusterTree, test: Test) -> str:
    if len(test.split) == 1:
        return _clause(tree, test.split[0], test.holds)
    together = " and ".join(_clause(tree, term, True) for term in test.split)
    return together if test.holds else f"not ({together})"


def _clause(tree: ClusterTree, term: Term, holds: bool) -> str:
    (aspect, places), times = tree.locate(term.features), term.at_least
    if not aspect.repeated:
        others = sorted(set(aspect.order) - set(places))
        if not holds and others and MISSING not in aspect.values:
            places, holds = others, True
        return f"{aspect.name} {'is' if holds else 'is not'} {_listed(aspect, places)}"
    values = f"{aspect.name} {_listed(aspect, places)}"
    if times == 1:
        return f"visits {values}" if holds else f"never visits {values}"
    return f"visits {values} {'at least' if holds else 'fewer than'} {times} times"


def _listed(aspect: Aspect, places: list[int]) -> str:
    runs = _runs(aspect, places)
    labels = [label for run in runs for label in _run_labels(aspect, run)]
    labels += [value_label(aspect, place) for place in places if place not in aspect.order]
    return labels[0] if len(labels) == 1 else f"any of [{', '.join(labels)}]"


def _runs(aspect: Aspect, places: list[int]) -> list[list[int]]:
    """Gather ordered values into runs of neighbours."""
    runs: list[list[int]] = []
    for place in (place for place in aspect.order if place in places):
        if runs and _rank(aspect, place) == _rank(aspect, runs[-1][-1]) + 1:
            runs[-1].append(place)
        else:
            runs.append([place])
    midnight = aspect.name == "hour" and {"23", "0"} <= {aspect.values[at] for at in places}
    if midnight and len(runs) > 1:
        runs[0] = runs.pop() + runs[0]
    return runs


def _rank(aspect: Aspect, place: int) -> int:
    value = aspect.values[place]
    if aspect.edges is not None:
        return place
    return WEEKDAYS.index(value) if value in WEEKDAYS else int(value)


def _run_labels(aspect: Aspect, run: list[int]) -> list[str]:
    if aspect.edges is not None:
        edges = [None, *aspect.edges, None]
        return [band_label(edges[run[0]], edges[run[-1] + 1])]
    labels = [value_label(aspect, place) for place in run]
    return labels if len(run) < 3 or aspect.names else [f"{labels[0]} through {labels[-1]}"]
