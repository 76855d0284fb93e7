"""Permutation tests: which labels may be exchanged, and how rare the observed ones are."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Labellings = Int[np.ndarray, "labellings N"]  # the first is the observed one
_ROUNDING = 1e-5  # statistics this close, for their spread, are tied
_CELLS_AT_ONCE = 4_000_000


class Design(NamedTuple):
    """A unit is what carries one label. The units of a stratum may exchange theirs.

    In every test each unit weighs the same, however many specimens it has.
    """

    units: Int[np.ndarray, " N"]  # of each specimen
    groups: Int[np.ndarray, " units"]
    strata: Int[np.ndarray, " units"]

    @property
    def weights(self) -> Float[np.ndarray, " N"]:
        """Each specimen's share of its unit."""
        return 1 / np.bincount(self.units)[self.units]

    @property
    def arrangements(self) -> int:
        """In how many ways the labels can be dealt."""
        return math.prod(
            math.factorial(sum(counts)) // math.prod(map(math.factorial, counts))
            for counts in self._counts().tolist()
        )

    def smallest_p(self, permutations: int) -> float:
        """No data can give less: groups of like make-up that swap names give the same statistic."""
        alike = Counter(map(tuple, self._counts().T.tolist()))
        renamings = math.prod(map(math.factorial, alike.values()))
        return max(renamings / self.arrangements, 1 / (permutations + 1))

    def labellings(self, permutations: int, rng: np.random.Generator) -> Labellings:
        """The observed labels, and then all others if they are few, or else so many at random."""
        members = [np.flatnonzero(self.strata == stratum) for stratum in np.unique(self.strata)]
        if self.arrangements <= permutations + 1:
            deals = itertools.product(*(_orders(Counter(self.groups[at])) for at in members))
            dealt = np.array([np.concatenate(deal) for deal in deals])
            dealt = dealt[:, np.argsort(np.concatenate(members))]
            dealt = dealt[(dealt != self.groups).any(axis=1)]
        else:
            dealt = np.tile(self.groups.astype(np.int16), (permutations, 1))
            for at in members:
                dealt[:, at] = rng.permuted(dealt[:, at], axis=1)
        return np.vstack([self.groups, dealt], dtype=np.int16)[:, self.units]

    def of_units(self, labellings: Labellings) -> Int[np.ndarray, "labellings units"]:
        return labellings[:, np.unique(self.units, return_index=True)[1]]

    def contrasts(self, members: Float[np.ndarray, "*few groups units"]) -> np.ndarray:
        """Indicators of the groups, less their mean in each stratum."""
        counts = self._counts()
        return members - (counts / counts.sum(axis=1, keepdims=True).clip(1))[self.strata].T

    def _counts(self) -> Int[np.ndarray, "strata groups"]:
        counts = np.zeros((self.strata.max() + 1, self.groups.max() + 1), int)
        np.add.at(counts, (self.strata, self.groups), 1)
        return counts


def design_of(
    groups: np.ndarray, blocks: np.ndarray | None = None, within: np.ndarray | None = None
) -> Design:
    """Blocks of one label exchange it as wholes; within any other, the specimens do.

    Specimens of one label that share a value of `within` stay together even there.
    """
    groups, count = np.unique(groups, return_inverse=True)[1], len(groups)
    within = np.arange(count) if within is None else within
    parts = np.unique(np.column_stack([within, groups]), axis=0, return_inverse=True)[1]
    blocks = parts if blocks is None else np.unique(blocks, return_inverse=True)[1]
    mixed = np.bincount(np.unique(np.column_stack([blocks, groups]), axis=0)[:, 0])[blocks] > 1
    names = np.column_stack([np.where(mixed, parts, -1), blocks])
    _, firsts, units = np.unique(names, axis=0, return_index=True, return_inverse=True)
    return Design(units, groups[firsts], np.where(mixed, blocks + 1, 0)[firsts])


def _orders(counts: Counter) -> list[list[int]]:
    """Each distinct order of a bag of labels."""
    orders: list[list[int]] = [[]]
    for label, count in counts.items():
        places = list(itertools.combinations(range(len(orders[0]) + count), count))
        orders = [_inserted(order, label, chosen) for order in orders for chosen in places]
    return orders


def _inserted(order: list[int], label: int, places: tuple[int, ...]) -> list[int]:
    order = order.copy()
    for place in places:
        order.insert(place, label)
    return order


def memberships(labellings: Labellings, width: int) -> Iterator[Float[np.ndarray, "few groups N"]]:
    """The labellings as indicators, so few at a time that `width` numbers for each will fit."""
    groups = np.arange(labellings.max() + 1)[:, None]
    step = max(_CELLS_AT_ONCE // (len(groups) * max(width, labellings.shape[1])), 1)
    for start in range(0, len(labellings), step):
        yield (labellings[start : start + step, None] == groups).astype(float)


def p_values(statistics: Float[np.ndarray, "labellings *tests"]) -> Float[np.ndarray, "*tests"]:
    """The share of all labellings whose statistic is at least the observed one."""
    return np.mean(statistics >= statistics[0] - _ROUNDING * statistics.std(axis=0) - 1e-12, axis=0)


def family_p_values(
    statistics: Float[np.ndarray, "labellings tests"],
) -> Float[np.ndarray, " tests"]:
    """p values of R² that allow for all the tests, by Westfall and Young's step-down maximum."""
    # This is close to normal whatever a test's dimension, so that all compete on equal terms.
    scores = np.cbrt(-np.log1p(-np.minimum(statistics, 0.999)))
    scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-3)
    rising = np.argsort(scores[0], kind="stable")
    highest = np.maximum.accumulate(scores[:, rising], axis=1)
    stepped = np.mean(highest >= highest[0] - 10 * _ROUNDING, axis=0)
    return np.maximum.accumulate(stepped[::-1])[::-1][np.argsort(rising)]


def holm(p: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """p values that allow for all the tests, by Holm's method."""
    order = np.argsort(p, kind="stable")
    stepped = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]
