"""Which pixels of an image are vessel: those of any colour clearly unlike the background."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy import ndimage

from sgm_jax.errors import InputError
from sgm_jax.graphs.tracing import COLOUR_BASE, UNDEFINED, require_some

MOST_LABELS = 8  # an image of so few levels was painted, and has no blurred edges


class Mask(NamedTuple):
    """An image or a stack, with its axes in NumPy's order: (z,) y, x."""

    pixels: Shaped[np.ndarray, "*grid channels"]
    inside: Bool[np.ndarray, "*grid"]
    spacing: Float[np.ndarray, " k"]


def mask_of(
    pixels: Shaped[np.ndarray, "*grid channels"],
    spacing: Float[np.ndarray, " k"],
    only: Int[np.ndarray, " types"] | None = None,
) -> Mask:
    """The vessels of an image, or `only` those of some colours."""
    inside = _foreground(_contrast(pixels))
    if only is not None:
        types = colour_types(pixels[inside])
        require_some(only, types)
        inside[inside] = np.isin(types, only)
    return Mask(pixels, inside, spacing)


def colour_types(colours: Shaped[np.ndarray, "count channels"]) -> Int[np.ndarray, " count"]:
    """The nearest of the six pure colours as a branch type, or none for a shade of grey."""
    if colours.shape[1] < 3:
        return np.full(len(colours), UNDEFINED)
    channels = np.array(colours.T[:3], np.float32)
    low, high = channels.min(axis=0), channels.max(axis=0)
    bits = np.array([1, 2, 4]) @ (channels > (low + high) / 2)
    return np.where(high - low > high / 4, COLOUR_BASE + bits, UNDEFINED)


def _contrast(pixels: Shaped[np.ndarray, "*grid channels"]) -> Shaped[np.ndarray, "*grid"]:
    """How far each pixel is from the background, in the channel where it is farthest."""
    if pixels.dtype.kind == "b":
        pixels = pixels.view(np.uint8)
    elif pixels.dtype.kind != "u":
        pixels = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    contrast = np.zeros(pixels.shape[:-1], pixels.dtype)
    for channel, level in zip(np.moveaxis(pixels, -1, 0), _background(pixels), strict=True):
        channel = np.ascontiguousarray(channel)
        np.maximum(contrast, np.maximum(channel, level) - np.minimum(channel, level), out=contrast)
    return contrast


def _background(pixels: Shaped[np.ndarray, "*grid channels"]) -> Shaped[np.ndarray, " channels"]:
    """The median colour. The border has a third of the vote, in case the shape fills the image."""

    def spread(part: np.ndarray, count: int) -> np.ndarray:
        golden = np.arange(count) * 0.6180339887 % 1  # falls in step with no grid
        grid = part.shape[:-1]
        return part[np.unravel_index((golden * np.prod(grid)).astype(int), grid)]

    sides = [pixels[..., [0, -1], :], pixels[..., [0, -1], :, :]]
    votes = np.concatenate([spread(pixels, 4001), *(spread(side, 1000) for side in sides)])
    return np.sort(votes, axis=0)[len(votes) // 2]


def _foreground(contrast: Shaped[np.ndarray, "*grid"]) -> Bool[np.ndarray, "*grid"]:
    levels = np.unique(contrast[contrast > 0])
    if len(levels) == 0:
        raise InputError("this mask is empty: every pixel has the same colour.")
    top = float(levels[-1])
    if len(levels) <= MOST_LABELS or (top <= 4 * MOST_LABELS and contrast.dtype.kind == "u"):
        inside = contrast > (0 if top <= 4 * MOST_LABELS else top / 10)
        if inside.mean() < 0.5 or len(levels) == 1:
            return inside
    # Edges are blurred, as by JPEG: a vessel ends where it falls to half of its own contrast.
    peaks = ndimage.maximum_filter(contrast, size=5)
    visible = contrast > top / 5
    even_background = np.mean(contrast > top / 25) < 0.5
    even_vessels = np.mean(peaks[visible] > 0.55 * top) > 0.75
    if even_background and even_vessels and visible.mean() < 0.35:
        return visible & (contrast > peaks / np.float32(2)) & (peaks > 0.35 * top)
    inside = contrast > 0
    if inside.mean() < 0.35 and np.mean(peaks[inside] == contrast[inside]) > 0.5:
        return inside  # many labels, each flat
    raise InputError(
        "this looks like a photograph, not a mask. Segment it first, so that the vessels "
        "have flat colours on a flat background."
    )
