import csv
import errno
import json
from pathlib import Path

import numpy as np
import pytest
from browser import offline_page
from matplotlib.colors import to_rgb
from PIL import Image
from small_graphs import CELL, swc_text

from sgm_jax.cli.main import main
from sgm_jax.reports.style import GREY, PALETTE

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = "=1+1<img src=x onerror=alert(1)>$_$"


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def traced_length(rows):
    place = {row[0]: row[2:5] for row in rows}
    return sum(np.linalg.norm(row[2:5] - place[row[6]]) for row in rows if row[6] > 0)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """An example cell, and a turned copy at twice the size with other ids and one more twig."""
    folder = tmp_path_factory.mktemp("cells")
    rows = np.loadtxt(EXAMPLES / "cell_a.swc")
    copy = rows.copy()
    copy[:, 2:5] = 2 * rows[:, [3, 4, 2]] + 50
    copy[:, 0] += 1000
    copy[rows[:, 6] > 0, 6] += 1000
    children = np.bincount(rows[1:, 6].astype(int), minlength=len(rows) + 1)
    fork = next(row for row in copy[100:] if children[int(row[0]) - 1000] == 1)
    copy = np.vstack([copy, [5000, 3, *(fork[2:5] + [0, 0, 9]), 1, fork[0]]])
    for name, samples in (("a", rows), (HOSTILE, copy)):
        np.savetxt(folder / f"{name}.swc", samples)
    return folder / "a.swc", folder / f"{HOSTILE}.swc"


def match(cells, out, *options):
    main(
        ["match", *map(str, cells), "--out", str(out), "--align", "deformable", *map(str, options)]
    )
    return out


@pytest.fixture(scope="module")
def results(cells):
    return match(cells, cells[0].parent / "results")


def test_the_tables_speak_in_the_files_own_ids_and_units(cells, results):
    pairs = [row for row in table(results / "nodes.csv") if row["a_node"]]
    assert all(int(row["b_node"]) == int(row["a_node"]) + 1000 for row in pairs)
    branches = table(results / "branches.csv")
    for side, file in zip("ab", cells, strict=True):
        total = sum(float(row[f"{side}_length"] or 0) for row in branches)
        assert total == pytest.approx(traced_length(np.loadtxt(file)))
    (twig,) = [row for row in branches if not row["a_branch"]]
    assert twig["b_branch"].endswith("to 5000")


def test_the_summary_has_the_distance_pose_and_settings(results):
    summary = json.loads((results / "summary.json").read_text())
    assert summary["distance"] == pytest.approx(summary["node_part"] + summary["edge_part"])
    assert summary["pose"]["scale"] == pytest.approx(2, rel=0.02)
    np.testing.assert_allclose(summary["pose"]["rotation"], np.eye(3)[[1, 2, 0]], atol=0.02)
    assert summary["b"]["nodes"] == summary["a"]["nodes"] + 2
    assert summary["settings"]["align"] == "deformable" and summary["version"]


def test_partners_have_one_colour_and_one_place_in_the_picture(results):
    pixels = np.asarray(Image.open(results / "match.png").convert("RGB"))
    left, right = np.array_split(pixels[100:-120], 2, axis=1)

    def painted(half, colour):
        return np.argwhere((half == np.rint(255 * np.array(to_rgb(colour)))).all(axis=2))

    for colour in PALETTE:
        centres = [painted(half, colour).mean(axis=0) for half in (left, right)]
        assert np.linalg.norm(centres[0] - centres[1]) < 0.03 * left.shape[1]
    assert len(painted(right, GREY)) > len(painted(left, GREY)) + 100


def hover(page, plot):
    """Move the pointer across a plot until a branch's label shows, and return it."""
    box = page.locator(".plot").nth(plot).bounding_box()
    for share in np.linspace(0.3, 0.7, 40):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"])
        page.wait_for_timeout(100)
        label = "".join(page.locator(".hovertext").all_text_contents())
        if "confidence" in label:
            return label
    pytest.fail("No label showed.")


def test_the_page_turns_offline_and_names_a_branch_and_its_partner(results):
    with offline_page(results / "match.html") as page:
        assert page.locator("figcaption").all_text_contents() == ["a", HOSTILE]
        label = hover(page, 0)
        assert any(
            f"branch {row['a_branch']}," in label and f"partner {row['b_branch']}," in label
            for row in table(results / "branches.csv")
        )
        page.wait_for_function("plots[1].data.at(-1).x.length > 0")
        before = page.evaluate("plots[1].layout.scene.camera.eye.x")
        page.mouse.down()
        page.mouse.move(100, 200, steps=3)
        page.mouse.up()
        page.wait_for_function(f"Math.abs(plots[1].layout.scene.camera.eye.x - {before}) > 0.01")


def test_two_masks_match_and_their_page_works(tmp_path):
    masks = EXAMPLES / "retina_a.png", EXAMPLES / "retina_b.png"
    out = match(masks, tmp_path, "--only", "artery", "--vector", "pdf")
    assert (out / "match.pdf").read_bytes().startswith(b"%PDF")
    pairs = [row for row in table(out / "nodes.csv") if row["a_node"] and row["b_node"]]
    assert len(pairs) > 15 and np.median([float(row["apart"]) for row in pairs]) < 10
    with offline_page(out / "match.html") as page:
        assert hover(page, 1).startswith("branch x")


def test_a_correction_is_obeyed_and_its_file_is_spared(cells, results, tmp_path):
    node = table(results / "nodes.csv")[5]["a_node"]
    fix = tmp_path / "nodes.csv"
    fix.write_text(f"a_node,b_node\n{node},\n")
    out = match(cells, tmp_path / "out", "--fix", fix)
    assert table(out / "nodes.csv")[5]["b_node"] == ""
    with pytest.raises(SystemExit, match="would replace"):
        match(cells, tmp_path, "--fix", fix, "--overwrite")
    assert fix.read_text() == f"a_node,b_node\n{node},\n"


def test_a_folder_in_use_is_refused(cells, results):
    with pytest.raises(SystemExit, match="not empty"):
        match(cells, results)


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_run_that_is_cut_off_leaves_the_old_results(cells, tmp_path, monkeypatch, stop):
    def half_write(*arguments):
        arguments[-1].write_text("<html")
        raise stop

    monkeypatch.setattr("sgm_jax.reports.match.write_match_page", half_write)
    (tmp_path / "nodes.csv").write_text("old")
    with pytest.raises(SystemExit, match="130|No space left"):
        match(cells, tmp_path, "--overwrite")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("other", ["point", "cell", "flat"])
def test_a_lone_point_gives_every_file(tmp_path, other):
    texts = {"point": swc_text(CELL[:1]), "cell": swc_text()}
    for name, text in texts.items():
        (tmp_path / f"{name}.swc").write_text(text)
    np.savez(tmp_path / "flat.npz", nodes=np.eye(2), edges=[], curves=[])
    out = match([tmp_path / "point.swc", *tmp_path.glob(f"{other}.*")], tmp_path / "out")
    assert len(list(out.iterdir())) == 5
    assert not any(row["a_branch"] for row in table(out / "branches.csv"))
