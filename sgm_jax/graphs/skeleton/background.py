"""The background of a mask: its colour, and where it lies if the picture has a margin.

Both are told from a few slices, of which an image has one.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Shaped
from scipy import ndimage

Slices = Shaped[np.ndarray, "z y x channels"]
Colour = Shaped[np.ndarray, " channels"]
Colours = Shaped[np.ndarray, "count channels"]
Box = tuple[slice, slice, slice]

WHOLE: Box = np.s_[:, :, :]
SAMPLED_PIXELS = 4001
_GOLDEN = np.arange(SAMPLED_PIXELS) * 0.6180339887 % 1  # falls in step with no grid
# The gaps round a cropped vessel lie along the picture's edge for a third of their outline or
# more, where a vessel meets the edge only with its ends.
MOST_EDGE_CONTACT = 0.25
ROUND = 22  # the slenderness of a disc, with room for its pixels
# The more of a picture some shapes cover, the more slender they must be to pass as its vessels.
SLENDERNESS = 2000  # times the square of the share covered: 20 for a tenth, and 320 for 0.4
FEW_PIECES = 3  # in a slice; a plexus that fills the picture has more gaps
LETTERING_LEVELS = 32  # the smoothed letters round a figure have more shades than this
SMALLEST_PANEL = 16  # pixels a side; a smaller box is a piece of vessel


class Background(NamedTuple):
    colour: Colour
    panel: Box  # all but the margin


def find_background(pixels: Slices) -> Background:
    """The commonest colour, unless that is a margin's, or a vessel's in a tight crop."""
    sides = [*map(_spread, _sides(pixels))]
    colours = _spread(pixels)
    for margin in np.unique([*map(_commonest, sides)], axis=0):
        if found := _panel_within(pixels, margin, colours):
            return found
    colour = _background_colour(pixels, colours, np.concatenate(sides))
    return Background(colour, _within_axes(pixels, colour) or WHOLE)


def contrast_to(colour: Colour, pixels: Shaped[np.ndarray, "*grid channels"]) -> np.ndarray:
    """How far each pixel is from a colour, in the channel where it is farthest."""
    contrast = np.zeros(pixels.shape[:-1], pixels.dtype)
    for channel, level in zip(np.moveaxis(pixels, -1, 0), colour, strict=True):
        apart = np.ascontiguousarray(channel)
        if level or pixels.dtype.kind != "u":
            apart = np.maximum(apart, level) - np.minimum(apart, level)
        np.maximum(contrast, apart, out=contrast)
    return contrast


def _background_colour(pixels: Slices, colours: Colours, border: Colours) -> Colour:
    """Masks are drawn on black or zero, so the darkest colour wins unless it draws vessels."""
    commonest, colours = _commonest(colours), np.concatenate([colours, border])
    darkest = colours[colours.sum(axis=1, dtype=float).argmin()]
    rival = _commonest(border) if (darkest == commonest).all() else commonest
    if (darkest == rival).all():
        return darkest
    dark = _near(darkest, pixels, unlike=rival)
    if (darkest == commonest).all() and not _slender_and_free(dark):
        return darkest
    return rival if _like_vessels(dark) else darkest


def _panel_within(pixels: Slices, margin: Colour, colours: Colours) -> Background | None:
    """A box of another colour, with vessels on it and the margin's colour round it.

    The margin may hold a little else, such as a title, ticks and a colour bar.
    """
    apart = contrast_to(margin, colours)
    others = colours[apart > apart.max() / 8]
    if len(others) == 0:
        return None
    colour = _commonest(others)
    if len(pixels) > 1 and len(others) < len(colours) / 3:  # a thick vessel through a stack
        return None
    glance = _near(colour, pixels[:, ::4, ::4], unlike=margin)  # which settles most pictures
    if not glance.any() or glance[_box_round(glance)].mean() < 1 / 4:
        return None
    filled = _near(colour, pixels, unlike=margin)
    _, rows, columns = panel = _box_round(filled)
    inner = filled[panel]
    if (
        min(inner.shape[1:]) < SMALLEST_PANEL
        or inner.mean() < 0.5
        or inner.sum() < 0.9 * filled.sum()
    ):
        return None
    contrast = contrast_to(colour, pixels[panel])
    drawn = contrast > contrast.max() / 4
    # A box with a round hole is a thick ring of vessel, and so is a light box with a slit.
    if not _like_vessels(drawn) or _slenderness(drawn) < ROUND:
        return None
    lighter = colour[:3].sum(dtype=float) > margin[:3].sum(dtype=float)
    if lighter and _fullness(drawn) > 0.5 and drawn.mean() > 0.1:
        return None
    # On fewer than four sides, a strip as narrow as the vessels is one of them, in a tight crop.
    _, height, width = filled.shape
    strips = [rows.start, height - rows.stop, columns.start, width - columns.stop]
    vessel_width = 2 * drawn.sum() / _perimeters(drawn).sum()
    straight = inner.sum() == filled.sum()
    wide = max(strips) > (2 if straight else 4) * vessel_width
    uncropped = straight and max(strips) and not _meets_edge(drawn)
    if not (min(strips) or wide or uncropped):
        return None
    # Where the line of a figure's axes is smoothed, it tints the outermost pixels.
    top, bottom, left, right = (int(side.all()) for side in _sides(contrast > 0))
    rows = slice(rows.start + top, rows.stop - bottom)
    return Background(colour, np.s_[:, rows, columns.start + left : columns.stop - right])


def _within_axes(pixels: Slices, page: Colour) -> Box | None:
    """The inside of a figure's axes, where the mask's background is that of the page."""
    if len(pixels) > 1 or not page.any():
        return None
    contrast = contrast_to(page, pixels[0])
    drawn = contrast > contrast.max() / 4
    if not drawn.any():
        return None
    rows, columns = (_widest_gap(drawn.sum(axis=axis)) for axis in (1, 0))
    if drawn[rows, columns].size < drawn.size / 10 or not drawn[rows, columns].any():
        return None
    lines = (
        drawn[[rows.start - 1, rows.stop], columns],
        drawn[rows, [columns.start - 1, columns.stop]],
    )
    contrast[rows, columns] = 0
    lettered = len(np.unique(contrast)) > LETTERING_LEVELS  # which a ring of vessel is not
    if not (lettered and all(line.all() for line in lines)):
        return None
    return np.s_[:, rows.start + 1 : rows.stop - 1, columns.start + 1 : columns.stop - 1]


def _like_vessels(shapes: Bool[np.ndarray, "z y x"]) -> bool:
    """Whether these shapes are vessels, and not the gaps between vessels."""
    perimeters = _perimeters(shapes)
    if sum(side.sum() for side in _sides(shapes)) >= MOST_EDGE_CONTACT * perimeters.sum():
        return False
    if np.count_nonzero(perimeters) <= FEW_PIECES * len(shapes):
        return True
    return _slenderness(shapes) > SLENDERNESS * shapes.mean() ** 2


def _slender_and_free(shapes: Bool[np.ndarray, "z y x"]) -> bool:
    """Whether shapes that fill most of the picture are vessels all the same, and not its panel."""
    return not _meets_edge(shapes) and _fullness(shapes) < 1 and _slenderness(shapes) > ROUND


def _slenderness(shapes: Bool[np.ndarray, "z y x"]) -> float:
    """Perimeter² / area: about 20 for a disc, and 4 L / w for a vessel of length L and width w."""
    return np.sum(_perimeters(shapes) ** 2) / shapes.sum()


def _fullness(shapes: Bool[np.ndarray, "z y x"]) -> float:
    """The share of their bounding box that these shapes cover."""
    return shapes[ndimage.find_objects(shapes.view(np.uint8))[0]].mean()


def _perimeters(shapes: Bool[np.ndarray, "z y x"]) -> np.ndarray:
    """For each piece in each slice, the sides of pixels that part it from the rest of the slice."""
    in_slice = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    pieces = ndimage.label(shapes, in_slice)[0]
    pairs = [(pieces[:, 1:], pieces[:, :-1]), (pieces[..., 1:], pieces[..., :-1])]
    owners = [np.maximum(one, other)[one != other] for one, other in pairs]
    return np.bincount(np.concatenate(owners)).astype(float)


def _near(colour: Colour, pixels: Slices, *, unlike: Colour) -> Bool[np.ndarray, "z y x"]:
    """The pixels of a colour, with room for the noise of JPEG."""
    return contrast_to(colour, pixels) <= contrast_to(colour, unlike[None])[0] / 4


def _box_round(filled: Bool[np.ndarray, "z y x"]) -> Box:
    return np.s_[:, _span(filled.sum(axis=(0, 2))), _span(filled.sum(axis=(0, 1)))]


def _span(counts: np.ndarray) -> slice:
    """From the first to the last well-filled row, but for thin lines such as a colour bar's."""
    full = counts >= counts.max() / 2
    broad = ndimage.binary_opening(full, np.ones(1 + np.count_nonzero(full) // 30))
    first, last = np.flatnonzero(broad if broad.any() else full)[[0, -1]]
    return slice(first, last + 1)


def _widest_gap(counts: np.ndarray) -> slice:
    """The rows between the two successive lines that lie farthest apart."""
    lines = np.flatnonzero(counts > 0.7 * counts.max())
    widest = int(np.diff(lines, append=lines[-1]).argmax())
    return slice(lines[widest] + 1, lines[min(widest + 1, len(lines) - 1)])


def _meets_edge(shapes: Bool[np.ndarray, "z y x"]) -> bool:
    return any(side.any() for side in _sides(shapes))


def _sides(slices: np.ndarray) -> list[np.ndarray]:
    return [slices[:, 0], slices[:, -1], slices[:, :, 0], slices[:, :, -1]]


def _spread(pixels: Shaped[np.ndarray, "*grid channels"]) -> Colours:
    grid = pixels.shape[:-1]
    return pixels[np.unravel_index((_GOLDEN * np.prod(grid)).astype(int), grid)]


def _commonest(colours: Colours) -> Colour:
    """The median stands in where noise leaves no colour common."""
    ordered = colours[np.lexsort(colours.T)]
    bounds = np.flatnonzero(np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1), True])
    counts = np.diff(bounds)
    if counts.max() < len(colours) / 10:
        return np.sort(colours, axis=0)[len(colours) // 2]
    return ordered[bounds[counts.argmax()]]
