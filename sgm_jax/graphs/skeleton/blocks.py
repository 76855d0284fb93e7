"""Large grids are visited a block at a time, so that no step needs a second copy of them."""

from collections.abc import Callable
from math import prod

import numpy as np

BLOCK_VOXELS = 1 << 25  # eight slices of 2048 × 2048; a step takes some 20 bytes for each voxel
PART_CELLS = 1 << 16  # of a list; their arrays then stay in the processor's cache


def blocks(shape: tuple[int, ...]) -> list[slice]:
    """Successive stretches of the first axis, which together cover it."""
    step = max(BLOCK_VOXELS // prod(shape[1:]), 1)
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def widened(block: slice, margin: int, length: int) -> slice:
    """The block with `margin` more on either side, within an axis of this length."""
    return slice(max(block.start - margin, 0), min(block.stop + margin, length))


def cells_where(voxels: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`np.flatnonzero(test(voxels))`, for a flat array."""
    found = [block.start + np.flatnonzero(test(voxels[block])) for block in blocks(voxels.shape)]
    return np.concatenate(found)


def in_parts(function: Callable[..., np.ndarray], cells: np.ndarray, *more: object) -> np.ndarray:
    """`function(cells, *more)`, for a function that treats each cell by itself."""
    starts = range(0, max(len(cells), 1), PART_CELLS)
    return np.concatenate([function(cells[start : start + PART_CELLS], *more) for start in starts])
