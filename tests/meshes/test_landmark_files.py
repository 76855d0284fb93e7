"""Landmarks and labels as people save them."""

import json
from contextlib import suppress

import numpy as np
import pytest

from sgm_jax import InputError, Landmarks, Mesh, load_landmarks, save_landmarks
from sgm_jax.io.landmarks import landmark_suffix
from sgm_jax.io.meshes import read_vertex_labels
from sgm_jax.meshes.transfer import paired

POINTS = np.array([[1.5, -2, 3], [np.nan] * 3, [4, 5, 6]])
NAMES = ["nose", "lost", "=tail, tip"]
IN_LPS = Mesh(np.eye(3), np.array([[0, 1, 2]]))
CONTROL_POINTS = [
    {"label": "nose", "position": [-1.5, 2, 3]},
    {"label": "lost", "position": "", "positionStatus": "undefined"},
    {"label": "=tail, tip", "position": [-4, -5, 6], "positionStatus": "defined"},
]
FILES = {
    "plain.csv": 'name,x,y,z\nnose,1.5,-2,3\nlost,,,\n"=tail, tip",4,5,6\n',
    "pasted.csv": '```csv\nname,x,y,z\nnose,1.5,-2,3\nlost\n"=tail, tip",4,5,6\n```',
    "excel.csv": "\ufeffZ;Y;X;Label\r\n3;-2;1,5;nose\r\nNA;NA;NA;lost\r\n;;;\r\n6;5;4;=tail, tip",
    "no header.csv": 'nose,1.5,-2,3\nlost,NA,NA,NA\n"=tail, tip",4,5,6\n',
    "units.csv": "Skull,,Position\nID,X [mm],Y [mm],Z [mm]\n-,mm,mm,mm\nnose,1.5,-2,3\nlost\n"
    '"=tail, tip",4,5,6\n',
    "slicer.tsv": "label\tr\ta\ts\tdefined\n"
    "nose\t-1.5\t2\t3\t1\nlost\t0\t0\t0\t0\n=tail, tip\t-4\t-5\t6\t1",
    "old.fcsv": "# CoordinateSystem = 0\n1,-1.5,2,3,0,0,0,1,1,1,0,nose,,\n"
    '2,0,0,0,0,0,0,1,1,1,0,lost,,,0,0\n3,-4,-5,6,0,0,0,1,1,1,0,"=tail, tip",,,2,0\n',
    "edited.fcsv": "Skull 3;;\n# CoordinateSystem = LPS;;\n"
    "1;1,5;-2;3;0;0;0;1;1;1;0;nose;;;checked\n"
    "2;0;0;0;0;0;0;1;1;1;0;lost;;;3\n3;4;5;6;0;0;0;1;1;1;0;=tail, tip\n",
    "a.mrk.json": json.dumps(
        {"markups": [{"coordinateSystem": "RAS", "controlPoints": CONTROL_POINTS}]}
    ),
}


def written(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_points_in_the_frame_of_the_mesh(tmp_path, name):
    landmarks = load_landmarks(written(tmp_path, name, FILES[name])).on(IN_LPS)
    np.testing.assert_equal(landmarks[:2], (NAMES, POINTS))


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3\n4,5,6",
        "1,5;-2;3\n4;5;6",
        "# Two points of a skull\n  1.5 -2.0  3e0\n  4.0  5.0  6e0\n",
        "1\t1.5\t-2\t3\n2\t4\t5\t6",
        "# z y x\n3 -2 1.5\n6 5 4",
        "# z,y,x\n3,-2,1.5\n6,5,4",
    ],
)
def test_bare_numbers_are_landmarks_named_by_their_order(tmp_path, text):
    landmarks = load_landmarks(written(tmp_path, "a.txt", text))
    np.testing.assert_equal(landmarks[:2], (["1", "2"], POINTS[[0, 2]]))


SCALISMO = [
    {"id": "nose", "coordinates": [1.5, -2, 3], "uncertainty": {"stddevs": [1, 2, 3]}},
    {"id": "tail", "coordinates": [4, 5, 6], "description": "its tip"},
]


def test_scalismo_landmarks_load(tmp_path):
    landmarks = load_landmarks(written(tmp_path, "a.json", json.dumps(SCALISMO)))
    np.testing.assert_equal(landmarks[:3], (["nose", "tail"], POINTS[[0, 2]], None))


def carried(folder, name, text, suffix=None):
    """The file that is written once each landmark has moved by 1."""
    given = load_landmarks(written(folder, name, text))
    path = folder / f"moved{suffix or landmark_suffix(folder / name, given)}"
    save_landmarks(given._replace(points=given.points + 1), path)
    return path


def test_scalismo_landmarks_are_written_back_whole(tmp_path):
    nose, tail = json.loads(carried(tmp_path, "a.json", json.dumps(SCALISMO)).read_text())
    assert nose == SCALISMO[0] | {"coordinates": [2.5, -1, 4]}
    assert tail == SCALISMO[1] | {"coordinates": [5, 6, 7]}


def test_slicer_lists_are_written_back_whole(tmp_path):
    def lists(at):
        point = {"id": "7", "label": "tip", "description": "worn", "positionStatus": "defined"}
        shared = {"coordinateSystem": "RAS", "controlPoints": [point | {"position": [at] * 3}]}
        kinds = {"Fiducial": "um", "Curve": ["um", "UCUM", "micrometer"]}
        return [{"type": kind, "coordinateUnits": unit, **shared} for kind, unit in kinds.items()]

    path = carried(tmp_path, "a.json", json.dumps({"markups": lists(3)}))
    assert (path.name, json.loads(path.read_text())["markups"]) == ("moved.mrk.json", lists(4))


FCSV = "# CoordinateSystem = LPS\nF7,1,2,3,0,0,0,1,0,1,1,tip,worn,Model4\n"


@pytest.mark.parametrize(
    ("name", "text", "suffix", "last_row"),
    [
        ("a.fcsv", FCSV, None, "F7,2.0,3.0,4.0,0,0,0,1,0,1,1,tip,worn,Model4,2,0"),
        ("a.fcsv", FCSV, ".csv", "tip,2,3,4,1,worn"),
        ("a.csv", "side,name,x,y,z,rater\nleft,tip,1,2,3,07\n", None, "tip,2,3,4,left,07"),
    ],
)
def test_the_other_cells_of_a_row_are_written_back(tmp_path, name, text, suffix, last_row):
    assert carried(tmp_path, name, text, suffix).read_text().splitlines()[-1] == last_row


@pytest.mark.parametrize("name", ["a.csv", "a.fcsv", "a.mrk.json"])
def test_saved_landmarks_come_back(tmp_path, name):
    save_landmarks(Landmarks(NAMES, POINTS, "RAS"), tmp_path / name)
    np.testing.assert_equal(load_landmarks(tmp_path / name)[:3], (NAMES, POINTS, "RAS"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "1,2,3,9\n4,5,6,9", "not clear which columns"),
        ("a.csv", "depth,row,column\n1,2,3", "not clear which columns"),
        ("a.csv", "#DIV/0!,2,3\n4,5,6", "line 1: x is '#DIV/0!'"),
        ("a.csv", "x,y,z\n1,,3", "line 2"),
        ("a.csv", "name,x,y,z\na,1,2,3\nTotal,1,2,3", "line 3 is a sum"),
        ("a.csv", "x,y,z\n", "no landmark"),
        ("a.fcsv", "# CoordinateSystem = 2\n1,2,3,4", "LPS"),
        ("a.json", '{"markups": [{"controlPoints": [{"position": [1, 2]}]}]}', "not a Slicer"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        load_landmarks(written(tmp_path, name, text))


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_loads_or_is_refused(tmp_path, name, mutants):
    for mutant in mutants(FILES[name].encode()):
        (tmp_path / name).write_bytes(mutant)
        with suppress(InputError):
            names, points, *_ = load_landmarks(tmp_path / name)
            assert points.shape == (len(names), 3) and not np.isinf(points).any()


def test_landmarks_are_paired_by_name_or_else_in_order():
    own = Landmarks(NAMES, POINTS)
    first, second = paired(own, Landmarks([*NAMES[::-1], "more"], np.arange(12.0).reshape(4, 3)))
    assert first.names == second.names == ["nose", "=tail, tip"]
    assert second.points[:, 0].tolist() == [6, 0]
    assert paired(own, Landmarks(list("abc"), np.eye(3)))[1].names == ["a", "c"]
    with pytest.raises(InputError, match="same name"):
        paired(own, Landmarks(["a"], np.eye(3)[:1]))


@pytest.mark.parametrize(
    "text",
    ["7\n07\nleft ear\n", "region\n7\n07\nleft ear", "Vertex;Label\n3;left ear\n1;7\n2;07\n"],
)
def test_labels_stay_text_in_the_order_of_the_vertices(tmp_path, text):
    path = written(tmp_path, "labels.txt", text)
    assert read_vertex_labels(path, 3).tolist() == ["7", "07", "left ear"]
    with pytest.raises(InputError, match="has 5 vertices"):
        read_vertex_labels(path, 5)
