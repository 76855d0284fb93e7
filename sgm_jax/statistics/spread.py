"""Whether some groups vary more than others, which PERMANOVA alone would call a difference."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.statistics.permutations import Design, Labellings, p_values
from sgm_jax.statistics.variance import feature_scores

_FEWEST_UNITS = 3  # of a group: two have one distance, and so no scatter of distances


class Spread(NamedTuple):
    """Mean distances between specimens of two blocks, with every unit weighing the same."""

    distances: Float[np.ndarray, "groups groups"]  # on the diagonal, each group's spread
    p_value: float  # that the spreads are equal; NaN if the groups are too small to tell

    def encloses(self, first: int, second: int) -> bool:
        """Whether the looser group's specimens lie as near to the other group as to each other.

        So it is when both vary about one typical shape, however the distance grows with the change.
        """
        own = self.distances.diagonal()[[first, second]]
        return bool(self.distances[first, second] <= own.max())


def spread_test(
    distances: Float[np.ndarray, "N N"],
    blocks: Int[np.ndarray, " N"],
    design: Design,
    labellings: Labellings,
) -> Spread:
    """Levene's idea, on each unit's mean distance z to the others of its group.

    Those of a group of n are not independent: they scatter about half as much as the error of
    their mean z̄ implies. So the test is on the jackknife's pseudo-values (Miller, 1968),
    z̄ + (z − z̄) · 2(n − 1) / (n − 2).
    """
    members = design.groups[design.units] == np.arange(design.groups.max() + 1)[:, None]
    weighted, apart = members * design.weights, blocks[:, None] != blocks
    sums, counts = (distances * apart) @ weighted.T, apart @ weighted.T
    means = np.ma.divide(weighted @ sums, weighted @ counts).filled(np.nan)

    own = np.arange(len(blocks)), design.groups[design.units]
    sizes = np.bincount(design.groups)[own[1]]
    known = (sizes >= _FEWEST_UNITS) & (counts[own] > 0)
    if len(np.unique(own[1][known])) < 2:
        return Spread(means, np.nan)
    centres, z = means.diagonal()[own[1]], sums[own] / np.where(known, counts[own], 1)
    pseudo = np.where(known, centres + (z - centres) * 2 * (sizes - 1) / (sizes - 2).clip(1), 0)
    scores = feature_scores(pseudo[:, None, None], known[:, None], design, labellings)
    return Spread(means, float(p_values(scores)[0]))
