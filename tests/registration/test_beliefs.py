"""Messages against a sum over every match."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from sgm_jax.registration.deformable.em import believe


def exact_chances(nodes, scores, joined, link_scores):
    chances, total = np.zeros(len(nodes)), 0
    for chosen in map(np.array, itertools.product((False, True), repeat=len(nodes))):
        if all(len(set(side)) == len(side) for side in nodes[chosen].T.tolist()):
            links = np.log1p(np.exp(link_scores))[chosen[joined].all(axis=0)]
            weight = np.exp(scores[chosen].sum() + links.sum())
            chances, total = chances + weight * chosen, total + weight
    return chances / total


@pytest.mark.parametrize("seed", range(5))
def test_beliefs_are_the_marginals_where_nothing_forms_a_loop(seed):
    rng = np.random.default_rng(seed)
    nodes = np.array([[0, 0], [0, 1], [1, 1], [2, 2], [2, 3], [3, 4]])
    joined, arcs = np.array([[2, 4], [3, 5]]), np.array([[0, 2], [1, 3]])
    pairs = SimpleNamespace(nodes=nodes, scores=rng.normal(size=6))
    links = SimpleNamespace(
        pairs=joined, source_arcs=arcs, target_arcs=arcs, scores=rng.normal(1, 1, 2)
    )
    exact = exact_chances(nodes, pairs.scores, joined, links.scores)
    np.testing.assert_allclose(believe(pairs, links, caution=1).pairs, exact, atol=0.01)
