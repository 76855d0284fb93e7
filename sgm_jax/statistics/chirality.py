"""Which specimens are mirror images of the others, as left eyes are of right ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from sgm_jax.registration.options import Align
from sgm_jax.statistics.backbone import Forms, flipped, sample
from sgm_jax.statistics.distances import pair_distances
from sgm_jax.statistics.settings import Settings

_REFERENCES = 6  # that each specimen and its mirror image are compared with
_LEAST_CLARITY = 4.0  # of a clear split: the gain is then twice its scatter
_LEAST_GAIN = 0.02  # and more than the noise of the light search


class Chirality(NamedTuple):
    """`other` marks the minority. Unless the split is `clear`, it may well be chance."""

    other: Bool[np.ndarray, " N"]
    clarity: float  # how many times the split outweighs what it leaves unexplained
    gain: float  # the share of a pair's distance that the right side saves

    @property
    def clear(self) -> bool:
        return self.clarity > _LEAST_CLARITY and self.gain > _LEAST_GAIN


def find_chirality(backbones: Sequence[Forms], settings: Settings) -> Chirality:
    """Compare each backbone, and its mirror image, with a few of the others.

    Turned upside down, a left eye passes for a right one. So flat shapes are also compared as
    they lie, and whichever comparison splits them more clearly decides.
    """
    flat = len(backbones[0][0].pose.shift) == 2
    aligns: list[Align] = [] if settings.align == "none" else ["rigid"]
    aligns += ["none"] if flat or not aligns else []
    common = Settings(detail=settings.detail, points=settings.points, unit=settings.unit)
    common = replace(common, effort="fast", cache=settings.cache)
    found = [_split(*_preferences(backbones, replace(common, align=align))) for align in aligns]
    return max(found, key=lambda sides: sides.clarity)


def _preferences(
    backbones: Sequence[Forms], settings: Settings
) -> tuple[Float[np.ndarray, "N references"], Bool[np.ndarray, "N references"]]:
    """The share by which each backbone is nearer to each reference than its mirror image is."""
    count, references = len(backbones), sample(backbones, _REFERENCES)
    pairs = np.stack(np.meshgrid(np.arange(2 * count), references, indexing="ij"), axis=-1)
    both = [*backbones, *map(flipped, backbones)]
    plain, turned = pair_distances(both, pairs.reshape(-1, 2), settings).reshape(2, count, -1)
    return 2 * (turned - plain) / (turned + plain + 1e-2), np.arange(count)[:, None] != references


def _split(
    preferences: Float[np.ndarray, "N references"], usable: Bool[np.ndarray, "N references"]
) -> Chirality:
    """With two sides, a preference is the product of the two specimens' signs: it has rank one."""
    fitted = np.zeros_like(preferences)
    for _ in range(8):  # a reference says nothing about itself, so the fit stands in there
        left, sizes, right = np.linalg.svd(np.where(usable, preferences, fitted), False)
        fitted = sizes[0] * np.outer(left[:, 0], right[0])
    other = left[:, 0] * left[0, 0] < 0
    other = ~other if 2 * other.sum() > len(other) else other
    explained = preferences * np.sign(fitted)
    gain, scatter = explained[usable].mean(), explained[usable].std()
    return Chirality(other, float((gain / (scatter + 1e-6)) ** 2), float(gain))
