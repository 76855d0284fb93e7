"""Mesh files as programs write them, damaged ones, and the limits."""

import struct
from contextlib import suppress

import numpy as np
import pytest

from sgm_jax import InputError, Mesh, load_mesh, save_mesh
from sgm_jax.io.mesh_truth import load_pairs, read_pair_table

# A pyramid on a square base, which is one quad, and a vertex that nothing uses.
VERTICES = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [9, 9, 9], [0.5, 0.5, 1]])
POLYGONS = [[0, 1, 5], [0, 3, 2, 1], [1, 2, 5], [2, 3, 5], [3, 0, 5]]
FACES = [[0, 1, 5], [0, 3, 2], [0, 2, 1], [1, 2, 5], [2, 3, 5], [3, 0, 5]]


def lines(rows, before="", after=""):
    return "".join(f"{before}{' '.join(map(str, row))}{after}\n" for row in rows)


def ply_header(layout):
    vertex = "element vertex 6\n" + lines([["property double", axis] for axis in "xyz"])
    face = "element face 5\nproperty list uchar int vertex_indices\n"
    return f"ply\nformat {layout} 1.0\ncomment hello\n{vertex}{face}end_header\n"


def binary_ply(order, layout, index="i"):
    faces = b"".join(struct.pack(f"{order}B{len(row)}{index}", len(row), *row) for row in POLYGONS)
    return ply_header(layout).encode() + VERTICES.astype(f"{order}f8").tobytes() + faces


COUNTED = [[len(row), *row] for row in POLYGONS]
OFF = "OFF\n6 5 0\n" + lines(VERTICES) + lines(COUNTED)
SEAMS = [[f"{at + 1}/{1 + number % 2}/1" for at in row] for number, row in enumerate(POLYGONS)]
OBJ = lines(VERTICES, "v ") + "vt 0 0\nvt 1 1\nvn 0 0 1\n"
FILES = {
    "plain.off": OFF,
    "windows.OFF": "\ufeff# é\r\n" + OFF.replace("\n", " # note\r\n\r\n").replace(" ", "\t"),
    "joined.off": OFF.replace("OFF\n", "OFF"),
    "coloured.off": "COFF\n6 5 0\n"
    + lines(VERTICES, "", " 255 0 9 255")
    + lines(COUNTED, "", " 1 1 1"),
    "normals and coloured.off": "NCOFF\n6 5 0\n"
    + lines(VERTICES, "", " 0 0 1 255 0 9 255")
    + lines(COUNTED),
    "two corners.off": OFF.replace("6 5 0", "6 6 0").replace("4 0 3", "2 0 1\n4 0 3"),
    "seams.obj": OBJ
    + "g one\n"
    + lines(SEAMS[:2], "f ")
    + "g two\nusemtl x\n"
    + lines(SEAMS[2:], "f "),
    "negative.obj": OBJ + lines([[at - 6 for at in row] for row in POLYGONS], "f "),
    "text.ply": ply_header("ascii") + lines(VERTICES) + lines(COUNTED),
    "little.ply": binary_ply("<", "binary_little_endian"),
    "big.ply": binary_ply(">", "binary_big_endian"),
    "64 bits.ply": binary_ply("<", "binary_little_endian", "q").replace(b" int ", b" int64 "),
    "coloured in 16 bits.ply": ply_header("ascii").replace(
        "z\n", "z\n" + lines(zip(["red", "green", "blue"]), "property ushort ")
    )
    + lines(VERTICES, "", " 65535 0 2313")
    + lines(COUNTED),
}
CORNERS = VERTICES[FACES]
FACETS = (
    f"facet normal 0 0 0\nouter loop\n{lines(c, 'vertex ')}endloop\nendfacet\n" for c in CORNERS
)
STL = {
    "text.stl": f"solid a\n{''.join(FACETS)}endsolid a\n",
    "binary.stl": b"solid, yet binary".ljust(80)
    + struct.pack("<I", 6)
    + b"".join(struct.pack("<12fH", 0, 0, 0, *corners.ravel(), 0) for corners in CORNERS),
}


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_numbers_are_those_of_the_file(tmp_path, name):
    mesh = load_mesh(written(tmp_path, name, FILES[name]))
    np.testing.assert_array_equal(mesh.vertices, VERTICES)
    np.testing.assert_array_equal(mesh.faces, FACES)
    assert (
        mesh.colours.tolist() == [[255, 0, 9]] * 6 if "coloured" in name else mesh.colours is None
    )


@pytest.mark.parametrize("name", STL)
def test_stl_corners_are_joined_and_numbered_as_they_appear(tmp_path, name):
    mesh = load_mesh(written(tmp_path, name, STL[name]))
    np.testing.assert_array_equal(mesh.vertices, VERTICES[[0, 1, 5, 3, 2]])
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], CORNERS)


def test_an_unused_vertex_at_nan_keeps_its_number(tmp_path):
    mesh = load_mesh(written(tmp_path, "a.ply", FILES["text.ply"].replace("9.0", "nan")))
    np.testing.assert_array_equal(mesh.faces, FACES)
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], CORNERS)
    assert np.isfinite(mesh.vertices).all()


def test_the_triangles_of_strips_all_wind_one_way(tmp_path):
    header = ply_header("ascii").replace("face 5", "tristrips 1")
    mesh = load_mesh(written(tmp_path, "a.ply", header + lines(VERTICES) + "8 1 0 2 3 -1 0 1 5"))
    assert mesh.faces.tolist() == [[1, 0, 2], [2, 0, 3], [0, 1, 5]]


def test_a_concave_polygon_keeps_its_area(tmp_path):
    ell = [[2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0]]
    assert load_mesh(written(tmp_path, "l.obj", lines(ell, "v ") + "f 1 2 3 4 5 6")).area == 3


def test_a_saved_mesh_comes_back_exactly(tmp_path):
    colours = np.arange(18, dtype=np.uint8).reshape(6, 3) % 2  # dark, and not shares of 1
    mesh = Mesh(VERTICES / 3, np.array(FACES), colours, "RAS")
    save_mesh(mesh, tmp_path / "a.ply")
    np.testing.assert_equal(vars(load_mesh(tmp_path / "a.ply")), vars(mesh))
    with pytest.raises(InputError, match="exists"):
        save_mesh(mesh, tmp_path / "a.ply")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.off", OFF[:-9], "lines follow"),
        ("a.off", OFF.replace("3 0 1 5", "3 0 1 6"), "face 1 names a vertex"),
        ("a.off", OFF.replace("0.5", "nan"), "vertex 6"),
        ("a.off", OFF.replace("0.5", "0,5"), "0,5"),
        ("a.off", "OFF\n9000000000 1 0\n", "limit of 3,000,000"),
        ("a.ply", ply_header("ascii").replace("face 5", "face 900000000"), "limit"),
        ("a.ply", FILES["little.ply"][:-3], "ends before"),
        ("a.obj", OBJ, "no faces"),
        ("a.obj", OBJ + "f 0 1 2", "names a vertex"),
        ("a.stl", STL["binary.stl"][:-9], "cut short"),
        ("a.vtk", OFF, "must end in"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load_mesh(written(tmp_path, name, content))


@pytest.mark.parametrize("name", FILES | STL)
def test_a_damaged_file_loads_or_is_refused(tmp_path, name, mutants):
    for mutant in mutants(written(tmp_path, name, (FILES | STL)[name]).read_bytes()):
        with suppress(InputError):
            mesh = load_mesh(written(tmp_path, name, mutant))
            assert np.isfinite(mesh.vertices[mesh.faces]).all() and mesh.faces.min() >= 0


def test_other_projects_test_files_load(real_data):
    files = [path for path in (real_data / "mesh_format").iterdir() if path.suffix != ".tsv"]
    assert all(load_mesh(path).area > 0 for path in files)


def test_every_layout_of_truth_names_the_same_points(tmp_path):
    for name in ("a.off", "b.off"):
        written(tmp_path, name, OFF)
    written(tmp_path, "weights.txt", "1 1 0 0\n1 0 1 0\n2 0 0 1\n2 0 1 0\n2 0 1 0\n1.0 0 0 1\n")
    written(tmp_path, "partners.txt", "1 1\n6 6\n")
    written(tmp_path, "a.vts", "6\n1\n")
    written(tmp_path, "b.vts", "6\n1\n")
    truths = ("weights.txt", "partners.txt", "a.vts", "")
    table = written(
        tmp_path, "pairs.csv", "source,target,truth\n" + lines(zip(truths), "a.off,b.off,")
    )
    for _, target, vertices, triangles, weights in load_pairs(read_pair_table(table)):
        points = target.interpolate(target.vertices, triangles, weights)
        assert {0, 5} <= set(vertices)
        np.testing.assert_array_equal(points[vertices != 4], VERTICES[vertices[vertices != 4]])
