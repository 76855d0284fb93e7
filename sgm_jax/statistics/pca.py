"""Principal components at the mean, and principal coordinates of a distance matrix."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.cluster.hierarchy import linkage
from scipy.linalg import eigh
from scipy.spatial.distance import squareform

from sgm_jax.errors import InputError
from sgm_jax.graphs.canonical import frame_of
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.statistics.mean import Mean, node_means, shaped


@dataclass(frozen=True, eq=False)
class Modes:
    """The main ways in which specimens differ from their mean, the largest first."""

    mean: Mean
    scores: Float[np.ndarray, "N modes"]
    explained: Float[np.ndarray, " modes"]  # the share of the variance along each
    node_shifts: Float[np.ndarray, "modes n k"]  # for one standard deviation of the scores
    velocity_shifts: Float[np.ndarray, "modes m segments k"]
    presence_shifts: Float[np.ndarray, "modes m"]

    def graph(self, mode: int, deviations: float) -> ShapeGraph:
        """The mean, moved so many standard deviations along a mode. Modes count from 0."""
        mean, velocities = self.mean.graph, _usual_velocities(self.mean)
        nodes = mean.nodes + deviations * self.node_shifts[mode]
        return shaped(mean, nodes, velocities + deviations * self.velocity_shifts[mode])

    def presence(self, mode: int, deviations: float) -> Float[np.ndarray, " m"]:
        """How likely each branch of that graph is to be there."""
        return np.clip(self.mean.presence + deviations * self.presence_shifts[mode], 0, 1)


def principal_modes(mean: Mean, count: int) -> Modes:
    """A specimen's tangent vector holds its nodes and its SRVFs, weighted as d_g weights them.

    As in d_g, a branch that it lacks has the SRVF zero.
    """
    graph, settings, specimens = mean.graph, mean.study.settings, len(mean.observations)
    if count < 1 or specimens < 2:
        raise InputError("Modes need at least two specimens, and a count of at least 1.")
    nodes = np.array([node_means(graph, one.ends, one.present) for one in mean.observations])
    velocities, present = mean.stacked("velocities"), mean.stacked("present")
    unit, weight = frame_of(graph, settings.unit).scale, settings.edge_weight
    parts = (1 - weight) * nodes / unit, weight * velocities / unit**0.5
    vectors = np.hstack([part.reshape(specimens, -1) for part in parts])
    vectors -= vectors.mean(axis=0)

    variances, directions = np.linalg.eigh(vectors @ vectors.T)
    largest = np.arange(specimens)[:0:-1][:count]
    variances, directions = np.maximum(variances, 0), signed(directions[:, largest])
    filled = np.where(present[..., None, None], velocities, _usual_velocities(mean))
    slopes = directions.T / np.sqrt(specimens - 1)
    shifts = (np.tensordot(slopes, x - x.mean(axis=0), 1) for x in (nodes, filled, 1.0 * present))
    scores, explained = directions * variances[largest] ** 0.5, variances / (variances.sum() or 1)
    return Modes(mean, scores, explained[largest], *shifts)


def _usual_velocities(mean: Mean) -> Float[np.ndarray, "m segments k"]:
    """The mean SRVF of each branch, among the specimens that have it."""
    counts = np.maximum(mean.stacked("present").sum(axis=0), 1)
    return mean.stacked("velocities").sum(axis=0) / counts[:, None, None]


def embed(
    distances: Float[np.ndarray, "N N"],
) -> tuple[Float[np.ndarray, "N 2"], Float[np.ndarray, " 2"]]:
    """Principal coordinates (classical scaling), and the share of the variation along each."""
    count, products = len(distances), -0.5 * distances**2
    for axis in (0, 1):
        products -= products.mean(axis=axis, keepdims=True)
    values, vectors = eigh(products, subset_by_index=(count - 2, count - 1))
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
    return signed(vectors * np.sqrt(values)), values / (np.trace(products) or 1)


def signed(columns: Float[np.ndarray, "N axes"]) -> Float[np.ndarray, "N axes"]:
    """Each column with its largest entry positive, since an eigenvector's sign is arbitrary."""
    largest = np.take_along_axis(columns, np.abs(columns).argmax(axis=0)[None], axis=0)
    return columns * np.where(largest < 0, -1, 1)


def cluster_tree(distances: Float[np.ndarray, "N N"]) -> Float[np.ndarray, "N-1 4"]:
    """Average-linkage clusters, in SciPy's form."""
    return linkage(squareform(distances), "average", optimal_ordering=len(distances) <= 500)
