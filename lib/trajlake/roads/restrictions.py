"""Reduce turn restrictions of any length to rules about single turns.

A restriction across other edges depends on where the vehicle came from. So those edges get a
private copy that can be entered only from the restriction's previous edge, and the rule sits at
the end of the copy.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from trajlake.roads.edges import Restriction

Run = tuple[int, ...]


class TurnRules(NamedTuple):
    """Rules between states: state k is edge k, and copies are numbered after the edges."""

    copies: list[int]  # the edge that each copy repeats
    banned: set[tuple[int, int]]  # state, edge
    only: dict[int, set[int]]  # state -> the edges that may follow
    through_copy: dict[tuple[int, int], int]  # state, edge -> the copy to use for that edge


def turn_rules(restrictions: tuple[Restriction, ...], edge_count: int) -> TurnRules:
    """Return the copies and single-turn rules that together enforce `restrictions`."""
    beginnings = {r.edges[:size] for r in restrictions for size in range(1, len(r.edges))}
    copied = sorted(run for run in beginnings if len(run) > 1)
    state = {run: run[0] for run in beginnings} | {
        run: edge_count + number for number, run in enumerate(copied)
    }
    banned, only, longer = _by_beginning(restrictions)
    rules = TurnRules([run[-1] for run in copied], set(), {}, {})
    for run in beginnings:
        # A vehicle on a copy is also part of the way through every restriction that began later.
        for tail in _tails(run):
            rules.banned.update((state[run], edge) for edge in banned.get(tail, ()))
            if tail in only:
                rules.only[state[run]] = rules.only.get(state[run], only[tail]) & only[tail]
            for edge in longer.get(tail, ()):
                rules.through_copy.setdefault((state[run], edge), state[(*tail, edge)])
    return rules


def _by_beginning(restrictions: tuple[Restriction, ...]) -> tuple[dict[Run, set[int]], ...]:
    """Map runs to the edges that may not follow, that alone may, and that go on being ruled."""
    banned: dict[Run, set[int]] = defaultdict(set)
    only: dict[Run, set[int]] = defaultdict(set)
    longer: dict[Run, set[int]] = defaultdict(set)
    for restriction in restrictions:
        run = restriction.edges
        (only if restriction.only else banned)[run[:-1]].add(run[-1])
        for size in range(1, len(run) - 1):
            longer[run[:size]].add(run[size])
            if restriction.only:
                only[run[:size]].add(run[size])
    return banned, only, longer


def _tails(run: Run) -> Iterator[Run]:
    return (run[start:] for start in range(len(run)))
