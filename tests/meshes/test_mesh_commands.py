"""`sgm mesh match` and `sgm mesh transfer`, as a user runs them."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from browser import offline_page

from sgm_jax import load_landmarks, load_mesh, save_landmarks, save_mesh
from sgm_jax.cli.main import main
from sgm_jax.io.tables import read_table
from sgm_jax.meshes.preprocess.refined import project, refine
from sgm_jax.meshes.transfer import MeshMatch


def sgm(*words):
    main([str(word) for word in words])


@pytest.fixture(scope="module")
def results(tmp_path_factory, example_meshes):
    folder = tmp_path_factory.mktemp("mesh")
    scan = shutil.copy(
        example_meshes / "scan_part.ply", folder / "<img src=x onerror=alert(1)>.ply"
    )
    sgm("mesh", "match", scan, example_meshes / "reference.ply", "--out", folder / "out")
    return folder / "out"


def test_the_files_of_a_match_agree(results, example_meshes):
    table, target = read_table(results / "map.csv"), load_mesh(example_meshes / "reference.ply")
    weights = np.column_stack([table.numbers(f"weight_{corner}") for corner in range(3)])
    corners = target.vertices[target.faces[table.numbers("triangle").astype(int)]]
    moved = load_mesh(results / "moved.ply")
    np.testing.assert_allclose((weights[:, None] @ corners)[:, 0], moved.vertices, atol=1e-3)
    own, other = (load_mesh(results / f"{side}_coloured.ply") for side in ("source", "target"))
    partners = other.colours[table.numbers("nearest_vertex").astype(int)]
    assert np.median(np.abs(own.colours.astype(int) - partners)) < 8
    summary = json.loads((results / "summary.json").read_bytes())
    assert summary["scale"] == pytest.approx(0.1, rel=0.1) and not summary["doubtful"]
    assert summary["coverage"] == pytest.approx(0.65, abs=0.08)


def test_the_page_works_offline_and_a_click_marks_the_partner(results):
    with offline_page(results / "match.html") as page:
        assert page.inner_text("h1") == "<img src=x onerror=alert(1)> on reference"
        page.evaluate("plots[0].emit('plotly_click', {points: [{pointNumber: 7}]})")
        marks = page.evaluate("plots.map((plot) => plot.data[1].x)")
        scan, reference = page.evaluate("figures.slice(0, 2).map((figure) => figure.data[0])")
    partner = read_table(results / "map.csv").numbers("nearest_vertex")[scan["text"][7]]
    expected = reference["x"][reference["text"].index(partner)]
    assert marks[2] == [scan["x"][7]] and marks[1] == [pytest.approx(expected, abs=0.03)]


def test_transfer_to_a_copy_gives_back_what_the_reference_has(tmp_path, example_meshes):
    reference, out = example_meshes / "reference.ply", tmp_path / "out"
    given = load_landmarks(example_meshes / "landmarks.csv")
    in_ras = given._replace(points=given.points * [-1, -1, 1], frame="RAS")
    save_landmarks(in_ras, tmp_path / "given.mrk.json")
    scans = shutil.copy(reference, tmp_path / "=copy.ply"), example_meshes / "scan_part.ply"
    cargo = "--landmarks", tmp_path / "given.mrk.json", "--labels", example_meshes / "labels.csv"
    sgm("mesh", "transfer", reference, *scans, *cargo, "--colours", "--out", out)

    found = load_landmarks(out / "landmarks" / "=copy.mrk.json")
    assert (found.names, found.frame) == (given.names, "LPS")
    assert np.abs(found.points - given.points).max() < 1
    on_part = load_landmarks(out / "landmarks" / "scan_part.mrk.json")
    assert (
        on_part.placed[given.names.index("nose")] and not on_part.placed[given.names.index("tail")]
    )
    labels = [read_table(path).column("label") for path in (out / "labels/=copy.csv", cargo[3])]
    assert np.mean(np.equal(*labels)) > 0.99
    colours = [
        load_mesh(path).colours.astype(int) for path in (out / "colours/=copy.ply", reference)
    ]
    assert np.abs(colours[0] - colours[1]).mean() < 5
    assert "\n'=copy," in (out / "all_landmarks.csv").read_text()


def test_transfer_passes_over_a_bad_scan_and_goes_on_after_a_stop(
    tmp_path, example_meshes, monkeypatch
):
    reference, scans, out = example_meshes / "reference.ply", tmp_path / "scans", tmp_path / "out"
    mesh, asked = load_mesh(reference), []
    refined, ones = refine(mesh), np.ones(len(mesh.vertices))
    places = project(refined, mesh.vertices)
    own = MeshMatch(*places, ones, ones > 0, 1.0, 1.0, "rigid", False, (refined, refined))

    def match(scan):
        asked.append(scan.vertices[0, 0] - mesh.vertices[0, 0])
        if len(asked) == 2:
            raise KeyboardInterrupt
        return own

    def transfer(*words):
        marks = "--landmarks", example_meshes / "landmarks.csv"
        sgm("mesh", "transfer", reference, *words, *marks, "--out", out)

    def scan(number):
        save_mesh(replace(mesh, vertices=mesh.vertices + number), scans / f"{number}.ply")

    monkeypatch.setattr("sgm_jax.cli.meshes.MeshMatching.matcher", lambda *_: match)
    monkeypatch.setattr("sgm_jax.cli.meshes.refine", lambda _: refined)
    for number in (1, 3):
        scan(number)
    (scans / "2.ply").write_text("not a mesh")
    with pytest.raises(SystemExit, match="130"):
        transfer(scans)
    with pytest.raises(SystemExit, match=r"(?s)1 of 3 scans failed.*2\.ply"):
        transfer(scans)
    table = read_table(out / "scans.csv")
    assert table.column("scan") == ["1", "3", "2"] and "2.ply" in table.column("error")[2]
    (scans / "2.ply").unlink()
    scan(2)
    transfer(scans)
    assert np.round(asked).tolist() == [1, 3, 3, 2]
    assert len(list((out / "landmarks").iterdir())) == 3
    transfer(scans / "3.ply", "--overwrite")
    assert [file.name for file in (out / "landmarks").iterdir()] == ["3.csv"]


def test_bad_input_leaves_nothing_behind(tmp_path, example_meshes):
    (tmp_path / "far.csv").write_text("name,x,y,z\nnose,530,0,530\n")
    meshes = example_meshes / "reference.ply", example_meshes / "scan_bent.ply"
    cargo = "--landmarks", tmp_path / "far.csv"
    with pytest.raises(SystemExit, match="far from the surface"):
        sgm("mesh", "transfer", *meshes, *cargo, "--out", tmp_path / "a")
    with pytest.raises(SystemExit, match="no colours"):
        sgm("mesh", "transfer", *meshes[::-1], "--colours", "--out", tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == ["far.csv"]


def test_a_result_never_replaces_an_input(tmp_path, example_meshes):
    (tmp_path / "colours").mkdir()
    scan = shutil.copy(example_meshes / "scan_bent.ply", tmp_path / "colours")
    reference = example_meshes / "reference.ply"
    with pytest.raises(SystemExit, match="scan_bent"):
        sgm("mesh", "transfer", reference, scan, "--colours", "--out", tmp_path, "--overwrite")
    assert load_mesh(scan).colours is None
