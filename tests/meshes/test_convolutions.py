"""Each operator against its dense formula."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

from sgm_jax.meshes.model.convolutions import OPERATORS, WeightedGraph

COUNT, CHANNELS, FEATURES = 7, 3, 2


def directions(adjacency):
    degrees = adjacency.sum(axis=1)
    scales = np.where(degrees > 0, degrees, 1) ** -0.5
    return scales[:, None] * adjacency * scales


def gcn(adjacency, inputs, _):
    return [directions(adjacency + np.eye(COUNT)) @ inputs]


def chebyshev(adjacency, inputs, _):
    laplacian = np.eye(COUNT) - directions(adjacency)
    values, vectors = np.linalg.eigh(laplacian - np.eye(COUNT))
    angles = np.arccos(values.clip(-1, 1))
    return [vectors * np.cos(order * angles) @ vectors.T @ inputs for order in range(3)]


def sage(adjacency, inputs, _):
    return [inputs, adjacency @ inputs / np.maximum(adjacency.sum(axis=1, keepdims=True), 1)]


def tag(adjacency, inputs, _):
    return [np.linalg.matrix_power(directions(adjacency), hops) @ inputs for hops in range(4)]


def feast(adjacency, inputs, parameters):
    linked = adjacency + np.eye(COUNT)
    scores = (inputs[None] - inputs[:, None]) @ parameters["steering"]["kernel"]
    shares = softmax(scores + parameters["offsets"], axis=2)
    means = linked / linked.sum(axis=1, keepdims=True)
    return [means * shares[..., head] @ inputs for head in range(4)]


@pytest.mark.parametrize("formula", [gcn, chebyshev, sage, tag, feast])
def test_an_operator_equals_its_dense_formula(formula):
    rng = np.random.default_rng(0)
    adjacency = np.triu(rng.random((COUNT, COUNT)) < 0.5, 1).astype(float)
    adjacency[:, -1] = 0  # a vertex that no face uses
    adjacency += adjacency.T
    receivers, senders = np.indices(adjacency.shape).reshape(2, -1)  # most edges are padding
    graph = WeightedGraph(senders, receivers, adjacency.ravel())
    inputs, operator = rng.normal(size=(COUNT, CHANNELS)), OPERATORS[formula.__name__](FEATURES)
    shapes = jax.eval_shape(operator.init, jax.random.key(0), inputs, graph)["params"]
    parameters = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), shapes)

    terms, layer = formula(adjacency, inputs, parameters), parameters["Dense_0"]
    matrices = np.split(layer["kernel"], len(terms))
    expected = sum(map(np.matmul, terms, matrices)) + layer["bias"]
    found = jax.jit(operator.apply)({"params": parameters}, inputs, graph)
    np.testing.assert_allclose(found, expected, atol=1e-4)
