"""Describe each node by a few telling tests, in place of its whole path.

Sets of trips are bit rows, so trying a conjunction is an AND and a bit count.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.aspects import Aspect, first_features
from trajlake.clustering.settings import ClusterSettings
from trajlake.clustering.tree import ClusterTree, Rule, Split, Term, Test
from trajlake.roads.jit import inner, kernel

# From this many trips on, what nearly all of them share is no coincidence.
LARGE_GROUP = 50

_MOST_TESTS, _USUAL_TESTS, _BEAM = 4, 3, 4
# What a test must add to the score to be worth reading: for itself, for each of its values, for
# saying what trips are not, and for being true of many other trips.
_TEST_COST, _VALUE_COST, _NOT_COST, _COMMON_COST = 0.012, 0.001, 0.02, 0.006
# A trait holds for nearly all of a node, for at most this share of all trips, and not by chance.
_TRAIT_COVERAGE, _TRAIT_COMMONNESS, _TRAIT_CHANCE = 0.9, 0.8, 1e-7
# With fewer sampled trips than this, only the path itself can be trusted.
_FEWEST_SAMPLED = 10
# A short rule less precise than this misleads, so the path takes its place while it is readable.
_USABLE, _LONGEST_PATH = 0.6, 16


class _Options(NamedTuple):
    """Candidate tests, the trips that pass each, and those trips' share of all."""

    tests: list[Test]
    bits: np.ndarray
    commonness: np.ndarray


def describe(tree: ClusterTree, counts: sparse.csr_array, leaves: np.ndarray) -> ClusterTree:
    """Return the tree with a rule on every node, scored on these trips."""
    describer = Describer(tree.aspects, tree.settings, counts)
    fewest = _FEWEST_SAMPLED if counts.shape[0] < tree.nodes[0].trips else 1
    nodes = list(tree.nodes)
    for index, trips in _trips_by_node(tree, leaves):
        rule = Rule(tree.path(index), 1.0, 1.0)
        if index and len(trips) >= fewest:
            short = describer.rule(trips, rule.tests)
            rule = short if short.precision >= _USABLE or rule.terms > _LONGEST_PATH else rule
        nodes[index] = replace(nodes[index], rule=rule)
    return replace(tree, nodes=nodes, described_trips=counts.shape[0])


def most_values(aspect: Aspect, settings: ClusterSettings) -> int:
    """A set stays short, except that a run of hours or bands reads as one range."""
    return max(settings.set_values, len(aspect.order) // 2 if settings.set_values > 1 else 1)


class Describer:
    """Finds the rule of any set of the trips in one frequency matrix."""

    def __init__(
        self, aspects: Sequence[Aspect], settings: ClusterSettings, counts: sparse.csr_array
    ) -> None:
        self.rows, self.columns, self.starts = counts, counts.tocsc(), first_features(aspects)
        self.limits = [
            most_values(a, settings) * (settings.weights.get(a.name) != 0) for a in aspects
        ]
        self.having = np.diff(self.columns.indptr)
        # Aspects with one value a trip and a say of their own, such as the vehicle class.
        variety = np.diff(self.columns.indptr[self.starts]) / counts.shape[0]
        self.plain = (variety < 1.5) & [settings.weights.get(a.name, 1) >= 1 for a in aspects]
        self.everyone = self._bits(np.arange(counts.shape[0]))
        self._meeting: dict[Term, np.ndarray] = {}

    def rule(self, trips: np.ndarray, path: Sequence[Test] = ()) -> Rule:
        """Choose among the trips' own typical values and the tests on their path."""
        passed = dict(self._own_tests(trips)) | {test: self._passes(test) for test in path}
        if not (tests := list(passed)):
            return Rule((), len(trips) / self.rows.shape[0], 1.0)
        inside, bits = self._bits(trips), np.array(list(passed.values()))
        options = _Options(tests, bits, _size(bits) / self.rows.shape[0])
        chosen = _best_conjunction(options, inside)
        traits = self._traits(options, inside, chosen)
        if len(trips) >= LARGE_GROUP:
            plain = [at for at in traits if self.plain[self._aspect(tests[at])]]
            _add_traits(options, inside, chosen, traits, plain)
        passing = np.bitwise_and.reduce(bits[chosen])
        hits = int(_size(passing & inside))
        return Rule(
            tuple(tests[at] for at in chosen),
            hits / max(int(_size(passing)), 1),
            hits / len(trips),
            tuple(tests[at] for at in traits),
        )

    def passing(self, split: Split) -> np.ndarray:
        bits = self._passes(Test(split, True)).view(np.uint8)
        return np.unpackbits(bits, count=self.rows.shape[0]).astype(bool)

    def _own_tests(self, trips: np.ndarray) -> Iterator[tuple[Test, np.ndarray]]:
        """Yield growing sets of each aspect's values: the commonest here, and the most its own."""
        here = np.bincount(self.rows[trips].indices, minlength=len(self.having))
        own_share = here / np.maximum(self.having, 1)
        telling = here >= max(min(2, len(trips)), 0.02 * len(trips))
        telling &= own_share >= 0.5 * len(trips) / self.rows.shape[0]
        for (first, stop), limit in zip(pairwise(self.starts), self.limits, strict=True):
            seen = first + np.flatnonzero(telling[first:stop])
            for merit in (here[seen] + own_share[seen], here[seen] * own_share[seen] ** 2):
                best = seen[np.argsort(-merit, kind="stable")[:limit]].tolist()
                each = (self._meets(Term((feature,), 1)) for feature in best)
                for size, bits in enumerate(accumulate(each, np.bitwise_or), 1):
                    yield Test((Term(tuple(sorted(best[:size])), 1),), True), bits

    def _traits(self, options: _Options, inside: np.ndarray, chosen: list[int]) -> list[int]:
        """Return, for each aspect that the rule leaves out, the rarest test typical of the node."""
        trips, commonness = _size(inside), options.commonness
        coverage = _size(options.bits & inside) / trips
        telling = (coverage >= _TRAIT_COVERAGE) & (commonness <= _TRAIT_COMMONNESS)
        telling &= np.minimum(commonness / np.maximum(coverage, 0.5), 1) ** trips < _TRAIT_CHANCE
        # Covering the last few trips is worth a commoner test, or a range would lose its ends.
        ranked = np.argsort(commonness / np.maximum(coverage, 0.5) ** 6, kind="stable")
        found: dict[int, int] = {}
        for at in [*chosen, *ranked[telling[ranked]].tolist()]:
            if (test := options.tests[at]).holds:
                found.setdefault(self._aspect(test), at)
        return [at for at in found.values() if at not in chosen]

    def _aspect(self, test: Test) -> int:
        return int(self.starts.searchsorted(test.split[0].features[0], "right")) - 1

    def _passes(self, test: Test) -> np.ndarray:
        bits = self._meets(test.split[0])
        for term in test.split[1:]:
            bits = bits & self._meets(term)
        return bits if test.holds else self.everyone & ~bits

    def _meets(self, term: Term) -> np.ndarray:
        if term not in self._meeting:
            visits = np.zeros(self.rows.shape[0], np.int32)
            for feature in term.features:
                entries = slice(*self.columns.indptr[feature : feature + 2])
                visits[self.columns.indices[entries]] += self.columns.data[entries]
            self._meeting[term] = self._bits(visits >= term.at_least)
        return self._meeting[term]

    def _bits(self, trips: np.ndarray) -> np.ndarray:
        marks = np.zeros(-(-self.rows.shape[0] // 64) * 64, bool)
        marks[: self.rows.shape[0]][trips] = True
        return np.packbits(marks).view(np.uint64)


def _best_conjunction(options: _Options, inside: np.ndarray) -> list[int]:
    """Beam search. Rules are ranked mostly on precision, but extended on coverage too."""
    trips = _size(inside)
    costs = np.array(list(map(_cost, options.tests))) + _COMMON_COST * options.commonness
    beam: list[list[int]] = [[]]
    best, best_score = beam[0], -np.inf
    for length in range(1, _MOST_TESTS + 1):
        so_far = np.array([np.bitwise_and.reduce(options.bits[rule]) for rule in beam])
        hits, sizes = _overlaps(so_far & inside, options.bits), _overlaps(so_far, options.bits)
        cost = np.array([costs[rule].sum() for rule in beam])[:, None] + costs
        scores = [((1 + b) * hits / (b * trips + sizes) - cost).ravel() for b in (0.5**2, 3**2)]
        ranks = [np.argsort(-score, kind="stable")[:_BEAM].tolist() for score in scores]
        picks = (divmod(at, len(costs)) for at in dict.fromkeys(ranks[0] + ranks[1]))
        beam = [[*beam[rule], test] for rule, test in picks]
        if scores[0].max() > best_score:
            best, best_score = beam[0], scores[0].max()
        if best_score >= 1 - (length + 1) * _TEST_COST:
            break
    return best


def _add_traits(
    options: _Options, inside: np.ndarray, chosen: list[int], traits: list[int], plain: list[int]
) -> None:
    """Fill a short rule with traits that cost it no trips: first those that its tests do not imply.

    Of the implied ones only `plain` traits are news to a reader; a route's origin is not.
    """
    while traits and len(chosen) < _USUAL_TESTS:
        given, bits = options.bits[chosen], options.bits[traits]
        implied = (_overlaps(bits, given) / np.maximum(_size(given), 1)).max(axis=1)
        covered = np.bitwise_and.reduce(given) & inside
        implied = np.where(np.isin(traits, plain), np.minimum(implied, 0.9), implied)
        implied[_size(bits & covered) < 0.98 * _size(covered)] = 1
        if implied.min() > 0.9:
            return
        chosen.append(traits.pop(int(implied.argmin())))


@lru_cache(4096)
def _cost(test: Test) -> float:
    terms = sum(_TEST_COST + _VALUE_COST * len(term.features) for term in test.split)
    return terms + _NOT_COST * (not test.holds)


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


@kernel
def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how many trips each row of `first` shares with each row of `second`."""
    shared = np.zeros((len(first), len(second)), np.int64)
    for a in range(len(first)):
        for b in range(len(second)):
            total = 0
            for word in range(first.shape[1]):
                total += _ones(first[a, word] & second[b, word])
            shared[a, b] = total
    return shared


@inner
def _ones(word: np.uint64) -> int:
    """The compiler knows this loop, and makes it one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
