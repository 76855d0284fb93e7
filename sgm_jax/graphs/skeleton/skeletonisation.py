"""Thin an image or a volume to curves, by peeling off voxels whose loss changes no topology.

scikit-image's thinning erases some whole vessels: diagonals two pixels wide in 2D, and straight
ones of even width in 3D. This one also visits only the vessels' own voxels, which are few.

A voxel's neighbourhood is a 27-bit number, with bit 9z + 3y + x set where there is vessel.
The test is that of Bertrand and Malandain, A new characterization of 3D simple points (1994).
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Bool, Int, UInt8

from sgm_jax.graphs.skeleton.blocks import blocks, cells_where, in_parts

_PEELED, _SURFACE, _BURIED = 1, 2, 3  # what has become of a voxel of the shape
_OFFSETS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


def _bits(chosen: Bool[np.ndarray, " 27"]) -> int:
    return sum(1 << bit for bit in np.flatnonzero(chosen).tolist())


_FACES = _bits(np.abs(_OFFSETS).sum(axis=1) == 1)
_FACES_AND_EDGES = _FACES | _bits(np.abs(_OFFSETS).sum(axis=1) == 2)
_SHIFTS = [
    (3 ** (2 - axis), _bits(side < 1), _bits(side > -1)) for axis, side in enumerate(_OFFSETS.T)
]


def peel(grid: UInt8[np.ndarray, "*grid"]) -> Int[np.ndarray, " samples"]:
    """The flat indices of the centre lines, in order, of a grid of 0 and 1 with an empty border.

    The grid may fill the memory, so it is worked on in place. What was 1 stays above 0.
    """
    state, strides = grid.reshape(-1), flat_strides(grid.shape)
    around = np.array(list(itertools.product((-1, 0, 1), repeat=grid.ndim))) @ strides
    faces = np.column_stack([strides, -strides]).ravel()
    simple = _is_simple if grid.ndim == 3 else _is_simple(np.arange(512) << 9).take

    def solid(cells: np.ndarray) -> np.ndarray:
        return state.take(cells) > _PEELED

    def exposed(cells: np.ndarray, face: int) -> np.ndarray:
        """Peel where the shape is two voxels thick: a sheet peeled from its flat side frays."""
        return cells[solid(cells - face) > solid(cells + face)]

    def loose(cells: np.ndarray, keep_tips: bool) -> np.ndarray:
        codes = _neighbourhoods(solid, cells, around)
        return cells[simple(codes) & (np.bitwise_count(codes) > keep_tips)]

    def parities_of(cells: np.ndarray) -> np.ndarray:
        places = np.unravel_index(cells, grid.shape)
        return np.asarray(sum((place & 1) << axis for axis, place in enumerate(places)), np.uint8)

    def remove(cells: np.ndarray, keep_tips: bool) -> np.ndarray:
        """Voxels whose coordinates have the same parities never touch, so they can go at once."""
        parities = in_parts(parities_of, cells)
        for parity in np.flatnonzero(np.bincount(parities)):
            state[in_parts(loose, cells[parities == parity], keep_tips)] = _PEELED
        return cells[~solid(cells)]

    def uncovered(gone: np.ndarray) -> Iterator[np.ndarray]:
        for face in faces:
            cells = (gone + face)[state[gone + face] == _BURIED]
            state[cells] = _SURFACE
            yield cells

    # Only the surface is visited, so that a thick shape takes no longer than its volume.
    surface, idle = _mark_surface(state, faces), 0
    sides = itertools.cycle(faces)
    while idle < len(faces):
        # Tips are those that were tips before this layer, or each bump would leave a spur.
        layer = in_parts(loose, in_parts(exposed, surface, next(sides)), True)
        gone = remove(layer, keep_tips=False)
        surface = surface[solid(surface)]
        surface = np.concatenate([surface, *uncovered(gone)])
        idle = 0 if len(gone) else idle + 1
    cells = cells_where(state, lambda block: block > _PEELED)
    while len(remove(cells, keep_tips=True)):
        cells = cells[solid(cells)]
    return cells


def _mark_surface(state: UInt8[np.ndarray, " voxels"], faces: np.ndarray) -> Int[np.ndarray, " n"]:
    """Mark each voxel of the shape as buried or as surface, and list the latter."""
    for block in blocks(state.shape):
        cells = block.start + np.flatnonzero(state[block] > 0)
        buried = np.all([state[cells + face] > 0 for face in faces], axis=0)
        state[cells] = np.where(buried, _BURIED, _SURFACE)
    return cells_where(state, lambda block: block == _SURFACE)


def flat_strides(shape: tuple[int, ...]) -> Int[np.ndarray, " k"]:
    """How far apart in a flattened grid the neighbours along each axis lie."""
    return np.cumprod([1, *shape[:0:-1]])[::-1]


def _neighbourhoods(
    solid: Callable[[np.ndarray], np.ndarray], cells: Int[np.ndarray, " n"], steps: np.ndarray
) -> Int[np.ndarray, " n"]:
    codes = np.zeros(len(cells), np.int32)
    for bit, step in enumerate(steps):
        if step:
            codes |= solid(cells + step) * np.int32(1 << bit)
    return codes


def _is_simple(codes: Int[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    """Whether the centre touches exactly one piece of vessel and one piece of background."""
    codes, which = np.unique(codes, return_inverse=True)
    empty = ~codes & _FACES_AND_EDGES
    open_faces = empty & _FACES
    one_vessel = _flood(codes, codes, _to_corners) == codes
    one_background = _flood(open_faces, empty, _to_faces) & _FACES == open_faces
    return (one_vessel & one_background & (codes != 0) & (open_faces != 0))[which]


def _flood(starts: np.ndarray, within: np.ndarray, spread: Callable) -> np.ndarray:
    """The bits of `within` that are connected to the lowest bit of `starts`."""
    reached = starts & -starts
    while ((further := spread(reached) & within) != reached).any():
        reached = further
    return reached


def _to_corners(bits: np.ndarray) -> np.ndarray:
    for shift, may_rise, may_fall in _SHIFTS:
        bits = bits | (bits & may_rise) << shift | (bits & may_fall) >> shift
    return bits


def _to_faces(bits: np.ndarray) -> np.ndarray:
    reached = bits
    for shift, may_rise, may_fall in _SHIFTS:
        reached = reached | (bits & may_rise) << shift | (bits & may_fall) >> shift
    return reached
