"""Samples of a surface, linked so as to bend as rigidly as possible (Sorkine and Alexa, 2007).

    E = Σ w_i |x_i − goal_i|² + stiffness · Σ over links |(x_i − x_j) − s R_i (p_i − p_j)|²

p are the samples at rest. In turns, a banded linear system gives the places x, and each rotation R
moves towards the best one for its links.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse import block_diag, csr_array, diags_array, eye_array, tril, vstack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from sgm_jax.geometry.components import distinct_edges
from sgm_jax.geometry.vectors import norms
from sgm_jax.meshes.preprocess.surface import Sampling

Points = Float[np.ndarray, "n 3"]

LINKS = 8  # from each node

Stacked = Float[np.ndarray, "3 3 n"]  # NumPy multiplies small matrices far faster in this layout

_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).reshape(3, 9)


class Motion(NamedTuple):
    """Where points go, how the surface turns about each, and by how much all of it grows."""

    points: Points
    rotations: Float[np.ndarray, "n 3 3"]
    scale: float


class Arap(NamedTuple):
    """The links between neighbouring nodes, each in both directions.

    Attributes:
        difference: [e, n], takes points to each link's tail minus its head.
        rest: Those differences at rest.
        blur: [n, n], sums over a node's neighbours.
        moments: [3n, n], takes points to Σ rest × difference over each node's links.
        smooth_moments: The same, with a share of each neighbour's, which resists twisting.
        spreads: What `smooth_moments` gives at rest.
        inverse_spreads: Their inverses, damped across the surface.
        order: Of the nodes, in which the Laplacian has a narrow band.
        band: The Laplacian's lower diagonals in that order.
    """

    difference: csr_array
    rest: Float[np.ndarray, "e 3"]
    blur: csr_array
    moments: csr_array
    smooth_moments: csr_array
    spreads: Stacked
    inverse_spreads: Stacked
    order: Int[np.ndarray, "n"]
    band: Float[np.ndarray, "b n"]

    def covariances(self, points: Points) -> Float[np.ndarray, "n 9"]:
        return (self.moments @ points).T.reshape(9, -1).T

    def relax(
        self,
        motion: Motion,
        weights: Float[np.ndarray, "n"],
        pulls: Points,
        stiffness: float,
        give: float = 0.0,
    ) -> Motion:
        """Lower Σ weight |point − goal|² + stiffness Σ |link − turned link|².

        `pulls` is weight × goal. Links follow the share `give` of the stretch and shear around
        them, as skin does at a joint.
        """
        weights, pulls = weights + 1e-6, pulls + 1e-6 * motion.points
        band = self.band.copy(order="F")
        band[0] += weights[self.order] * LINKS / stiffness
        factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False), True
        points, rotations = np.empty_like(pulls), motion.rotations.transpose(1, 2, 0).copy()
        pulls, spread = pulls * LINKS / stiffness, self.moments.T
        covariances = _stacked(self.smooth_moments @ motion.points)
        for _ in range(4):
            linear = motion.scale * rotations
            if give:
                unexplained = covariances - product(linear, self.spreads)
                linear += give * product(unexplained, self.inverse_spreads)
            forces = spread @ linear.reshape(3, -1).T + pulls
            points[self.order] = cho_solve_banded(factor, forces[self.order], check_finite=False)
            covariances = _stacked(self.smooth_moments @ points)
            rotations = improve_rotations(improve_rotations(rotations, covariances), covariances)
        ratios = norms(self.difference @ points) / (norms(self.rest) + 1e-12)
        scale = max(float(np.median(ratios)), 0.1) if len(ratios) else motion.scale
        return Motion(points, rotations.transpose(2, 0, 1), scale)


def _stacked(moments: Float[np.ndarray, "3*n 3"]) -> Stacked:
    return moments.T.reshape(3, 3, -1).copy()


def arap_of(nodes: Sampling) -> Arap:
    count = len(nodes.chosen)
    tails, ranks = np.nonzero(nodes.steps[:, : LINKS + 1] < 5 / np.sqrt(count))
    links, _ = distinct_edges(np.stack([tails, nodes.neighbours[tails, ranks]], axis=1))
    at_tail, at_head = (
        csr_array((np.ones(len(ends)), ends, np.arange(len(ends) + 1)), (len(ends), count))
        for ends in np.concatenate([links, links[:, ::-1]]).T
    )
    difference, gather = at_tail - at_head, at_tail.T.tocsr()
    rest, blur = difference @ nodes.points, gather @ at_head
    moments = vstack([gather @ diags_array(axis) @ difference for axis in rest.T], format="csr")
    smooth_moments = block_diag([eye_array(count) + 0.15 * blur] * 3, format="csr") @ moments
    spreads = _stacked(smooth_moments @ nodes.points)
    damping = (0.1 * np.trace(spreads) + 1e-12)[:, None, None] * np.eye(3)
    inverses = np.linalg.inv(spreads.transpose(2, 0, 1) + damping).transpose(1, 2, 0).copy()
    order = reverse_cuthill_mckee(blur, symmetric_mode=True)
    lower = tril((2 * gather @ difference)[order][:, order])
    rows, columns = lower.coords
    band = np.zeros((np.max(rows - columns, initial=0) + 1, count), order="F")
    band[rows - columns, columns] = lower.data
    return Arap(difference, rest, blur, moments, smooth_moments, spreads, inverses, order, band)


def improve_rotations(rotations: Stacked, covariances: Stacked) -> Stacked:
    """One cheap step towards `best_rotations` (Müller et al., 2016)."""
    rest = np.einsum("ikn,jkn->ijn", covariances, rotations).reshape(9, -1)
    halves = _CROSS @ rest / (np.abs(rest[0] + rest[4] + rest[8]) + 1e-30)
    halves *= 0.65 / np.sqrt(np.maximum(np.einsum("kn,kn->n", halves, halves), 1))
    # Cayley's formula, which is exactly a rotation and needs no sines.
    skew = (_CROSS.T @ halves).reshape(3, 3, -1)
    once = product(skew, rotations)
    twice = product(skew, once)
    return rotations + (once + twice) * (2 / (1 + np.einsum("kn,kn->n", halves, halves)))


def product(first: Stacked, second: Stacked) -> Stacked:
    return np.einsum("ikn,kjn->ijn", first, second)
