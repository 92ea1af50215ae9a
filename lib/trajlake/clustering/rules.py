"""Describe each node by a few telling tests, in place of its whole path.

Sets of trips are bit rows, so trying a conjunction is an AND and a bit count.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.aspects import first_features
from trajlake.clustering.gain import most_values
from trajlake.clustering.tree import ClusterTree, Rule, Split, Test

_MOST_TESTS, _USUAL_TESTS, _BEAM = 4, 3, 4
# What a test, and each value in it, must add to the score to be worth reading.
_TEST_COST, _VALUE_COST = 0.015, 0.001
# A trait holds for nearly all of a node, for at most this share of all trips, and not by chance.
_TRAIT_COVERAGE, _TRAIT_COMMONNESS, _TRAIT_CHANCE = 0.95, 0.75, 1e-7
# With fewer sampled trips than this, only the path itself can be trusted.
_FEWEST_SAMPLED = 10


class _Options(NamedTuple):
    """Candidate tests, and for each the trips that pass it."""

    tests: list[Test]
    bits: np.ndarray


def describe(tree: ClusterTree, counts: sparse.csr_array, leaves: np.ndarray) -> ClusterTree:
    """Return the tree with a rule on every node, scored on these trips."""
    describer = _Describer(tree, counts)
    sampled = counts.shape[0] < tree.nodes[0].trips
    nodes = list(tree.nodes)
    for index, trips in _trips_by_node(tree, leaves):
        rule = Rule(tuple(tree.path(index))[::-1], 1.0, 1.0)
        if index and len(trips) >= (_FEWEST_SAMPLED if sampled else 1):
            rule = describer.rule(trips, rule.tests)
        nodes[index] = replace(nodes[index], rule=rule)
    return replace(tree, nodes=nodes, described_trips=counts.shape[0])


def _trips_by_node(tree: ClusterTree, leaves: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(leaves, kind="stable")
    ends = np.searchsorted(leaves[order], np.arange(len(tree.nodes) + 1))
    below: dict[int, np.ndarray] = {}
    for index, node in reversed(list(enumerate(tree.nodes))):
        if node.split:
            below[index] = np.concatenate([below.pop(node.left), below.pop(node.left + 1)])
        else:
            below[index] = order[ends[index] : ends[index + 1]]
        yield index, below[index]


def _size(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


def _f_score(hits: np.ndarray, passing: np.ndarray, trips: int, beta: float) -> np.ndarray:
    return (1 + beta**2) * hits / (beta**2 * trips + passing)


class _Describer:
    def __init__(self, tree: ClusterTree, counts: sparse.csr_array) -> None:
        self.tree, self.rows, self.columns = tree, counts, counts.tocsc()
        self.starts = first_features(tree.aspects)
        self.having = np.diff(self.columns.indptr)
        self.everyone = self._bits(np.arange(counts.shape[0]))
        self._passing: dict[Split, np.ndarray] = {}

    def rule(self, trips: np.ndarray, path: tuple[Test, ...]) -> Rule:
        inside = self._bits(trips)
        tests = list(dict.fromkeys([*self._own_tests(trips), *path]))
        options = _Options(tests, np.array([self._passes(test) for test in tests]))
        chosen = self._best_conjunction(options, inside)
        traits = self._traits(options, inside, chosen)
        while traits and len(chosen) < _USUAL_TESTS:
            chosen.append(traits.pop(0))
        passing = np.bitwise_and.reduce(options.bits[chosen])
        hits = int(_size(passing & inside))
        return Rule(
            tuple(tests[at] for at in chosen),
            hits / max(int(_size(passing)), 1),
            hits / len(trips),
            tuple(tests[at] for at in traits),
        )

    def _own_tests(self, trips: np.ndarray) -> Iterator[Test]:
        """Yield growing sets of each aspect's values: the commonest here, and the most its own."""
        here = np.bincount(self.rows[trips].indices, minlength=len(self.having))
        for aspect, first, stop in zip(
            self.tree.aspects, self.starts, self.starts[1:], strict=False
        ):
            seen = first + np.flatnonzero(here[first:stop] >= min(2, len(trips)))
            own_share = here[seen] / self.having[seen]
            limit = most_values(aspect, self.tree.settings)
            for merit in (here[seen] + own_share, here[seen] * own_share**2):
                best = seen[np.argsort(-merit, kind="stable")[:limit]].tolist()
                for size in range(1, len(best) + 1):
                    yield Test(Split(tuple(sorted(best[:size])), 1), True)

    def _best_conjunction(self, options: _Options, inside: np.ndarray) -> list[int]:
        """Beam search. Rules are ranked mostly on precision, but extended on coverage too."""
        trips = int(_size(inside))
        costs = _TEST_COST + _VALUE_COST * np.array([len(t.split.features) for t in options.tests])
        beam: list[list[int]] = [[]]
        best, best_score = beam[0], -1.0
        for length in range(1, _MOST_TESTS + 1):
            so_far = np.array([np.bitwise_and.reduce(options.bits[rule]) for rule in beam])
            passing = so_far[:, None] & options.bits
            hits, sizes = _size(passing & inside), _size(passing)
            cost = np.array([costs[rule].sum() for rule in beam])[:, None] + costs
            scores = [(_f_score(hits, sizes, trips, beta) - cost).ravel() for beta in (0.5, 3)]
            ranks = [np.argsort(-score, kind="stable")[:_BEAM].tolist() for score in scores]
            picks = (divmod(at, len(costs)) for at in dict.fromkeys(ranks[0] + ranks[1]))
            beam = [[*beam[rule], test] for rule, test in picks]
            if scores[0].max() > best_score:
                best, best_score = beam[0], scores[0].max()
            if best_score >= 1 - (length + 1) * _TEST_COST:
                break
        return best

    def _traits(self, options: _Options, inside: np.ndarray, chosen: list[int]) -> list[int]:
        """Return, for each aspect that the rule leaves out, the rarest test typical of the node."""
        trips = _size(inside)
        coverage = _size(options.bits & inside) / trips
        commonness = _size(options.bits) / self.rows.shape[0]
        telling = (coverage >= _TRAIT_COVERAGE) & (commonness <= _TRAIT_COMMONNESS)
        telling &= commonness ** (trips * coverage) < _TRAIT_CHANCE
        found = {self._aspect(options.tests[at]): at for at in chosen if options.tests[at].holds}
        # Covering the last few trips is worth a commoner test, or a range would lose its ends.
        for at in np.argsort(commonness / np.maximum(coverage, 0.5) ** 8, kind="stable").tolist():
            if telling[at] and options.tests[at].holds:
                found.setdefault(self._aspect(options.tests[at]), at)
        return [at for at in found.values() if at not in chosen]

    def _aspect(self, test: Test) -> str:
        return self.tree.locate(test.split.features)[0].name

    def _passes(self, test: Test) -> np.ndarray:
        if test.split not in self._passing:
            self._passing[test.split] = self._visiting(test.split)
        return (
            self._passing[test.split] if test.holds else self.everyone & ~self._passing[test.split]
        )

    def _visiting(self, split: Split) -> np.ndarray:
        if split.at_least == 1 and len(split.features) > 1:
            singles = [self._passes(Test(Split((feature,), 1), True)) for feature in split.features]
            return np.bitwise_or.reduce(singles)
        visits = np.zeros(self.rows.shape[0], np.int32)
        for feature in split.features:
            entries = slice(*self.columns.indptr[feature : feature + 2])
            visits[self.columns.indices[entries]] += self.columns.data[entries]
        return self._bits(visits >= split.at_least)

    def _bits(self, trips: np.ndarray) -> np.ndarray:
        marks = np.zeros(-(-self.rows.shape[0] // 64) * 64, bool)
        marks[: self.rows.shape[0]][trips] = True
        return np.packbits(marks).view(np.uint64)
