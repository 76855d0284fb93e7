import csv
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import offline_page

import sgm_jax as sgm
from sgm_jax.cli.main import main
from sgm_jax.cli.specimens import several_files
from sgm_jax.statistics import distances
from sgm_jax.statistics.backbone import forms_of
from sgm_jax.statistics.settings import Settings

STUDY = Path(__file__).parents[2] / "examples" / "study"
LABELS = ["--labels", STUDY / "labels.csv", "--by", "group"]
MARKUP = "=1+1<img src=x onerror=alert(1)>$_$"
# The command with a distance that compiles at once, and whose tens say where it was worked out.
TELLTALE = """
import jax
from sgm_jax.cli.main import main
from sgm_jax.runtime import batches
from sgm_jax.statistics import distances

def telltale(metric, trials, source, target, given):
    first, second = (abs(side.graphs.nodes[0, 0, 0]) for side in (source, target))
    return abs(first - second) + 10 * (2 * jax.process_index() + jax.lax.axis_index("devices"))

distances.shape_distance = telltale
batches.on_accelerator = lambda: True  # so that the devices share each batch
main()
"""


def sgm_command(*words):
    main([str(word) for word in words])


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def matrix(folder):
    return np.array([list(row.values())[1:] for row in table(folder / "distances.csv")], float)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    out = tmp_path_factory.mktemp("distances")
    sgm_command("distances", STUDY, "--out", out)
    return out


@pytest.fixture
def computed(monkeypatch):
    """How many pairs were worked out between each two saves."""
    counts, original = [], distances.run_plans

    def counting(plans):
        found = original(plans)
        counts.append(len(found))
        return found

    monkeypatch.setattr(distances, "run_plans", counting)
    return counts


def test_the_table_is_the_matrix_of_the_function(reference):
    rows, names = table(reference / "distances.csv"), [f"cell{at}.swc" for at in range(1, 13)]
    assert list(rows[0])[1:] == [row["specimen"] for row in rows] == names
    np.testing.assert_allclose(matrix(reference), sgm.pairwise_distances(STUDY), rtol=1e-6)
    assert {"heatmap.png", "embedding.png", "embedding.csv"} < {f.name for f in reference.iterdir()}


def test_a_run_that_was_stopped_goes_on(reference, tmp_path, monkeypatch, computed):
    record = distances.record

    def stop_in_the_matrix(*arguments):
        record(*arguments)
        if sum(computed) > 2 * 12 * 6:  # after the look for mirror images
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(distances, "plans_at_once", lambda: 16)
        patch.setattr(distances, "record", stop_in_the_matrix)
        sgm_command("distances", STUDY, "--out", tmp_path)
    assert [entry.name for entry in tmp_path.iterdir()] == [".pairs"]
    computed.clear()
    sgm_command("distances", STUDY, "--out", tmp_path)
    assert sum(computed) == 66 - 16
    np.testing.assert_array_equal(matrix(tmp_path), matrix(reference))


def test_added_files_keep_the_unit_and_the_old_pairs(tmp_path, computed):
    cells, out = tmp_path / "cells", tmp_path / "out"
    cells.mkdir()
    for at in (1, 2):
        shutil.copy(STUDY / f"cell{at}.swc", cells)
    sgm_command("distances", cells, "--keep-size", "--out", out)
    unit, before = summary(out)["unit"], matrix(out)
    sgm.save_graph(sgm.load_graph(STUDY / "cell3.swc").mapped(lambda x: 3 * x), cells / "cell3.swc")
    sgm_command("distances", cells, "--keep-size", "--out", out)
    assert computed == [1, 2] and summary(out)["unit"] == unit
    np.testing.assert_array_equal(matrix(out)[:2, :2], before)

    with pytest.raises(SystemExit, match="--overwrite"):
        sgm_command("distances", cells, "--out", out)
    shutil.copy(cells / "cell1.swc", cells / "cell3.swc")
    sgm_command("distances", cells, "--keep-size", "--out", out)
    assert matrix(out)[0, 2] < 1e-3
    others = [STUDY / "cell7.swc", STUDY / "cell8.swc"]
    sgm_command("distances", *others, "--keep-size", "--out", out, "--overwrite")
    assert summary(out)["unit"] != unit


def copied(folder, numbers):
    """A folder of these example cells, under the names that any study might use."""
    folder.mkdir()
    for name, number in zip("abc", numbers, strict=True):
        shutil.copy(STUDY / f"cell{number}.swc", folder / f"{name}.swc")
    return folder


def test_another_study_with_the_same_names_replaces_nothing_of_either_version(tmp_path):
    first, second = copied(tmp_path / "first", [1, 2, 3]), copied(tmp_path / "second", [1, 8, 9])
    out = tmp_path / "out"
    sgm_command("distances", first, "--out", out)
    before, now = (out / "distances.csv").read_text(), summary(out)
    older = {key: now[key] for key in now.keys() - {"inputs", "result_files"}}
    for earlier in (now, older | {"options": now["options"] | {"mirror": False}}):
        (out / "summary.json").write_text(json.dumps(earlier))
        with pytest.raises(SystemExit, match="results of another run"):
            sgm_command("distances", second, "--out", out)
        assert (out / "distances.csv").read_text() == before
    shutil.copy(STUDY / "cell4.swc", first)
    sgm_command("distances", first, "--out", out)
    assert len(matrix(out)) == 4 and (out / "distances-0.1.csv").read_text() == before


def test_a_table_with_animals_gives_no_p_value_until_they_are_named(tmp_path, computed):
    with pytest.raises(SystemExit, match="--block animal, or --block none"):
        sgm_command("compare", STUDY, *LABELS, "--out", tmp_path / "out")
    with pytest.raises(sgm.InputError, match="animal"):
        sgm.compare(STUDY, STUDY / "labels.csv", by="group")
    assert not computed and not any(tmp_path.iterdir())


def spread_out(program, words, processes, devices):
    """Run `sgm distances` as a job of so many processes, each with so many devices."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, *program, "distances", *words]
    cluster = ["--coordinator", address, "--processes", "2", "--process-id"]
    commands = [[*command, *cluster, rank] for rank in "01"] if processes == 2 else [command]
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    job = [subprocess.Popen(each, env=variables) for each in commands]
    try:
        assert [process.wait(timeout=500) for process in job] == [0] * processes
    finally:
        for process in job:
            process.kill()


def test_pairs_are_dealt_to_every_device_and_process_and_put_back_in_place(tmp_path):
    spread_out(["-c", TELLTALE], [STUDY, "--keep-size", "--out", tmp_path], 2, 2)
    cells = sgm.load_graphs([STUDY])[1]
    settings = Settings(unit=summary(tmp_path)["unit"])
    marks = np.array([abs(forms_of(cell, settings)[0].graph.nodes[0, 0]) for cell in cells])
    places, values = np.divmod(matrix(tmp_path), 10)
    np.testing.assert_allclose(values, np.abs(marks[:, None] - marks), atol=1e-4)
    assert np.unique(places).tolist() == [0, 1, 2, 3]


def test_real_cells_give_one_matrix_however_spread(real_data, tmp_path):
    files = sorted((real_data / "microglia").glob("*.swc"))[:12]
    spread_out(["-m", "sgm_jax"], [*files, "--out", tmp_path / "spread"], 2, 2)
    sgm_command("distances", *files, "--out", tmp_path / "alone")
    np.testing.assert_array_equal(matrix(tmp_path / "spread"), matrix(tmp_path / "alone"))


def test_all_unreadable_files_are_named_before_any_work(tmp_path, computed):
    for name in ("a.swc", "b.png"):
        (tmp_path / name).write_text("not a shape")
    with pytest.raises(SystemExit, match=r"(?s)2 files cannot be read.*a\.swc.*b\.png"):
        sgm_command("distances", STUDY, tmp_path, "--out", tmp_path / "out")
    assert not computed and not (tmp_path / "out").exists()


def test_nearest_leaves_out_the_query_and_gives_its_label(reference, tmp_path, capsys):
    sgm_command("nearest", STUDY / "cell9.swc", STUDY, *LABELS, "--count", 3, "--out", tmp_path)
    rows, closest = table(tmp_path / "nearest.csv"), matrix(reference)[8].argsort()[1:4]
    assert [row["specimen"] for row in rows] == [f"cell{at + 1}.swc" for at in closest]
    assert "cell9.swc: treated" in capsys.readouterr().out


def test_the_mean_is_a_graph_whose_matches_use_the_files_own_ids(tmp_path):
    files = [STUDY / f"cell{at}.swc" for at in (1, 2, 3)]
    sgm_command("mean", *files, "--out", tmp_path)
    mean, cell = sgm.load_graph(tmp_path / "mean.swc"), sgm.load_graph(files[0])
    rows = [row for row in table(tmp_path / "node_matches.csv") if row["specimen"] == "cell1.swc"]
    again = sgm.register(mean, cell).match
    partners = dict(zip(mean.node_names, np.append(cell.node_names, "")[again], strict=True))
    assert np.mean([partners[row["mean_node"]] == row["node"] for row in rows]) > 0.9
    assert len(table(tmp_path / "mean_branches.csv")) == len(mean.edges)
    with pytest.raises(SystemExit, match="would replace"):
        sgm_command("mean", tmp_path / "mean.swc", files[0], "--out", tmp_path, "--overwrite")
    own = [Path(shutil.copy(file, tmp_path)) for file in files]
    assert several_files([tmp_path]) == several_files(sorted(tmp_path.glob("*.swc"))) == own


def test_the_first_mode_parts_the_groups(tmp_path):
    sgm_command("pca", STUDY, *LABELS, "--modes", 2, "--out", tmp_path)
    scores = np.array([row["mode_1"] for row in table(tmp_path / "scores.csv")], float)
    assert len(set(np.sign(scores * np.repeat([1, -1], 6)))) == 1
    assert len(summary(tmp_path)["explained_variance"]) == 2


def test_the_report_works_offline_and_keeps_labels_as_text(tmp_path):
    text = (STUDY / "labels.csv").read_text().replace("treated", MARKUP)
    (tmp_path / "labels.csv").write_text(text)
    options = ["--labels", tmp_path / "labels.csv", "--by", "group", "--block", "animal"]
    out = tmp_path / "out"
    sgm_command("compare", STUDY, *options, "--out", out)
    found = summary(out)
    assert found["p_value"] == found["smallest_p"] == pytest.approx(2 / 20)
    assert "branches: none was shown" in (out / "report.html").read_text(encoding="utf-8")
    assert found["classification"]["accuracy"] == 1
    assert table(out / "pairs.csv")[0]["group_b"] == f"'{MARKUP}"
    counts = [len(graph.edges) for graph in sgm.load_graphs([STUDY])[1]]
    row = next(row for row in found["measures"] if row["measure"] == "branch_count")
    assert row["median control"] == np.median(counts[:6])
    with offline_page(out / "report.html") as page:
        shown = page.inner_text("body")
        widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len(widths) == 5 and all(widths)
    assert MARKUP in shown and "all 20 possible labellings" in shown and "needs more" in shown
