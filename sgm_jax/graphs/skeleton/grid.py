"""The grid of cells in which a mask is thinned: near to cubes, and without holes."""

from functools import lru_cache

import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy import ndimage
from scipy.spatial import KDTree

from sgm_jax.errors import MOST_SAMPLES, require_at_most
from sgm_jax.geometry.components import component_labels
from sgm_jax.graphs.skeleton.blocks import blocks, widened
from sgm_jax.graphs.skeleton.masks import Mask
from sgm_jax.graphs.skeleton.skeletonisation import flat_strides

Grid = UInt8[np.ndarray, "*grid"]  # above 0 in a vessel, with an empty border
Axes = list[Float[np.ndarray, " cells"]]  # along each axis, the cells' centres in pixels

LARGEST_PINHOLE = 4  # pixels
MOST_STRETCH = 10  # cells that a pixel is cut into along its longest side
MOST_CELLS = 150_000_000  # that cutting may give
MOST_VESSEL_VOXELS = 200_000_000  # thinning lists those of the surface, at some 20 bytes each
VOXELS_PER_RUN = 50  # more runs of vessel than one in so many voxels are noise, which thins slowly


def even_axes(mask: Mask) -> tuple[Axes, Float[np.ndarray, " k"]]:
    """The axes of cells that cover the vessels, and a cell's sides.

    The cells are cubes, or as near to that as memory allows. Thinning favours one side, so each
    axis starts from the end that the mask itself decides: a flipped mask gives the flipped graph.
    """
    profiles = _profiles(mask.colours)
    bounds = np.array([np.flatnonzero(profile)[[0, -1]] for profile in profiles])
    sizes = np.diff(bounds)[:, 0] + 1
    stretches = np.minimum(mask.spacing / mask.spacing.min(), MOST_STRETCH)
    room = max(MOST_CELLS / sizes.prod(), 1)
    if stretches.prod() > room:
        stretches **= np.log(room) / np.log(stretches.prod())
    axes = []
    for profile, (first, last), size, stretch in zip(
        profiles, bounds, sizes, stretches, strict=True
    ):
        offsets = (np.arange(np.floor(size * stretch + 0.49)) + 0.5) / stretch - 0.5
        offsets += 1e-6 * (stretch > 1)  # no centre on the border of two pixels
        counts = profile[first : last + 1].tolist()
        axes.append(first + offsets if counts <= counts[::-1] else last - offsets)
    return axes, mask.spacing / stretches


def _profiles(colours: UInt8[np.ndarray, "*grid"]) -> list[Int[np.ndarray, " length"]]:
    """Along each axis, how many voxels of vessel each layer has. Too many are refused."""
    profiles, runs = [np.zeros(length, int) for length in colours.shape], 0
    for block in blocks(colours.shape):
        inside = colours[block] > 0
        runs += int(np.count_nonzero(inside[..., 1:] > inside[..., :-1]))
        for axis, profile in enumerate(profiles):
            others = tuple(np.delete(range(inside.ndim), axis))
            profile[slice(None) if axis else block] += inside.sum(axis=others, dtype=np.uint32)
    most_runs = max(MOST_SAMPLES, colours.size // VOXELS_PER_RUN)
    require_at_most(runs, most_runs, "runs of vessel pixels")
    require_at_most(profiles[0].sum(), MOST_VESSEL_VOXELS, "voxels of vessel")
    return profiles


def grid_of(mask: Mask, axes: Axes) -> Grid:
    """The mask at these cells."""
    first, *others = (np.rint(axis).astype(int) for axis in axes)
    grid = np.zeros([len(axis) + 2 for axis in axes], np.uint8)
    inner = grid[(slice(1, -1),) * grid.ndim]
    for block in blocks((len(first), *np.maximum(mask.colours.shape, grid.shape)[1:].tolist())):
        colours = mask.colours[first[block]]
        for axis, source in enumerate(others, start=1):
            colours = colours.take(source, axis)
        inner[block] = colours > 0
    return grid


def fill_holes(grid: Grid) -> int:
    """Fill, in place, pinholes or in 3D cavities, round which thinning would leave knots.

    The gaps of each block are numbered, and joined to those that they touch in the block before.
    Returns the number of holes.
    """
    parts = blocks(grid.shape)

    @lru_cache(1)
    def gaps(part: int) -> tuple[np.ndarray, int, np.ndarray]:
        """The number of each cell's gap, their count, and the cells of all but 1, the outside."""
        labels, count = ndimage.label(grid[parts[part]] == 0)
        return labels, count, np.flatnonzero(labels > 1)

    starts, sizes, links, before = [0], [], [np.zeros((0, 2), int)], np.zeros(0, int)
    for part in range(len(parts)):
        labels, count, inner = gaps(part)
        sizes.append(np.bincount(labels.take(inner), minlength=count + 1))
        if part:
            touching = (before > 0) & (labels[0] > 0) & ((before > 1) | (labels[0] > 1))
            pairs = np.column_stack([before[touching], labels[0][touching]])
            links.append(np.unique(np.vstack([pairs, [1, 1]]), axis=0) + starts[-2:])
        before = labels[-1].copy()
        starts.append(starts[-1] + count + 1)
    wholes = component_labels(starts[-1], np.concatenate(links))
    size = np.bincount(wholes, np.concatenate(sizes))
    holes = (size > 0) & ((size <= LARGEST_PINHOLE) | (grid.ndim == 3))
    holes[wholes[1]] = False
    for part in reversed(range(len(parts))):
        if (filled := holes[wholes[starts[part] : starts[part + 1]]]).any():
            labels, _, inner = gaps(part)
            grid[parts[part]].put(inner[filled[labels.take(inner)]], 1)
    return int(holes.sum())


def depths(
    grid: Grid, places: Int[np.ndarray, "count k"], sides: Float[np.ndarray, " k"]
) -> Float[np.ndarray, " count"]:
    """How far these cells lie from the mask's edge: a distance transform, for them alone.

    The edge is sought near each cell's block, and then further for the cells that lie deeper.
    """
    found = np.full(len(places), np.inf)
    for block in blocks(grid.shape):
        cells = np.flatnonzero((places[:, 0] >= block.start) & (places[:, 0] < block.stop))
        margin = 4
        while len(cells):
            near = widened(block, margin, len(grid))
            edge = _rim(grid[near] > 0) + np.eye(grid.ndim, dtype=int)[0] * near.start
            tree = KDTree(sides * edge, leafsize=32, balanced_tree=False, compact_nodes=False)
            found[cells] = tree.query(sides * places[cells])[0]
            layers = places[cells, 0]
            below = layers - near.start if near.start else np.inf
            above = near.stop - 1 - layers if near.stop < len(grid) else np.inf
            cells, margin = cells[found[cells] > sides[0] * np.minimum(below, above)], 2 * margin
    return found - sides.min() / 2


def _rim(inside: np.ndarray) -> Int[np.ndarray, "count k"]:
    """The cells outside that touch one inside."""
    flat, rim = inside.ravel(), np.zeros(inside.size, bool)
    for stride in flat_strides(inside.shape):
        rim[stride:] |= flat[:-stride]
        rim[:-stride] |= flat[stride:]
    return np.column_stack(np.unravel_index(np.flatnonzero(rim > flat), inside.shape))
