"""The one type of transform, and the best one between two sets of points."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sgm_jax.geometry.arrays import AnyArray, matmul, namespace
from sgm_jax.geometry.vectors import squares, turn


class Pose(NamedTuple):
    """x ↦ scale · rotation · x + shift. The matrix is orthogonal, and may mirror."""

    rotation: Float[AnyArray, "k k"]
    shift: Float[AnyArray, " k"]
    scale: Float[AnyArray, ""] = 1.0

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)

    def apply(self, points: Float[AnyArray, "*shape k"]) -> Float[AnyArray, "*shape k"]:
        """Move points. Flat points given to a pose in 3D lie at z = 0."""
        return turn(self.scale * self.rotation[:, : points.shape[-1]], points) + self.shift

    def undo(self, points: Float[AnyArray, "*shape k"]) -> Float[AnyArray, "*shape k"]:
        """Move points back."""
        return turn(self.rotation.T, points - self.shift) / self.scale

    def then(self, other: "Pose") -> "Pose":
        rotation = matmul(other.rotation, self.rotation)
        return Pose(rotation, other.apply(self.shift), other.scale * self.scale)

    def inverse(self) -> "Pose":
        return Pose(
            self.rotation.T, turn(self.rotation.T, self.shift) / -self.scale, 1 / self.scale
        )

    def at(self, index: AnyArray) -> "Pose":
        """One or some of several poses that are stacked along a leading axis."""
        return Pose._make(part[index] for part in self)


def unmoved(dimensions: int) -> Pose:
    return Pose(np.eye(dimensions), np.zeros(dimensions))


def turning(rotations: Float[AnyArray, "*poses k k"]) -> Pose:
    """The poses that only turn about the origin."""
    xp = namespace(rotations)
    return Pose(rotations, xp.zeros_like(rotations[..., 0]), xp.ones_like(rotations[..., 0, 0]))


def reflected(points: Float[np.ndarray, "*shape k"]) -> Float[np.ndarray, "*shape k"]:
    """Left and right swapped: x changes sign."""
    return points * np.array([-1, 1, 1])[: points.shape[-1]]


def with_depth(points: Float[np.ndarray, "*shape k"]) -> Float[np.ndarray, "*shape 3"]:
    """The points in 3D. Flat ones lie at z = 0."""
    return points @ np.eye(points.shape[-1], 3)


def principal_axes(
    points: Float[np.ndarray, "count k"], weights: Float[np.ndarray, " count"] | float = 1.0
) -> Float[np.ndarray, "k k"]:
    """A rotation whose columns are the axes of most spread, each pointing along its longer tail."""
    axes = np.linalg.eigh(points.T * weights @ points)[1][:, ::-1]
    along = (points @ axes).T
    axes = axes * np.where(np.sum(weights * along * along * along, axis=1) < 0, -1, 1)
    axes[:, -1] *= np.sign(np.linalg.det(axes))
    return axes


def best_rotations(
    covariances: Float[AnyArray, "*batch k k"], handedness: AnyArray = 1
) -> Float[AnyArray, "*batch k k"]:
    """The orthogonal R with this sign of determinant that maximises tr(Rᵀ C).

    With C = U S Vᵀ it is U diag(1, ..., 1, ±1) Vᵀ (Kabsch, 1976).
    """
    xp, dimensions = namespace(covariances), covariances.shape[-1]
    left, _, right = xp.linalg.svd(covariances)
    flip = xp.sign(xp.linalg.det(left) * xp.linalg.det(right) * handedness)
    signs = xp.where(xp.arange(dimensions) == dimensions - 1, flip[..., None, None], 1)
    return turn(right.mT[..., None, :, :], left * signs)


def procrustes(
    points: Float[AnyArray, "*batch n k"],
    goals: Float[AnyArray, "*batch n k"],
    weights: Float[AnyArray, "*batch n"],
    near: Pose,
    turning: Float[AnyArray, "k k"] | float = 0.0,
    *,
    scaled: bool = False,
    inertia: float = 0.0,
) -> Pose:
    """The pose of least weighted squared distance from points to goals.

    The rotation is the best one for the covariance Σ w (g − ḡ)(p − p̄)ᵀ + `turning`. `near` gives
    the handedness and settles whatever the points leave open; it counts as much as points whose
    Σ w |p − p̄|² is `inertia`. It also gives the scale, unless that is fitted too: then it is
    √(Σ w |g − ḡ|² / Σ w |p − p̄|²), which noisy goals do not shrink (Horn, 1987).
    """
    xp = namespace(points, goals, weights, *near)
    weights = xp.asarray(weights, xp.result_type(points, goals, xp.float32))[..., None] + 1e-12
    total = xp.sum(weights, axis=-2)
    centre, goal = (xp.sum(weights * side, axis=-2) / total for side in (points, goals))
    own, other = points - centre[..., None, :], goals - goal[..., None, :]
    prior, scale = inertia + 1e-6 * total[..., 0], xp.asarray(near.scale, total.dtype)
    covariance = matmul((weights * other).mT, own) + turning
    covariance += prior[..., None, None] * xp.asarray(near.rotation, total.dtype)
    rotation = best_rotations(covariance, xp.linalg.det(near.rotation).astype(total.dtype))
    if scaled:
        before, after = (xp.sum(weights[..., 0] * squares(side), axis=-1) for side in (own, other))
        scale = xp.sqrt((after + prior * scale**2) / (before + prior))
    return Pose(rotation, goal - scale[..., None] * turn(rotation, centre), scale)
