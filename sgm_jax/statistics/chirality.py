"""Which specimens are mirror images of the others, as left eyes are of right ones.

Each specimen and its mirror image are compared with a few references. With two sides, a specimen
is nearer to those of its own side, and its mirror image to those of the other.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import bdtrc

from sgm_jax.registration.options import Align
from sgm_jax.statistics.backbone import Forms, flipped, sample
from sgm_jax.statistics.distances import pair_distances
from sgm_jax.statistics.settings import Settings


class Sidedness(NamedTuple):
    """When two sides are clear. Tuned on samples of 4 to 28 retinas, neurons and microglia."""

    references: int = 6
    gain: float = 0.03  # the least share of a distance that the right side must save
    agreement: float = 0.85  # the least share of comparisons that must bear the sides out,
    chance: float = 1e-3  # and how rarely so many would by chance
    clarity: float = 4.0  # few comparisons are enough if the gain is twice its scatter,
    large_gain: float = 0.06  # and as large as this
    upright: float = 1.02  # flat shapes lie upright if turning them shortens distances by less


SIDEDNESS = Sidedness()


class Chirality(NamedTuple):
    """`other` marks the minority. Unless the split is `clear`, it may well be chance."""

    other: Bool[np.ndarray, " N"]
    clarity: float  # (gain / its scatter)²
    clear: bool


def find_chirality(backbones: Sequence[Forms], settings: Settings) -> Chirality:
    """Split the specimens into two sides.

    Turned upside down, a left eye passes for a right one. So flat shapes are also compared as
    they lie, and whichever comparison splits them more clearly decides. Among shapes that lie
    anyhow, that split would only tell which way each points.
    """
    flat = len(backbones[0][0].pose.shift) == 2
    aligns: list[Align] = [] if settings.align == "none" else ["rigid"]
    aligns += ["none"] if flat or not aligns else []
    common = Settings(detail=settings.detail, points=settings.points, unit=settings.unit)
    common = replace(common, effort="fast", mirror=False, cache=settings.cache)
    references = sample(backbones, SIDEDNESS.references)
    apart = [_both_ways(backbones, references, replace(common, align=align)) for align in aligns]
    found = [_split(distances, references) for distances in apart]
    if len(found) == 2:
        turned, lying = (distances.min(axis=0) + 1e-2 for distances in apart)
        upright = np.median(lying / turned) < SIDEDNESS.upright
        found[1] = found[1]._replace(clear=bool(found[1].clear and upright))
    return max(found, key=lambda sides: (sides.clear, sides.clarity))


def _both_ways(
    backbones: Sequence[Forms], references: np.ndarray, settings: Settings
) -> Float[np.ndarray, "2 N references"]:
    """The distance to each reference from each backbone, and from its mirror image."""
    count, both = len(backbones), [*backbones, *map(flipped, backbones)]
    pairs = np.stack(np.meshgrid(np.arange(2 * count), references, indexing="ij"), axis=-1)
    return pair_distances(both, pairs.reshape(-1, 2), settings).reshape(2, count, -1)


def _split(distances: Float[np.ndarray, "2 N references"], references: np.ndarray) -> Chirality:
    """With two sides, a preference is the product of the two specimens' signs: it has rank one."""
    plain, mirrored = distances
    preferences = 2 * (mirrored - plain) / (mirrored + plain + 1e-2)
    usable, fitted = np.arange(len(plain))[:, None] != references, np.zeros_like(plain)
    for _ in range(8):  # a reference says nothing about itself, so the fit stands in there
        left, sizes, right = np.linalg.svd(np.where(usable, preferences, fitted), False)
        fitted = sizes[0] * np.outer(left[:, 0], right[0])
    other = left[:, 0] * left[0, 0] < 0
    other = ~other if 2 * other.sum() > len(other) else other
    across = (other[:, None] != other[references])[usable]
    gains = np.where(across, -1, 1) * preferences[usable]
    clarity = float((max(gains.mean(), 0) / (gains.std() + 1e-6)) ** 2)
    if across.all() or not across.any():
        return Chirality(other, clarity, False)

    # Two unlike kinds of cell also fall apart, but mirroring does little for a pair of both kinds.
    gain, own_side = np.median(gains[across]), np.median(gains[~across])
    agreement, pairs = np.mean(gains > 0), len(gains) - np.triu(usable[references]).sum()
    # A sign test, with Bonferroni's correction for the 2ᴺ⁻¹ splits. Past 1,000 it is long decided.
    tail = bdtrc(round(agreement * pairs) - 1, pairs, 0.5)
    rare = tail < SIDEDNESS.chance * 0.5 ** min(len(plain) - 1, 1000)
    many = agreement >= SIDEDNESS.agreement and rare and gain > SIDEDNESS.gain
    strong = clarity > SIDEDNESS.clarity and gain > SIDEDNESS.large_gain
    return Chirality(other, clarity, bool((many or strong) and 2 * gain > own_side))
