"""Read meshes from OFF, OBJ, PLY and STL files, keeping the file's own numbering."""

import codecs
import re
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from sgm_jax.errors import InputError
from sgm_jax.io.ply import read_ply, write_ply
from sgm_jax.io.polygons import mesh_of, parse_rows, rows_of
from sgm_jax.io.tables import read_table
from sgm_jax.limits import MOST_BYTES, require_at_most
from sgm_jax.meshes.mesh import Mesh, distinct_rows, require_size
from sgm_jax.runtime.files import atomic_file

_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def load_mesh(path: Path | str) -> Mesh:
    """Read an OFF, OBJ, PLY or STL file.

    Vertices and faces keep the file's order, unused and degenerate ones included. A polygon of
    k corners becomes k − 2 consecutive triangles. STL lists no vertices, so there the distinct
    corners are numbered as they first appear.
    """
    path = Path(path)
    try:
        if path.suffix.lower() not in _READERS:
            raise InputError(f"a mesh's name must end in {', '.join(MESH_SUFFIXES)}.")
        require_at_most(path.stat().st_size, MOST_BYTES, "bytes")
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        mesh = _READERS[path.suffix.lower()](data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    frame = re.search(rb"SPACE=(LPS|RAS)", data[:1000])  # as 3D Slicer marks its models
    return replace(mesh, frame=frame[1].decode() if frame else None)


def save_mesh(mesh: Mesh, path: Path | str, *, overwrite: bool = False) -> None:
    """Write a mesh, with its colours, as binary PLY."""
    if Path(path).suffix.lower() != ".ply":
        raise InputError(f"{path}: meshes are written as PLY, so end the name in .ply.")
    with atomic_file(Path(path), overwrite=overwrite) as scratch:
        write_ply(scratch, mesh)


def _without_comments(data: bytes) -> bytes:
    return re.sub(rb"#[^\n]*", b"", data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))


def _read_off(data: bytes) -> Mesh:
    text = _without_comments(data)
    header = re.match(rb"\s*(?:(?:ST)?(C?)(N?)OFF\s*)?(\d{1,15})[ \t]+(\d{1,15})[ \t\d]*\n", text)
    if header is None:
        raise InputError("this is not a text OFF file: it must start with OFF and the counts.")
    vertex_count, face_count = int(header[3]), int(header[4])
    require_size(vertex_count, face_count)
    rows = parse_rows(text[header.end() :])
    if len(rows.sizes) < vertex_count + face_count:
        announced = f"{vertex_count:,} vertices and {face_count:,} faces"
        raise InputError(f"{announced} are announced, but {len(rows.sizes):,} lines follow.")
    vertices = rows.between(0, vertex_count)
    polygons, _ = rows.between(vertex_count, vertex_count + face_count).split_list("face")
    first = 6 if header[2] else 3
    coloured = header[1] and (vertices.sizes >= first + 3).all()
    colours = vertices.columns(first, first + 3, "vertex") if coloured else None
    return mesh_of(vertices.columns(0, 3, "vertex"), polygons, colours)


def _read_obj(data: bytes) -> Mesh:
    text = b"\n" + _without_comments(data).replace(b"\\\n", b" ")
    require_size(text.count(b"\nv "), text.count(b"\nf "))
    lines = re.findall(rb"\n[ \t]*([vf][ \t]+\S[^\n]*)", text)
    is_vertex = np.fromiter((line[0] == ord("v") for line in lines), bool, len(lines))
    vertices = parse_rows(b"\n".join(line[2:] for line in compress(lines, is_vertex)))
    corners = b"\n".join(line[2:] for line in compress(lines, ~is_vertex))
    polygons = parse_rows(re.sub(rb"(?<=\d)/\S*", b"", corners))
    if len(vertices.sizes) + len(polygons.sizes) != len(lines):
        raise InputError("a line that starts with v or f holds no numbers.")
    # A negative number counts back from the latest vertex.
    latest = np.repeat(np.cumsum(is_vertex)[~is_vertex], polygons.sizes)
    numbers = polygons.values + np.where(polygons.values < 0, latest, -1)
    colours = vertices.columns(3, 6, "vertex") if (vertices.sizes >= 6).all() else None
    return mesh_of(vertices.columns(0, 3, "vertex"), polygons._replace(values=numbers), colours)


def _read_stl(data: bytes) -> Mesh:
    # Binary files may start with "solid" too, but only they hold a zero byte in their count.
    if b"\0" in data[80:84] or not data.lstrip().lower().startswith(b"solid"):
        count = int.from_bytes(data[80:84], "little")
        if len(data) < 84 + count * _STL_TRIANGLE.itemsize:
            raise InputError("this is not an STL file, or it is cut short.")
        require_size(0, count)
        corners = np.frombuffer(data, _STL_TRIANGLE, count, 84)["corners"].reshape(-1, 3)
    else:
        text = data.lower()
        lines = re.findall(rb"[\r\n][ \t]*vertex\s([^\r\n]*)", text)
        corners = parse_rows(b"\n".join(lines)).columns(0, 3, "vertex")
        if len(corners) != 3 * text.count(b"endloop") or b"endsolid" not in text:
            raise InputError("a facet does not have three vertices, or the file is cut short.")
    _, firsts, merged = distinct_rows(corners)
    numbers = np.argsort(np.argsort(firsts))[merged]
    return mesh_of(corners[np.sort(firsts)], rows_of(numbers.reshape(-1, 3)))


_READERS = {".off": _read_off, ".obj": _read_obj, ".ply": read_ply, ".stl": _read_stl}
MESH_SUFFIXES = tuple(_READERS)


def read_vertex_labels(path: Path, count: int) -> np.ndarray:
    """A label for each of `count` vertices: one to a line, or a table's column `label`.

    If the table has a column `vertex`, which counts from 0 or from 1, rows may be in any order.
    """
    table = read_table(path)
    if len(table.header) > 1 or table.find("label"):
        labels = table.column("label")
    else:
        labels = [row[0] for row in table.rows]
        labels = labels if len(labels) == count else [*table.header, *labels]
    if len(labels) != count:
        counts = f"{len(labels):,} labels, but the reference has {count:,} vertices"
        raise InputError(f"{path} has {counts}. Give one for each.")
    if not table.find("vertex"):
        return np.array(labels, dtype=object)
    numbers = table.numbers("vertex")
    if numbers.min() not in (0, 1) or (np.diff(np.sort(numbers)) != 1).any():
        raise InputError(f"{path}: the column vertex must list each vertex once, from 0 or 1.")
    return np.array(labels, dtype=object)[np.argsort(numbers)]
