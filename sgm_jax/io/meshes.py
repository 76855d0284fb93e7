"""Meshes as OFF, OBJ, PLY and STL files, with the file's own numbering."""

import codecs
import re
import struct
from array import array
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.errors import LARGEST_COORDINATE, MOST_BYTES, InputError, require_at_most
from sgm_jax.io.tables import Rows, parse_rows, read_table, rows_of
from sgm_jax.meshes.mesh import Mesh, distinct_rows, require_size
from sgm_jax.runtime.files import atomic_file

# PLY's names for the types of `struct`.
_TYPES = {np.dtype(code).name: code for code in "bBhHiIqQefd"}
_TYPES |= {"char": "b", "short": "h", "int": "i", "float": "f", "double": "d"}
_TYPES |= {"uchar": "B", "ushort": "H", "uint": "I"}
_FULL_COLOUR = {"B": 255, "H": 65535}

_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def mesh_of(
    vertices: Float[np.ndarray, "n 3"], polygons: Rows, colours: np.ndarray | None = None
) -> Mesh:
    """A mesh from 0-based polygons, and colours from 0 to 1 or from 0 to 255."""
    if not (polygons.sizes >= 3).any():
        raise InputError("there are no faces. Make a surface from the points first.")
    require_size(len(vertices), int(np.maximum(polygons.sizes - 2, 0).sum()))
    placed = (np.abs(vertices) < LARGEST_COORDINATE).all(axis=1)
    # Scanners leave NaN where they saw nothing. Such a vertex keeps its number, and no face has it.
    vertices = np.where(placed[:, None], vertices, vertices[placed][:1].sum(axis=0)).astype(float)
    faces = _triangles(vertices, polygons)
    if not placed[faces].all():
        unplaced = faces[~placed[faces]].min()
        raise InputError(f"vertex {unplaced + 1} of the file has no finite position.")
    if colours is not None:
        colours = np.nan_to_num(colours.astype(float)).clip(0, 255)
        colours = (colours * (255 if colours.max(initial=0) <= 1 else 1)).round().astype(np.uint8)
    return Mesh(vertices, faces, colours)


def _triangles(vertices: Float[np.ndarray, "n 3"], polygons: Rows) -> Int[np.ndarray, "f 3"]:
    """A polygon of k corners becomes k − 2 consecutive triangles, in the file's order."""
    firsts = np.r_[0, np.cumsum(np.maximum(polygons.sizes - 2, 0))]
    triangles = np.empty((firsts[-1], 3), dtype=np.int64)
    for size in np.unique(polygons.sizes[polygons.sizes >= 3]):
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


_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_CUT_SHORT = "the file ends before all that its header announces."


class Property(NamedTuple):
    name: str
    code: str
    count_code: str | None  # of a list


class Element(NamedTuple):
    name: str
    length: int
    properties: list[Property]


def read_ply(data: bytes) -> Mesh:
    end = re.search(rb"end_header[ \t\r]*\n", data)
    if not data.lstrip().startswith(b"ply") or end is None:
        raise InputError("this is not a PLY file: it has no header.")
    order, elements = _header(data[: end.start()].decode("latin-1"))
    lengths = {element.name: element.length for element in elements}
    require_size(lengths.get("vertex", 0), lengths.get("face", 0))
    while elements and elements[-1].name not in ("vertex", "face", "tristrips"):
        elements.pop()
    body = data[end.end() :]
    tables = _binary_tables(body, elements, order) if order else _text_tables(body, elements)
    vertex = tables.get("vertex", {})

    def stacked(*names: str) -> np.ndarray | None:
        if not vertex.keys() >= set(names):
            return None
        return np.hstack([vertex[name].columns(0, 1, "vertex") for name in names])

    if (points := stacked("x", "y", "z")) is None:
        raise InputError("the vertices have no x, y and z.")
    faces, strips = (_corners(tables.get(name, {})) for name in ("face", "tristrips"))
    polygons = _with_strips(faces, strips) if len(strips.sizes) else faces
    prefix = "diffuse_" if "diffuse_red" in vertex else ""
    colours = stacked(f"{prefix}red", f"{prefix}green", f"{prefix}blue")
    if colours is not None:
        properties = next(element for element in elements if element.name == "vertex").properties
        code = next(each.code for each in properties if each.name == f"{prefix}red")
        if code == "B" or (code == "H" and colours.max() > 255):  # some widen bytes unscaled
            colours = colours / _FULL_COLOUR[code]
    return mesh_of(points, polygons, colours)


def _corners(table: dict[str, Rows]) -> Rows:
    return table.get("vertex_indices") or table.get("vertex_index") or rows_of(np.empty((0, 3)))


def _with_strips(faces: Rows, strips: Rows) -> Rows:
    """The faces, and then a triangle for each three successive corners of a strip. −1 ends one."""
    lists = zip(strips.starts, strips.sizes, strict=True)
    corners = np.concatenate([[*strips.values[at : at + size], -1] for at, size in lists])
    places = np.arange(len(corners))
    odd = (places - np.maximum.accumulate(np.where(corners < 0, places, -1))) % 2 == 0
    triples = np.lib.stride_tricks.sliding_window_view(np.append(corners, [-1, -1]), 3)
    triples = np.where(odd[:, None], triples[:, [1, 0, 2]], triples)  # all wind the same way
    added = rows_of(triples[(triples >= 0).all(axis=1)])
    added = added._replace(starts=added.starts + len(faces.values))
    return Rows(*map(np.concatenate, zip(faces, added, strict=True)))


def _header(text: str) -> tuple[str, list[Element]]:
    order, elements = "", list[Element]()
    for line in text.split("\n"):
        match line.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, length] if length.isdecimal() and len(length) < 15:
                elements.append(Element(name, int(length), []))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(Property(name, _TYPES[kind], None))
            case ["property", "list", count, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(count, "f") not in "efd"
            ):
                elements[-1].properties.append(Property(name, _TYPES[kind], _TYPES[count]))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"the header's line {line.strip()[:60]!r} is not understood.")
    return order, [element for element in elements if element.length and element.properties]


def _text_tables(body: bytes, elements: list[Element]) -> dict[str, dict[str, Rows]]:
    lines, tables, first = parse_rows(body), {}, 0
    for element in elements:
        rows = lines.between(first, first + element.length)
        if len(rows.sizes) < element.length:
            raise InputError(_CUT_SHORT)
        tables[element.name], first = _properties(rows, element), first + element.length
    return tables


def _properties(rows: Rows, element: Element) -> dict[str, Rows]:
    table = {}
    for name, _, count_code in element.properties:
        if count_code:
            table[name], rows = rows.split_list(element.name)
        else:
            table[name] = rows._replace(sizes=np.minimum(rows.sizes, 1))
            rows = Rows(rows.values, rows.starts + 1, rows.sizes - 1)
    return table


def _binary_tables(body: bytes, elements: list[Element], order: str) -> dict[str, dict[str, Rows]]:
    tables, offset = {}, 0
    try:
        for element in elements:
            rows, offset = _binary_rows(body, offset, element, order)
            tables[element.name] = _properties(rows, element)
    except struct.error:
        raise InputError(_CUT_SHORT) from None
    return tables


def _binary_rows(body: bytes, offset: int, element: Element, order: str) -> tuple[Rows, int]:
    """Read at once if every record is laid out like the first, and else one by one."""
    fields = _record_fields(body, offset, element, order)
    layout = np.dtype([("", order + code, (count,)) for code, count, _ in fields])
    end = offset + element.length * layout.itemsize
    if end <= len(body):
        records = np.frombuffer(body, layout, element.length, offset)
        columns = [records[name] for name in layout.names or ()]
        counts = [column for column, field in zip(columns, fields, strict=True) if field[2]]
        if all((column == column[0]).all() for column in counts):
            with np.errstate(invalid="ignore"):  # a signalling NaN is refused later
                return rows_of(np.hstack(columns, dtype=float)), end
    values, starts = array("d"), [0]
    for _ in range(element.length):
        fields = _record_fields(body, offset, element, order)
        codes = order + "".join(f"{count}{code}" for code, count, _ in fields)
        values.extend(struct.unpack_from(codes, body, offset))
        starts.append(len(values))
        offset += struct.calcsize(codes)
    return Rows(np.array(values), np.array(starts[:-1]), np.diff(starts)), offset


def _record_fields(
    body: bytes, offset: int, element: Element, order: str
) -> list[tuple[str, int, bool]]:
    """For each field of one record: its type, how many values it has, and if it is a count."""
    fields = []
    for _, code, count_code in element.properties:
        count = 1
        if count_code:
            (count,) = struct.unpack_from(order + count_code, body, offset)
            fields.append((count_code, 1, True))
            offset += struct.calcsize(order + count_code)
        fields.append((code, count, False))
        offset += count * struct.calcsize(order + code)
        if count < 0 or offset > len(body):
            raise InputError(_CUT_SHORT)
    return fields


def write_ply(path: Path, mesh: Mesh) -> None:
    """Write binary PLY, with the mesh's colours and frame if it has them."""
    fields = [(axis, "double") for axis in "xyz"]
    columns = list(mesh.vertices.T)
    if mesh.colours is not None:
        fields += [(channel, "uchar") for channel in ("red", "green", "blue")]
        columns += list(mesh.colours.T)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *([f"comment SPACE={mesh.frame}"] if mesh.frame else []),
        f"element vertex {len(mesh.vertices)}",
        *(f"property {kind} {name}" for name, kind in fields),
        f"element face {len(mesh.faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    vertices = np.rec.fromarrays(columns, np.dtype([(name, "<" + _TYPES[k]) for name, k in fields]))
    faces = np.rec.fromarrays(
        [np.full(len(mesh.faces), 3), *mesh.faces.T], np.dtype("u1,<i4,<i4,<i4")
    )
    path.write_bytes("\n".join(header).encode() + vertices.tobytes() + faces.tobytes())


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
    header = re.match(rb"\s*(?:((?:ST|C|N){0,3})OFF\s*)?(\d{1,15})[ \t]+(\d{1,15})[ \t\d]*\n", text)
    if header is None:
        raise InputError("this is not a text OFF file: it must start with OFF and the counts.")
    vertex_count, face_count = int(header[2]), int(header[3])
    require_size(vertex_count, face_count)
    rows = parse_rows(text[header.end() :])
    if len(rows.sizes) < vertex_count + face_count:
        announced = f"{vertex_count:,} vertices and {face_count:,} faces"
        raise InputError(f"{announced} are announced, but {len(rows.sizes):,} lines follow.")
    vertices = rows.between(0, vertex_count)
    polygons, _ = rows.between(vertex_count, vertex_count + face_count).split_list("face")
    first = 6 if b"N" in (header[1] or b"") else 3  # normals come before colours
    coloured = b"C" in (header[1] or b"") and (vertices.sizes >= first + 3).all()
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
