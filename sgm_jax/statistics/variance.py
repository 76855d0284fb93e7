"""Analysis of variance under many labellings, of distances and of plain features.

Specimens enter through the mean of their unit, so that an animal of fifteen cells counts for no
more than one of three.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from sgm_jax.statistics.permutations import Design, Labellings, memberships


def permanova(
    distances: Float[np.ndarray, "N N"], design: Design, labellings: Labellings
) -> tuple[Float[np.ndarray, " labellings"], Float[np.ndarray, " labellings"]]:
    """The partial R² of each labelling, and the score by which the labellings are ranked.

    R² is the share of the squared distances within strata that lies between groups. With G the
    inner products of the units' centroids and X the groups' indicators, both less their strata's
    means, that part is tr((XᵀX)⁺ XᵀGX) (McArdle and Anderson, 2001). With units of one size, or
    groups of equally many units, the scores are in the order of the centroids' pseudo-F.
    """
    centroids = _unit_means(_unit_means(-0.5 * distances**2, design).T, design)
    products = _centred(_centred(centroids, design.strata).T, design.strata)
    scatter, among = -centroids.diagonal()[:, None], np.trace(products)
    sizes = np.bincount(design.units)[:, None]
    noise, dealt = _unit_noise(sizes, scatter, among), design.of_units(labellings)
    observed = design.contrasts(next(memberships(dealt[:1], 1))[0])
    inverse = np.linalg.pinv(observed @ observed.T, rtol=1e-9)  # the same for all labellings

    def both(members: np.ndarray) -> np.ndarray:
        x = design.contrasts(members)
        between = np.einsum("pgh,gh->p", _times(x, products) @ x.mT, inverse)
        shares = between / (among + scatter.sum() or 1)
        return np.array([shares, shares / _group_noise(members, noise[:, 0])])

    return tuple(np.hstack([both(members) for members in memberships(dealt, len(products))]))


def feature_scores(
    features: Float[np.ndarray, "N tests d"],
    known: Bool[np.ndarray, "N tests"],
    design: Design,
    labellings: Labellings,
) -> Float[np.ndarray, "labellings tests"]:
    """How far the groups lie apart in each feature, from 0 to 1, among the units that have it.

    The score is B / (B + W), the sums of squares between and within groups, of the units' means
    less those of their strata. A small group that merely varies more would inflate B. So W is made
    from each group's own variance v, as (N − k) / (k − 1) · Σ (1 − n / N) v for k groups of n units
    among N (Brown and Forsythe, 1974). With groups and units of one size, the score is R².
    """
    sizes, means, scatter = _unit_moments(features, known, design)
    present = sizes > 0
    centred = _centred(means, design.strata, present[..., None])
    squares = np.sum(centred**2, axis=2)
    totals = _unless_rounding(squares.sum(axis=0), means)
    flat, noise = centred.reshape(len(centred), -1), _unit_noise(sizes, scatter, totals)

    def score(members: np.ndarray) -> np.ndarray:
        sums = _times(members, flat).reshape(*members.shape[:2], *features.shape[1:])
        counts = _times(members, present)
        n, total, kinds = counts.clip(1), counts.sum(axis=1).clip(1), np.sum(counts > 0, axis=1)
        own = np.einsum("pgtd,pgtd->pgt", sums, sums) / n
        between, within = own.sum(axis=1), (_times(members, squares) - own).clip(0)
        # One more unit, as noisy as the group's are for their sizes, steadies a tiny group's v.
        pooled = within.sum(axis=1) / (total - kinds).clip(1)
        variances = (within + pooled[:, None] * _times(members, noise) / n) / n
        chance = np.sum((1 - counts / total[:, None]) * variances, axis=1)
        residual = chance * (total - kinds) / (kinds - 1).clip(1)
        # If one group alone has the feature, B and W are both mere rounding.
        return (between / (between + residual + 1e-9 * totals)).astype(np.float32)

    batches = memberships(design.of_units(labellings), flat.shape[1])
    return np.concatenate([score(members) for members in batches])


def feature_r2(
    features: Float[np.ndarray, "N tests d"], known: Bool[np.ndarray, "N tests"], design: Design
) -> Float[np.ndarray, " tests"]:
    """The partial R² of each feature, as in `permanova`, among the specimens that have it."""
    sizes, means, scatter = _unit_moments(features, known, design)
    members = np.eye(design.groups.max() + 1)[design.groups, None].repeat(sizes.shape[1], axis=1)
    x, y = (_centred(part, design.strata, sizes[..., None] > 0) for part in (members, means))
    covariances = np.einsum("utg,utd->tgd", x, y)
    slopes = np.linalg.pinv(np.einsum("utg,uth->tgh", x, x), rtol=1e-9) @ covariances
    totals = _unless_rounding(np.sum(y**2, axis=(0, 2)) + scatter.sum(axis=0), means)
    return np.sum(slopes * covariances, axis=(1, 2)) / totals


def _unit_noise(
    sizes: Float[np.ndarray, "units tests"],
    scatter: Float[np.ndarray, "units tests"],
    among: Float[np.ndarray, " tests"],
) -> Float[np.ndarray, "units tests"]:
    """The variance of each unit's mean, σ² + s²/n, over the average of all. No label enters it.

    s² comes from the `scatter` of specimens about their unit's mean, and the average from the sum
    of squares `among` those means.
    """
    present = sizes > 0
    count, inverses = present.sum(axis=0).clip(1), present / sizes.clip(1)
    within = np.sum(sizes * scatter, axis=0) / (sizes.sum(axis=0) - count).clip(1)
    usual = inverses.sum(axis=0) / count + 1e-100
    share = np.clip(within * usual * (count - 1) / (among + 1e-100), 0, 1)
    return present * (1 - share) + share * inverses / usual


def _group_noise(
    members: Float[np.ndarray, "few groups units"], noise: Float[np.ndarray, " units"]
) -> Float[np.ndarray, " few"]:
    """How many times the usual sum of squares lies between these groups by chance alone.

    An animal of three cells has a noisier mean than one of fifteen, so a small group of such
    animals stands apart with no true difference. Dividing by this allows for it, as in Welch's t.
    """
    leverages = 1 / members.sum(axis=2) - 1 / len(noise)
    return np.sum(leverages * (members @ noise), axis=1) / (members.shape[1] - 1) + 1e-100


def _unless_rounding(totals: np.ndarray, means: np.ndarray) -> Float[np.ndarray, " tests"]:
    """Each test's sum of squares, or ∞ if that is only the rounding of the values."""
    return np.where(totals > 1e-12 * np.sum(means**2, axis=(0, 2)), totals, np.inf)


def _unit_moments(
    features: Float[np.ndarray, "N tests d"], known: Bool[np.ndarray, "N tests"], design: Design
) -> tuple[np.ndarray, Float[np.ndarray, "units tests d"], Float[np.ndarray, "units tests"]]:
    """How many of each unit's specimens have a value, their mean, and their variance about it."""
    shares = _unit_means(1.0 * known, design)

    def mean_of_known(values: np.ndarray) -> np.ndarray:
        means = _unit_means(np.where(known[..., None], values, 0.0), design)
        return means / np.where(shares > 0, shares, 1)[..., None]

    means = mean_of_known(features)
    scatter = mean_of_known((features - means[design.units]) ** 2).sum(axis=2)
    return np.rint(shares * np.bincount(design.units)[:, None]), means, scatter


def _unit_means(values: np.ndarray, design: Design) -> np.ndarray:
    averaging = csr_array((design.weights, (design.units, np.arange(len(values)))))
    return (averaging @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _centred(
    values: np.ndarray, strata: Int[np.ndarray, " units"], known: np.ndarray | bool = True
) -> np.ndarray:
    """Each unit's values less the mean of its stratum's, and 0 where not `known`."""
    known = np.broadcast_to(known, values.shape)
    result = np.where(known, values, 0.0)
    for stratum in np.unique(strata):
        at = strata == stratum
        result[at] -= known[at] * result[at].sum(axis=0) / np.maximum(known[at].sum(axis=0), 1)
    return result


def _times(members: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`members @ matrix` as one product, which is many times faster than a stack of small ones."""
    return (members.reshape(-1, len(matrix)) @ matrix).reshape(*members.shape[:2], -1)
