"""The rigid pose and the match, found together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from sgm_jax.matching.distance import Distance
from sgm_jax.matching.solver import MOST_AT_ONCE, Effort, Method, default_method
from sgm_jax.registration.engine import Pair, fitted_pose, measure
from sgm_jax.registration.pose import CLOUD_POINTS, Pose, likely_poses, point_cloud
from sgm_jax.registration.tiles import match_pair
from sgm_jax.registration.turns import best_turns
from sgm_jax.runtime.compilation import compiled

_TRIALS = {"fast": 1, "default": 2, "best": 5}  # and in 2D the best turn, for misfits say less
_WORTH_A_TRIAL = 1.35  # a pose with more than this times the least misfit is not tried
_SAME_POSE = 0.3  # Frobenius distance between rotations; about 12°
_MUCH_BETTER = 0.85

_likely_poses = compiled(likely_poses)


class Fit(NamedTuple):
    """A pose of the source, a match, and d_g of the two."""

    pose: Pose
    match: Int[np.ndarray, "n"]
    distance: Distance
    mirror_fits_better: bool = False


def fit_rigidly(pair: Pair, method: Method, effort: Effort, *, mirror: bool) -> Fit:
    """Compare a few likely poses by quick matches, then match in full at the best of them."""
    quick = default_method("fast", pair.size)
    starts = starting_poses(pair)
    least = starts[0][0]

    def trial(pose: Pose) -> Fit:
        return _settle(pair, pose, lambda moved: match_pair(moved, quick))

    allowed = [start for start in starts if mirror or not is_mirrored(start[1])]
    worthy = [pose for misfit, pose in allowed if misfit <= _WORTH_A_TRIAL * allowed[0][0]]
    turns = best_turns(pair.source, pair.target)
    tried = worthy[: _TRIALS[effort]] + [turn.pose for turn in turns[: 1 + mirror]]
    best = min(map(trial, tried), key=_cost)
    mirrored = [starts[0][1]] if least < _MUCH_BETTER * allowed[0][0] else []
    if turns and not mirror and turns[0].agreement < _MUCH_BETTER * turns[1].agreement:
        mirrored.append(turns[1].pose)
    hint = any(_cost(trial(pose)) < _MUCH_BETTER * _cost(best) for pose in mirrored)
    final = _settle(pair, best.pose, lambda moved: match_pair(moved, method))
    return final._replace(mirror_fits_better=bool(hint))


def starting_poses(pair: Pair) -> list[tuple[float, Pose]]:
    """Distinct likely poses of either handedness, each after its misfit, best first."""
    # A few points on a dense tree look alike in every pose. In 2D, `best_turns` sees to that.
    dense = pair.size > 128 and pair.source.nodes.shape[1] == 3
    density = (4 if pair.size > MOST_AT_ONCE else 2) if dense else 1
    clouds = [point_cloud(graph, density * CLOUD_POINTS) for graph in pair[:2]]
    found = [_likely_poses(*clouds, handedness) for handedness in (1, -1)]
    rotations, shifts, misfits = map(np.concatenate, zip(*((*p, m) for p, m in found), strict=True))
    order = np.argsort(misfits, kind="stable")
    apart = np.linalg.norm(rotations[order, None] - rotations[order], axis=(2, 3))
    repeats = np.tril(apart < _SAME_POSE, -1).any(axis=1)
    return [(float(misfits[at]), Pose(rotations[at], shifts[at])) for at in order[~repeats]]


def is_mirrored(pose: Pose) -> bool:
    return bool(np.linalg.det(pose.rotation) < 0)


def _settle(pair: Pair, pose: Pose, match_of: Callable[[Pair], np.ndarray]) -> Fit:
    """Match at a pose, and then fit the pose to that match."""
    match = match_of(pair.moved(pose))
    pose = fitted_pose(pair, match, pose)
    return Fit(pose, match, measure(pair.moved(pose), match))


def _cost(fit: Fit) -> float:
    return float(fit.distance.total)
