"""Which pixels of an image are vessel: every label, and every colour unlike the background."""

import itertools
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped, UInt8
from scipy import ndimage

from sgm_jax.errors import InputError
from sgm_jax.graphs.skeleton.background import SAMPLED_PIXELS, Slices, contrast_to, find_background
from sgm_jax.graphs.skeleton.blocks import blocks, widened
from sgm_jax.graphs.tracing import COLOURS, UNDEFINED, require_some

Contrast = Shaped[np.ndarray, "z y x"]

SAMPLED_SLICES = 7  # that the background is told from
FEW_LEVELS = 8  # an image of so few was painted, and has no blurred edges
SMALL_LABELS = 32  # no picture for the eye is this dark, so such values are labels
BLUR = 2  # pixels from a blurred edge to the vessel's full contrast

_ABOVE_AND_BELOW, _LEFT_AND_RIGHT = [10, 16], [12, 14]  # among the 27 pixels of a cube
_BESIDE = _ABOVE_AND_BELOW + _LEFT_AND_RIGHT

# A pixel's colour is its red, green and blue as three bits, and all three for any grey.
GREY = 7
TYPES = np.array([UNDEFINED, *COLOURS.values(), UNDEFINED])


class Raster(NamedTuple):
    """Pixels that are read on demand, some slices at a time. An image is one slice."""

    shape: tuple[int, int, int]
    read: Callable[[slice], Slices]
    lossy: bool = False  # JPEG, whose faint pixels are never labels


class Mask(NamedTuple):
    """An image or a stack, with its axes in NumPy's order: (z,) y, x."""

    colours: UInt8[np.ndarray, "*grid"]  # 0 outside the vessels; `TYPES` has each one's type
    spacing: Float[np.ndarray, " k"]


def vessel_colours(
    raster: Raster, only: Int[np.ndarray, " types"] | None = None
) -> UInt8[np.ndarray, "z y x"]:
    """The colour of each pixel of vessel, or `only` of those of some colours, and else 0."""
    depth, parts = raster.shape[0], blocks(raster.shape)
    sampled = np.unique((np.arange(SAMPLED_SLICES) + 0.5) * depth // SAMPLED_SLICES).astype(int)
    background, panel = find_background(
        np.concatenate([_levels(raster.read(slice(z, z + 1))) for z in sampled])
    )

    @lru_cache(1)
    def read(start: int, stop: int) -> tuple[Slices, Contrast]:
        pixels = _levels(raster.read(slice(start, stop)))[panel]
        return pixels, contrast_to(background, pixels)

    contrasts = (read(part.start, part.stop)[1] for part in parts)
    tops, counts = zip(*((each.max(), np.count_nonzero(each)) for each in contrasts), strict=True)
    if not any(counts):
        raise InputError("this mask is empty: every pixel has the same colour.")
    top, fullest = float(max(tops)), widened(parts[np.argmax(counts)], BLUR, depth)
    floor = _noise_floor(read(fullest.start, fullest.stop)[1], top, raster.lossy)

    colours, present = np.zeros(raster.shape, np.uint8), np.zeros(len(TYPES), bool)
    wanted = np.arange(len(TYPES)) * np.isin(TYPES, TYPES if only is None else only)
    for part in parts:
        around = part if floor is not None else widened(part, BLUR, depth)
        pixels, contrast = read(around.start, around.stop)
        own = slice(part.start - around.start, part.stop - around.start)
        inside = (_within_blurred_edges(contrast, top) if floor is None else contrast > floor)[own]
        found = _nearest_colours(pixels[own], inside)
        present[found] = True
        colours[part][panel][inside] = wanted[found]
    if only is not None:
        require_some(only, TYPES[present])
    return colours


def _levels(pixels: Slices) -> Slices:
    """The pixels as numbers whose differences neither wrap round nor are NaN."""
    match pixels.dtype.kind:
        case "b":
            return pixels.astype(np.uint8)
        case "u":
            return pixels
    numbers = pixels.astype(np.promote_types(pixels.dtype, np.float32))
    return np.nan_to_num(numbers, copy=False, posinf=0, neginf=0)


def _nearest_colours(pixels: Slices, inside: Bool[np.ndarray, "z y x"]) -> np.ndarray | int:
    """For the pixels inside, the nearest of the six pure colours, or `GREY`."""
    if pixels.shape[-1] < 3:
        return GREY
    chosen = pixels.reshape(inside.size, -1).compress(inside.ravel(), axis=0)
    channels = np.array(chosen.T[:3], np.float32, order="C")
    low, high = channels.min(axis=0), channels.max(axis=0)
    bits = np.array([1, 2, 4], np.uint8) @ (channels > (low + high) / 2)
    return np.where((high - low > high / 4) & (bits > 0), bits, GREY)


def _noise_floor(contrast: Contrast, top: float, lossy: bool) -> float | None:
    """The contrast above which all is vessel, or None if edges are blurred, as by JPEG."""
    marked = contrast[contrast > 0]
    levels, sparse = len(np.unique(marked)), len(marked) < contrast.size / 2
    small = top <= SMALL_LABELS and (marked % 1 == 0).all()
    may_be_labels = not lossy and (sparse or levels <= SMALL_LABELS)
    if (sparse and small) or (may_be_labels and _faint_is_painted(contrast, top, levels)):
        return 0
    if levels <= FEW_LEVELS and np.mean(contrast > top / 10) < 0.5:
        return top / 10
    visible = contrast > top / 5
    even_background = np.mean(contrast > top / 25) < 0.5 and visible.mean() < 0.35
    two_toned = np.mean((contrast > top / 10) & (contrast < 0.8 * top)) < visible.mean() / 4
    even_vessels = np.sum(_peaks(contrast)[visible] > 0.55 * top) > 0.75 * visible.sum()
    if (even_background or two_toned) and even_vessels:
        return None
    raise InputError(
        "this looks like a photograph, not a mask. Segment it first, so that the vessels "
        "have flat colours on a flat background."
    )


def _faint_is_painted(contrast: Contrast, top: float, levels: int) -> bool:
    """Whether the faint pixels are low labels, and not speckle, a backdrop or a blurred edge."""
    marked, strong = contrast > 0, contrast > top / 2
    faint, around = _neighbours(contrast, marked & ~strong)
    if len(faint) == 0:
        return True
    company = around == faint if levels <= FEW_LEVELS else around > 0
    if np.mean(company.sum(axis=1) == 1) > 0.05:  # speckle
        return False
    if marked.mean() > 0.3:  # as a field of view is, on which the vessels lie
        beside = _neighbours(contrast, strong)[1][:, _BESIDE]
        if np.sum(beside <= top / 10) > 3 * np.sum(beside == 0):
            return False
    own, near = _neighbours(contrast, marked)
    if _is_flat(faint, around) and _is_flat(own, near):
        return True
    # Where each pixel has a label of its own, many are faint, but no more so along the outline.
    outline = own[(near[:, _BESIDE] == 0).any(axis=1)]
    sharp = len(outline) > 0 and np.median(outline) > 0.8 * np.median(own)
    return bool(sharp and np.mean(own <= top / 2) > 0.1)


def _is_flat(own: Shaped[np.ndarray, "count 1"], around: Shaped[np.ndarray, "count 27"]) -> bool:
    """Blur and the ripples of JPEG change from pixel to pixel across a vessel. Labels do not."""
    return all(
        np.sum(around[:, sides] == own) >= 0.5 * np.count_nonzero(around[:, sides])
        for sides in (_ABOVE_AND_BELOW, _LEFT_AND_RIGHT)
    )


def _neighbours(
    contrast: Contrast, chosen: Bool[np.ndarray, "z y x"]
) -> tuple[Shaped[np.ndarray, "count 1"], Shaped[np.ndarray, "count 27"]]:
    """The contrast of a sample of the chosen pixels, and of the cube round each."""
    cells = np.flatnonzero(chosen)
    places = np.unravel_index(cells[:: 1 + len(cells) // SAMPLED_PIXELS], chosen.shape)
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=3))).T
    cubes = np.array(places)[..., None] + steps[:, None]
    clipped = cubes.clip(0, np.reshape(chosen.shape, (3, 1, 1)) - 1)
    return contrast[places][:, None], contrast[tuple(clipped)] * (cubes == clipped).all(axis=0)


def _within_blurred_edges(contrast: Contrast, top: float) -> Bool[np.ndarray, "z y x"]:
    """A vessel ends where it falls to half of its own contrast."""
    peaks = _peaks(contrast)
    return (contrast > top / 5) & (contrast > peaks / np.float32(2)) & (peaks > 0.35 * top)


def _peaks(contrast: Contrast) -> Contrast:
    return ndimage.maximum_filter(
        contrast, 2 * BLUR + 1, axes=(0, 1, 2) if len(contrast) > 1 else (1, 2)
    )
