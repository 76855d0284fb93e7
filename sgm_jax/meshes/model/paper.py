"""The published model, which regresses each vertex's triangle and weights (Loghin, 2023).

The paper names its blocks self- and cross-attention, but they are graph convolutions: within
each mesh, and then over the source's features joined to an embedding of the whole target.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sgm_jax.geometry.components import distinct_edges
from sgm_jax.meshes.mesh import Mesh
from sgm_jax.meshes.model.convolutions import OPERATORS, Features, Operator, WeightedGraph

TRIANGLE_SCALE = 100  # of the output, so that it can reach numbers of faces


class MeshGraph(NamedTuple):
    """A mesh's coordinates as they are and its edges in both directions, padded."""

    points: Float[Array, "n 3"]
    real: Bool[Array, "n"]
    graph: WeightedGraph


class Regression(NamedTuple):
    """For each vertex of the source: a 1-based number of a face, as a float, and three weights."""

    triangles: Float[Array, "n"]
    weights: Float[Array, "n 3"]

    def faces_of(self, target: Mesh) -> Int[np.ndarray, "n"]:
        """The 0-based faces that lie nearest in number."""
        return np.clip(np.rint(self.triangles), 1, len(target.faces)).astype(int) - 1


def mesh_graph(mesh: Mesh, vertices: int = 0, edges: int = 0) -> MeshGraph:
    """Padded, if need be, to so many vertices and undirected edges."""
    links, _ = distinct_edges(mesh.sides())
    links = np.concatenate([links, links[:, ::-1]])
    links = links[np.argsort(links[:, 1], kind="stable")].astype(np.int32)
    points, real = _padded(mesh.vertices.astype(np.float32), vertices)
    links, present = _padded(links, 2 * edges)
    graph = WeightedGraph._make([*links.T, present.astype(np.float32)])
    return MeshGraph._make([points, real, graph])


def _padded(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    padded = np.pad(rows, ((0, max(count - len(rows), 0)), (0, 0)))
    return padded, np.arange(len(padded)) < len(rows)


class ConvolutionBlock(nn.Module):
    operator: Operator
    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, features: Features, graph: WeightedGraph) -> Features:
        for width in self.widths:
            features = nn.relu(OPERATORS[self.operator](width)(features, graph))
        return features


class PaperNetwork(nn.Module):
    """Two self-attention blocks, a cross-attention block and two heads.

    Attributes:
        operator: The graph convolution.
        width: The paper's hidden channels. The source's blocks divide them by 2 and then by 4,
            and the target's block multiplies them likewise.
        embedding: The length of the target's embedding.
    """

    operator: Operator = "gcn"
    width: int = 32
    embedding: int = 500

    @nn.compact
    def __call__(self, source: MeshGraph, target: MeshGraph) -> Regression:
        narrowing = (self.width, self.width // 2, self.width // 4)
        widening = (self.width, 2 * self.width, 4 * self.width)
        own = ConvolutionBlock(self.operator, narrowing)(source.points, source.graph)
        other = ConvolutionBlock(self.operator, widening)(target.points, target.graph)
        embedding = nn.relu(nn.Dense(self.embedding)(target.real @ other / target.real.sum()))
        # A linear layer on their concatenation, without copying the embedding to every vertex.
        joined = nn.Dense(self.width)(own) + nn.Dense(self.width, use_bias=False)(embedding)
        crossed = ConvolutionBlock(self.operator, narrowing)(joined, source.graph)
        # All inputs are at least zero, so this ReLU starts open. Once shut, it would never learn.
        number = nn.Dense(1, kernel_init=nn.initializers.uniform(1.0))(crossed)[:, 0]
        return Regression(TRIANGLE_SCALE * nn.relu(number), nn.softmax(nn.Dense(3)(crossed)))


def l1_losses(found: Regression, truth: Regression, known: Bool[Array, "n"]) -> Float[Array, "2"]:
    """The mean absolute errors of the triangles' numbers and of the weights."""
    misses = jnp.abs(found.triangles - truth.triangles), jnp.abs(found.weights - truth.weights)
    return jnp.stack([misses[0].mean(where=known), misses[1].mean(axis=1).mean(where=known)])
