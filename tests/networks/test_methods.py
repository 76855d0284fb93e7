"""Every method of `register`, with its shipped weights."""

import itertools

import jax
import numpy as np
import pytest

import sgm_jax as sgm
from sgm_jax.matching.numerics import ratio
from sgm_jax.matching.quadratic import assign
from sgm_jax.networks.catalogue import SHIPPED, network_for
from sgm_jax.runtime.weights import Weights, load_weights, save_weights

SHAKEN = sgm.Changes(lost_tips=0, clutter=0)
LEARNED = ["sgm-net", "ngm", "pca-gm", "cie-h"]


@pytest.mark.parametrize("method", ["fgm", *LEARNED])
def test_a_planted_permutation_is_recovered(method):
    for seed in range(3):
        graph, copy, truth = sgm.altered_copy(sgm.vessel_network(14, seed), seed, SHAKEN)
        found = sgm.register(graph, copy, align="none", method=method)
        np.testing.assert_array_equal(found.match, truth)


def test_a_high_null_cost_does_not_blind_the_network():
    pair = sgm.vessel_network(14, 0), sgm.vessel_network(14, 1)
    moderate, high = (
        sgm.register(*pair, align="none", method="sgm-net", null_cost=cost) for cost in (0.8, 50)
    )
    assert (high.match >= 0).all()
    assert high.edge_part == pytest.approx(moderate.edge_part, rel=0.05)


def test_training_earned_its_place_on_real_cells(real_data, tmp_path):
    shipped = load_weights(SHIPPED / "sgm-net-3d.npz")
    blank = jax.tree.map(np.zeros_like, shipped.parameters)
    save_weights(tmp_path / "blank.npz", shipped._replace(parameters=blank))
    cells = map(sgm.load_graph, sorted((real_data / "microglia").glob("*.swc"))[:60])
    pairs = list(itertools.pairwise(cell for cell in cells if 96 < len(cell.nodes) <= 128))

    def total(**options):
        return sum(sgm.register(*pair, align="none", **options).distance for pair in pairs)

    assert total(method="sgm-net") < total(weights=tmp_path / "blank.npz")


@pytest.mark.parametrize("method", LEARNED)
def test_the_shipped_3d_weights_fit_their_network(method):
    parameters, settings = load_weights(SHIPPED / f"{method}-3d.npz")
    assert (settings["method"], settings["dimensions"]) == (method, 3)
    cell, network = sgm.pad_graph(sgm.branched_cell(12, 0)), network_for(method)
    jax.eval_shape(
        lambda: network.apply({"params": parameters}, sgm.build_problem(cell, cell, sgm.Metric()))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "rrwm"}, "must be one of"),
        ({"method": "fgm", "weights": SHIPPED / "ngm-2d.npz"}, "takes no weights"),
        ({"method": "sgm-net", "weights": SHIPPED / "ngm-2d.npz"}, "for ngm, not for sgm-net"),
        ({"weights": SHIPPED / "pca-gm-3d.npz"}, "trained on 3D graphs, and these are 2D"),
        ({"weights": "nowhere"}, "does not exist"),
        ({"weights": "mesh.npz"}, "no weights for graphs"),
    ],
)
def test_wrong_methods_and_weights_are_refused(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_weights(tmp_path / "mesh.npz", Weights({}, {"width": 8}))
    graph = sgm.vessel_network(8, 0)
    with pytest.raises(sgm.InputError, match=message):
        sgm.register(graph, graph, **options)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_assignment_is_the_best_partial_match(shape):
    for scores in np.random.default_rng(0).normal(size=(5, *shape)).astype(np.float32):
        worth = np.pad(scores, ((0, 0), (0, shape[0])))  # a free way out for every row
        orders = np.array(list(itertools.permutations(range(sum(shape)), shape[0])))
        rows = np.arange(shape[0])
        assert worth[rows, assign(scores)].sum() == pytest.approx(worth[rows, orders].sum(1).max())


def test_a_ratio_of_huge_weights_has_a_gradient():
    slope = jax.grad(lambda log: jax.numpy.log(ratio(2.0, jax.numpy.exp(log))))(55.0)
    assert slope == pytest.approx(-1)
