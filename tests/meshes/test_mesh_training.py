"""Training both mesh models, and using what was trained."""

import numpy as np
import pytest

from benchmarks.mesh_data import geodesic_error, shrec19
from sgm_jax import InputError, MeshRecipe, match_meshes, save_mesh, train_meshes
from sgm_jax.cli.main import main
from sgm_jax.io.mesh_truth import load_pairs
from sgm_jax.meshes.mesh import pair_by_vertices
from sgm_jax.meshes.model.features import load_model
from sgm_jax.meshes.model.paper import PaperNetwork, mesh_graph
from sgm_jax.runtime.checkpoints import read_metrics
from sgm_jax.synthetic.meshes import creature, posed


def test_training_on_unlabelled_meshes_lowers_the_error_on_a_held_out_one(tmp_path, capsys):
    for seed in range(5):
        save_mesh(creature(seed, 800), tmp_path / "data" / f"{seed}.ply")
    options = f"--data {tmp_path / 'data'} --out {tmp_path / 'run'} --steps 24"
    main(["train", "meshes", *options.split()])
    words = capsys.readouterr().out.split()
    assert read_metrics(tmp_path / "run")[-1]["validation"] < float(words[words.index("was") + 1])
    assert load_model(tmp_path / "run").network == load_model(None).network


def test_the_papers_model_learns_ignores_padding_and_gives_a_poor_map(tmp_path):
    target = creature(0, 300)
    pair = pair_by_vertices(posed(target), target, *[np.arange(len(target.vertices))] * 2)
    recipe = MeshRecipe("paper", "gcn", 8, embedding=10, steps=30, learning_rate=0.003)
    train_meshes(tmp_path, recipe=recipe, pairs=[pair], show_progress=False)
    losses = [row["loss"] for row in read_metrics(tmp_path)]
    assert losses[-1] < 0.8 * losses[0]

    found, model = match_meshes(pair.source, target, weights=tmp_path), load_model(tmp_path)
    assert model.network == PaperNetwork("gcn", 8, 10) and found.doubtful
    padded = model.call("__call__", *(mesh_graph(mesh, 500, 2000) for mesh in pair[:2]))
    np.testing.assert_allclose(padded.weights[: len(found.weights)], found.weights, atol=1e-4)


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        (MeshRecipe(width=50), "multiple of 6"),
        (MeshRecipe(steps=0), "--steps"),
        (MeshRecipe("paper"), "--pairs"),
    ],
)
def test_an_unusable_recipe_is_refused(tmp_path, recipe, cause):
    with pytest.raises(InputError, match=cause):
        train_meshes(tmp_path, recipe=recipe)


def test_the_layout_of_shrec_2019_and_the_geodesic_error(tmp_path):
    for folder in ("models", "gt"):
        (tmp_path / folder).mkdir()
    square = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3 4\n"
    (tmp_path / "models/scan_000.obj").write_text(square)
    (tmp_path / "models/scan_001.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    (tmp_path / "gt/scan_000.scan_001.gt.txt").write_text("1 1 0 0\n1 0 1 0\n2 0 0 1\n")
    (pair,) = load_pairs(shrec19(tmp_path, held_out=False))
    assert geodesic_error(pair)(np.array([0, 1, 3])) == 0
    assert geodesic_error(pair)(np.array([0, 3, 3])) == pytest.approx(200 / 3)
