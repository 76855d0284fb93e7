"""The mean, and the modes and tests that rest on it."""

import numpy as np
import pytest

import sgm_jax as sgm
from benchmarks.study import with_changed_twig
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.editing import tip_edges, without_edges
from sgm_jax.reports.study.text import findings

CELL = sgm.branched_cell(40, 1)
TWIG, OTHER_TWIG = sorted(tip_edges(CELL, CELL.lengths), key=lambda edge: -CELL.lengths[edge])[:2]
SLIGHT = sgm.Changes(distortion=0.01, swing=0.04, lost_tips=0, clutter=0, turn=True)


def copies(models, changes):
    return [sgm.altered_copy(model, seed, changes) for seed, model in enumerate(models)]


def on_the_mean(mean, edge):
    chains = sgm.register(CELL, mean.graph).chains
    return [at for own, other in chains if edge in own.edges for at in other.edges]


def test_the_mean_of_damaged_copies_is_nearer_the_original_than_any_of_them():
    graphs = [copy.target for copy in copies([CELL] * 8, sgm.Changes(turn=True))]
    mean = sgm.mean(graphs)
    own, *others = (sgm.register(CELL, g, align="rigid").distance for g in [mean.graph, *graphs])
    assert own < 0.8 * min(others)
    assert mean.graph.lengths.sum() == pytest.approx(CELL.lengths.sum(), rel=0.1)


def test_a_longer_twig_is_found_and_is_the_first_mode():
    stretches = np.concatenate([np.linspace(0.9, 1.1, 7), np.linspace(1.7, 2.1, 7)])
    pairs = copies([with_changed_twig(CELL, TWIG, s * np.eye(3)) for s in stretches], SLIGHT)
    found = sgm.compare([pair.target for pair in pairs], ["short"] * 7 + ["long"] * 7)
    edge, aspect = found.ranked_branches[0]
    assert found.p_value < 0.01 and not found.spread_only
    assert [edge] == on_the_mean(found.mean, TWIG) and aspect == 1
    assert np.flatnonzero(found.branch_tests.p_adjusted.min(axis=1) <= 0.05).tolist() == [edge]

    to_cell = sgm.register(found.mean.graph, CELL).match
    assert np.mean(found.mean.matches == [pair.match[to_cell] for pair in pairs]) > 0.95

    modes = sgm.pca(found.mean, modes=99)
    assert modes.scores.shape == (14, 13) and modes.explained.sum() == pytest.approx(1)
    agreement = np.corrcoef(modes.scores[:, 0], stretches)[0, 1]
    assert abs(agreement) > 0.95
    short, long = (modes.graph(0, side * np.sign(agreement)).lengths[edge] for side in (-1, 1))
    assert long / short > 1.4


def test_a_twig_that_the_smaller_group_alone_has_is_on_the_mean():
    lacking = graph_of(without_edges(CELL, np.array([OTHER_TWIG])))
    graphs = [copy.target for copy in copies([lacking] * 9 + [CELL] * 6, SLIGHT)]
    found = sgm.compare(graphs, [0] * 9 + [1] * 6)
    (edge,) = on_the_mean(found.mean, OTHER_TWIG)
    assert found.mean.medoid < 9
    assert found.mean.presence[edge] == pytest.approx(6 / 15)
    assert found.ranked_branches[0] == (edge, 0)
    assert np.flatnonzero(found.branch_tests.p_adjusted.min(axis=1) <= 0.05).tolist() == [edge]


def test_groups_about_one_shape_differ_only_in_spread_and_a_repeat_counts_once():
    loose = sgm.Changes(distortion=0.04, swing=0.2, lost_tips=0, clutter=0, turn=True)
    changes = [SLIGHT] * 6 + [loose] * 6
    graphs = [sgm.altered_copy(CELL, seed, each).target for seed, each in enumerate(changes)]
    with pytest.warns(UserWarning, match="twice: 11 = 12"):
        found = sgm.compare([*graphs, graphs[-1]], ["tight"] * 6 + ["loose"] * 7)
    assert found.test.labellings == 924  # six of twelve
    assert "only in spread" in findings(found)[0]
    assert "larger in loose than in tight" in findings(found)[1]
