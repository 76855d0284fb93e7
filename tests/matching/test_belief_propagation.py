"""Messages against a sum over every match."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import sgm_jax as sgm
from sgm_jax.geometry.arrays import repeat
from sgm_jax.matching.belief_propagation import (
    first_messages,
    link_weights,
    pass_messages,
    probabilities,
    wire,
)
from sgm_jax.matching.problem import Sizes


def exact_chances(nodes, scores, joined, link_scores):
    chances, total = np.zeros(len(nodes)), 0
    for chosen in map(np.array, itertools.product((False, True), repeat=len(nodes))):
        if all(len(set(side)) == len(side) for side in nodes[chosen].T.tolist()):
            links = np.log1p(np.exp(link_scores))[chosen[joined].all(axis=0)]
            weight = np.exp(scores[chosen].sum() + links.sum())
            chances, total = chances + weight * chosen, total + weight
    return chances / total


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("seed", range(5))
def test_beliefs_are_the_marginals_where_nothing_forms_a_loop(seed, xp):
    rng = np.random.default_rng(seed)
    nodes = np.array([[0, 0], [0, 1], [1, 1], [2, 2], [2, 3], [3, 4]])
    joined, arcs = np.array([[2, 4], [3, 5]]), np.array([[0, 1], [2, 3]])
    scores, link_scores = rng.normal(size=6), rng.normal(1, 1, 2)
    parts = *nodes.T, scores, np.ones(6, bool), joined, arcs, arcs, link_scores, np.ones(2, bool)
    graph = sgm.Association._make(map(xp.asarray, parts))
    wiring, weights = wire(graph, Sizes((4, 5), (2, 2))), link_weights(graph, 1)

    def step(_, messages):
        return pass_messages(wiring, messages, graph.pair_gains, weights)

    found, _ = probabilities(wiring, repeat(xp, 30, step, first_messages(graph, weights)))
    np.testing.assert_allclose(found, exact_chances(nodes, scores, joined, link_scores), atol=0.01)
