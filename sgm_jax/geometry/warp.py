"""A smooth warp of space, fitted to pairs of points, that knows how far it can be trusted.

    f(x) = pose(x) + φ(x)ᵀ a,    a ~ N(0, σ²/s),    goal = f(x) + noise of variance σ²

φ are the Nyström features of the kernel 1 / (1 + |x − c|²/reach²) on a few centres c, so that the
bend is a Gaussian process. The stiffness s and σ² are those of highest marginal likelihood, and
points are reweighted as under Student's noise. See Rasmussen and Williams, Gaussian Processes for
Machine Learning (2006), sections 5.4 and 8.3.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sgm_jax.geometry.arrays import AnyArray, namespace, padded, repeat
from sgm_jax.geometry.sampling import farthest_points
from sgm_jax.geometry.transforms import Pose, procrustes
from sgm_jax.geometry.vectors import squared_distances, squares

_BLOCK = 8192  # points at a time, which bounds the memory


class WarpPrior(NamedTuple):
    """What is expected of a warp. Tuned on altered cells and on retinas traced twice.

    Lengths are in RMS radii of the points.
    """

    reach: float = 2.0
    stiffnesses: tuple[float, float, int] = (1e-4, 30, 18)  # the least, the most and how many
    usual_bend: float = 0.15  # of one imagined point, which keeps a fit to few from being sure
    tails: int = 4  # the degrees of freedom of the noise
    inertia: float = 0.02  # of the pose that was given
    centres: tuple[int, int] = (40, 192)  # the least and the most; between, one for 4 points


PRIOR = WarpPrior()
_STIFFNESSES = np.geomspace(*PRIOR.stiffnesses)


class Basis(NamedTuple):
    """φ(x) = kernel(x, centres) · whitening. Padding has zeros in `whitening`."""

    centres: Float[AnyArray, "centres k"]
    whitening: Float[AnyArray, "centres functions"]


class Warp(NamedTuple):
    """x ↦ pose(x) + Σ kernel(x, centre) · pull."""

    pose: Pose
    centres: Float[AnyArray, "centres k"]
    pulls: Float[AnyArray, "centres k"]
    reach: float

    def apply(self, points: Float[AnyArray, "*shape k"]) -> Float[AnyArray, "*shape k"]:
        """Move points. Flat points given to a warp in 3D lie at z = 0."""
        points = points @ np.eye(points.shape[-1], len(self.pose.shift), dtype=np.float32)
        return self.pose.apply(points) + self.bends(points)

    def bends(self, points: Float[AnyArray, "*shape k"]) -> Float[AnyArray, "*shape k"]:
        """What the warp adds to its pose."""
        rows = points.reshape(-1, points.shape[-1])
        blocks = (rows[start : start + _BLOCK] for start in range(0, len(rows) or 1, _BLOCK))
        bends = [_kernel(block, self.centres, self.reach) @ self.pulls for block in blocks]
        return namespace(*bends).concatenate(bends).reshape(points.shape)

    def between(self, before: Pose, after: Pose) -> "Warp":
        """The same warp, once its inputs and its outputs are each moved to other coordinates."""
        pose = before.inverse().then(self.pose).then(after)
        pulls = after.scale * self.pulls @ after.rotation.T
        return Warp(pose, before.apply(self.centres), pulls, before.scale * self.reach)


class Prediction(NamedTuple):
    """A warp, and where it expects each point when that point's own goal is left out."""

    warp: Warp
    expected: Float[AnyArray, "count k"]
    variance: Float[AnyArray, " count"]  # of that, along each axis


def basis_for(points: Float[np.ndarray, "count k"], room: int | None = None) -> Basis:
    """A basis with centres spread over these points, which have an RMS radius of about 1.

    Given a `room`, it is padded to the size that so many points would need.
    """
    count, most = (int(np.clip(size // 4, *PRIOR.centres)) for size in (len(points), room or 0))
    spread = farthest_points(lambda at: squares(points - points[at]), 0, min(count, len(points)))
    sizes, shapes = np.linalg.eigh(_kernel(points[spread], points[spread]))
    centres, whitening = points[spread], shapes[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6])
    if room is None:
        return Basis(centres, whitening)
    whitening = np.pad(whitening, [(0, most - size) for size in whitening.shape])
    return Basis(padded(centres, most, float), whitening)


def fit_warp(
    basis: Basis,
    points: Float[AnyArray, "count k"],
    goals: Float[AnyArray, "count k"],
    weights: Float[AnyArray, " count"],
    near: Pose,
) -> Prediction:
    """The warp that takes points to their goals, heeding each by its weight unless it is far off.

    `near` gives the handedness, and settles whatever the points leave open.
    """
    xp, dimensions = namespace(points, goals, weights), points.shape[1]
    pose = procrustes(points, goals, weights, near, scaled=True, inertia=PRIOR.inertia)
    features, wanted = _kernel(points, basis.centres) @ basis.whitening, goals - pose.apply(points)

    def reweigh(_: int, state: tuple[AnyArray, ...]) -> tuple[AnyArray, ...]:
        trust = state[0]
        strengths, modes = xp.linalg.eigh(features.T @ (trust[:, None] * features))
        strengths, shapes = xp.maximum(strengths, 0), features @ modes
        loads = shapes.T @ (trust[:, None] * wanted)
        stiffness, noise = _likeliest(strengths, loads, trust @ squares(wanted), weights.sum())
        amounts = loads / (strengths + stiffness)[:, None]
        spread = shapes**2 @ (1 / (strengths + stiffness))
        others = xp.maximum(1 - trust * spread, 1e-6)  # the share that a point owes to the others
        misses = (wanted - shapes @ amounts) / others[:, None]
        surprise = squares(misses) / (noise * (1 + spread / others))
        trust = weights * (PRIOR.tails + dimensions) / (PRIOR.tails + surprise)
        return trust, basis.whitening @ (modes @ amounts), misses, noise * spread / others

    _, pulls, misses, variance = repeat(xp, 2, reweigh, (weights, basis.centres, wanted, weights))
    return Prediction(Warp(pose, basis.centres, pulls, PRIOR.reach), goals - misses, variance)


def _likeliest(
    strengths: Float[AnyArray, " modes"],
    loads: Float[AnyArray, "modes k"],
    total: AnyArray,
    count: AnyArray,
) -> tuple[AnyArray, AnyArray]:
    """The stiffness and the noise's variance that explain the displacements best."""
    xp = namespace(strengths)
    stiff = xp.asarray(_STIFFNESSES, strengths.dtype)
    unexplained = total - xp.sum(squares(loads) / (strengths + stiff[:, None]), axis=1)
    noises = xp.maximum(unexplained, 0) / loads.shape[1] + stiff * PRIOR.usual_bend**2
    noises /= count + 1
    costs = (count + 1) * xp.log(noises) + xp.log1p(strengths / stiff[:, None]).sum(axis=1)
    best = xp.argmin(costs - xp.log(stiff))
    return stiff[best], noises[best]


def _kernel(points: AnyArray, centres: AnyArray, reach: float = PRIOR.reach) -> AnyArray:
    origin = centres[0]  # far from it, the squares would cancel
    return 1 / (1 + squared_distances((points - origin) / reach, (centres - origin) / reach))
