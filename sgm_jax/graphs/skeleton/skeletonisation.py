"""Thin an image or a volume to curves, by peeling off voxels whose loss changes no topology.

scikit-image's thinning erases some whole vessels: diagonals two pixels wide in 2D, and straight
ones of even width in 3D. This one also visits only the vessels' own voxels, which are few.

A voxel's neighbourhood is a 27-bit number, with bit 9z + 3y + x set where there is vessel.
The test is that of Bertrand and Malandain, A new characterization of 3D simple points (1994).
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Bool, Int

_OFFSETS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


def _bits(chosen: Bool[np.ndarray, " 27"]) -> int:
    return sum(1 << bit for bit in np.flatnonzero(chosen).tolist())


_FACES = _bits(np.abs(_OFFSETS).sum(axis=1) == 1)
_FACES_AND_EDGES = _FACES | _bits(np.abs(_OFFSETS).sum(axis=1) == 2)
_SHIFTS = [
    (3 ** (2 - axis), _bits(side < 1), _bits(side > -1)) for axis, side in enumerate(_OFFSETS.T)
]


def peel(inside: Bool[np.ndarray, "*grid"]) -> Int[np.ndarray, " samples"]:
    """The flat indices of the centre lines, in order. The grid's border must be empty."""
    solid, strides = inside.flatten(), flat_strides(inside.shape)
    around = np.array(list(itertools.product((-1, 0, 1), repeat=inside.ndim))) @ strides
    faces = np.column_stack([strides, -strides]).ravel()
    simple = _is_simple if inside.ndim == 3 else _is_simple(np.arange(512) << 9).take

    def loose(cells: np.ndarray, keep_tips: bool) -> np.ndarray:
        codes = _neighbourhoods(solid, cells, around)
        return cells[simple(codes) & (np.bitwise_count(codes) > keep_tips)]

    def remove(cells: np.ndarray, keep_tips: bool) -> np.ndarray:
        """Voxels whose coordinates have the same parities never touch, so they can go at once."""
        places = np.unravel_index(cells, inside.shape)
        parities = sum((place & 1) << axis for axis, place in enumerate(places))
        for parity in np.flatnonzero(np.bincount(parities)):
            solid[loose(cells[parities == parity], keep_tips)] = False
        return cells[~solid[cells]]

    def uncovered(gone: np.ndarray) -> Iterator[np.ndarray]:
        for face in faces:
            cells = (gone + face)[buried[gone + face]]
            buried[cells] = False
            yield cells

    # Only the surface is visited, so that a thick shape takes no longer than its volume.
    buried = solid.copy()
    for stride in strides:
        buried[stride:] &= solid[:-stride]
        buried[:-stride] &= solid[stride:]
    surface, idle = np.flatnonzero(solid ^ buried), 0
    sides = itertools.cycle(faces)
    while idle < len(faces):
        face = next(sides)
        # Peel where the shape is two voxels thick: a sheet peeled from its flat side frays.
        exposed = surface[~solid[surface + face] & solid[surface - face]]
        # Tips are those that were tips before this layer, or each bump would leave a spur.
        gone = remove(loose(exposed, keep_tips=True), keep_tips=False)
        surface = np.concatenate([surface[solid[surface]], *uncovered(gone)])
        idle = 0 if len(gone) else idle + 1
    cells = np.flatnonzero(solid)
    while len(remove(cells, keep_tips=True)):
        cells = cells[solid[cells]]
    return cells


def flat_strides(shape: tuple[int, ...]) -> Int[np.ndarray, " k"]:
    """How far apart in a flattened grid the neighbours along each axis lie."""
    return np.cumprod([1, *shape[:0:-1]])[::-1]


def _neighbourhoods(
    solid: Bool[np.ndarray, " voxels"], cells: Int[np.ndarray, " n"], steps: np.ndarray
) -> Int[np.ndarray, " n"]:
    codes = np.zeros(len(cells), np.int32)
    for bit, step in enumerate(steps):
        if step:
            codes |= solid[cells + step] * np.int32(1 << bit)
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
