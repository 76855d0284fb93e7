"""Tables of mesh pairs with known correspondence, and the files that hold their truth."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from sgm_jax.errors import MOST_BYTES, InputError, require_at_most
from sgm_jax.io.meshes import load_mesh
from sgm_jax.io.tables import parse_rows, read_table
from sgm_jax.meshes.mesh import Mesh, MeshPair, pair_by_vertices

PairFiles = tuple[Path, Path, Path | None]  # source, target and truth


def read_pair_table(path: Path) -> list[PairFiles]:
    """The columns `source`, `target` and perhaps `truth`, as paths from the table's folder."""
    table = read_table(path)
    if not table.rows:
        raise InputError(f"{path} lists no pairs.")
    truths = table.column("truth") if table.find("truth") else [""] * len(table.rows)
    return [
        (path.parent / source, path.parent / target, path.parent / truth if truth else None)
        for source, target, truth in zip(
            table.column("source"), table.column("target"), truths, strict=True
        )
    ]


def load_pairs(rows: Iterable[PairFiles]) -> list[MeshPair]:
    """Read each source, target and truth. Pairs with the same target share one `Mesh`.

    With no file of truth, the vertices correspond by number.
    """
    load, pairs = cache(load_mesh), []
    for source_path, target_path, truth_path in rows:
        source, target = load(source_path), load(target_path)
        if truth_path is not None:
            pairs.append(_with_truth(source, target, truth_path, target_path.stem))
        elif len(source.vertices) == len(target.vertices):
            pairs.append(pair_by_vertices(source, target, *[np.arange(len(source.vertices))] * 2))
        else:
            raise InputError(f"{source_path} and {target_path} differ in size, so they need truth.")
    return pairs


def _with_truth(source: Mesh, target: Mesh, path: Path, target_name: str) -> MeshPair:
    """The number of columns tells the layout. All of them count from 1."""
    rows = _read_numbers(path)
    if rows.shape[1] == 4:
        if len(rows) != len(source.vertices):
            raise InputError(f"{path} needs a line for each of {len(source.vertices):,} vertices.")
        triangles = _indices(rows[:, 0], len(target.faces), path)
        return MeshPair(source, target, np.arange(len(rows)), triangles, rows[:, 1:])
    if rows.shape[1] > 2:
        raise InputError(f"{path} has {rows.shape[1]} columns, but truth has 1, 2 or 4.")
    other = path.with_stem(target_name) if rows.shape[1] == 1 else path
    partners = (rows if other == path else _read_numbers(other))[:, -1]
    if len(partners) != len(rows):
        raise InputError(f"{path} and {other} differ in length.")
    own = _indices(rows[:, 0], len(source.vertices), path)
    return pair_by_vertices(source, target, own, _indices(partners, len(target.vertices), other))


def _read_numbers(path: Path) -> np.ndarray:
    try:
        require_at_most(path.stat().st_size, MOST_BYTES, "bytes")
        rows = parse_rows(path.read_bytes().replace(b",", b" "))
        if len(set(rows.sizes.tolist())) != 1 or not np.isfinite(rows.values).all():
            raise InputError("every line must have the same count of finite numbers.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return rows.values.reshape(len(rows.sizes), -1)


def _indices(numbers: np.ndarray, count: int, path: Path) -> np.ndarray:
    if numbers.min() < 1 or numbers.max() > count:
        raise InputError(f"{path} has a number outside 1 to {count}. Is it for another mesh?")
    return numbers.astype(int) - 1
