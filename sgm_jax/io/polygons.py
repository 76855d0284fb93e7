"""What the mesh formats share: rows of numbers of any length, and polygons as triangles."""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.errors import InputError
from sgm_jax.limits import LARGEST_COORDINATE
from sgm_jax.meshes.mesh import Mesh, require_size


class Rows(NamedTuple):
    """Row i is the `sizes[i]` values from `starts[i]` on."""

    values: np.ndarray
    starts: Int[np.ndarray, "r"]
    sizes: Int[np.ndarray, "r"]

    def between(self, first: int, end: int) -> "Rows":
        return Rows(self.values, self.starts[first:end], self.sizes[first:end])

    def columns(self, first: int, end: int, what: str) -> np.ndarray:
        _require_lengths(self.sizes >= end, what)
        return self.values[self.starts[:, None] + np.arange(first, end)]

    def split_list(self, what: str) -> tuple["Rows", "Rows"]:
        """The list with which each row starts, as a count and its items, and the row's rest."""
        counts = self.columns(0, 1, what)[:, 0]
        _require_lengths((counts >= 0) & (counts < self.sizes), what)
        counts = counts.astype(np.int64)
        items = Rows(self.values, self.starts + 1, counts)
        return items, Rows(self.values, items.starts + counts, self.sizes - counts - 1)


def _require_lengths(enough: np.ndarray, what: str) -> None:
    if not enough.all():
        raise InputError(f"{what} {enough.argmin() + 1} of the file has too few numbers.")


def rows_of(table: np.ndarray) -> Rows:
    count, width = table.shape
    return Rows(table.ravel(), width * np.arange(count), np.full(count, width))


def parse_rows(text: bytes) -> Rows:
    """The numbers in each line that is not blank."""
    characters = np.frombuffer(b" " + text, dtype=np.uint8)
    blank = characters <= ord(" ")
    words = np.flatnonzero(blank[:-1] & ~blank[1:])
    ends = np.unique(np.r_[0, np.searchsorted(words, np.flatnonzero(characters == 10)), len(words)])
    try:
        values = np.fromstring(text, sep=" ") if len(words) else np.empty(0)
    except ValueError:
        values = np.empty(0)
    if len(values) != len(words):
        raise InputError(f"{_first_non_number(text)!r} stands where a plain number should.")
    return Rows(values, ends[:-1], np.diff(ends))


def _first_non_number(text: bytes) -> str:
    for word in re.finditer(rb"\S+", text):
        if not re.fullmatch(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word[0][:100]):
            return word[0][:20].decode(errors="replace")
    return "something else"


def mesh_of(
    vertices: Float[np.ndarray, "n 3"], polygons: Rows, colours: np.ndarray | None = None
) -> Mesh:
    """A mesh from 0-based polygons, and colours from 0 to 1 or from 0 to 255."""
    if not len(polygons.sizes):
        raise InputError("there are no faces. Make a surface from the points first.")
    if not (fine := (np.abs(vertices) < LARGEST_COORDINATE).all(axis=1)).all():
        raise InputError(f"vertex {fine.argmin() + 1} of the file has no finite position.")
    _require_lengths(polygons.sizes >= 3, "face")
    require_size(len(vertices), int((polygons.sizes - 2).sum()))
    vertices = vertices.astype(np.float64)
    if colours is not None:
        colours = np.nan_to_num(colours.astype(float)).clip(0, 255)
        colours = (colours * (255 if colours.max(initial=0) <= 1 else 1)).round().astype(np.uint8)
    return Mesh(vertices, _triangles(vertices, polygons), colours)


def _triangles(vertices: Float[np.ndarray, "n 3"], polygons: Rows) -> Int[np.ndarray, "f 3"]:
    """A polygon of k corners becomes k − 2 consecutive triangles, in the file's order."""
    firsts = np.r_[0, np.cumsum(polygons.sizes - 2)]
    triangles = np.empty((firsts[-1], 3), dtype=np.int64)
    for size in np.unique(polygons.sizes):
        chosen = np.flatnonzero(polygons.sizes == size)
        corners = polygons.values[polygons.starts[chosen, None] + np.arange(size)]
        known = ((corners >= 0) & (corners < len(vertices)) & (corners == corners.round())).all(1)
        if not known.all():
            cause = f"names a vertex that is not among the {len(vertices):,} of the file"
            raise InputError(f"face {chosen[known.argmin()] + 1} {cause}.")
        places = firsts[chosen, None] + np.arange(size - 2)
        triangles[places] = _fans(vertices, corners.astype(np.int64))
    return triangles


def _fans(vertices: Float[np.ndarray, "n 3"], corners: Int[np.ndarray, "p k"]) -> np.ndarray:
    """Fans about the first corner from which the polygon, which may be concave, does not fold."""
    size = corners.shape[1]
    pattern = np.arange(size - 2)[:, None] * [0, 1, 1] + [0, 1, 2]
    fans, folded = corners[:, pattern], np.arange(len(corners))
    for hub in range(min(size, 32) if size > 3 else 0):
        tried = corners[folded][:, (pattern + hub) % size]
        normals = Mesh(vertices, tried.reshape(-1, 3)).area_vectors().reshape(-1, size - 2, 3)
        flat = (np.einsum("ptk,pk->pt", normals, normals.sum(axis=1)) >= 0).all(axis=1)
        fans[folded[flat]], folded = tried[flat], folded[~flat]
    return fans
