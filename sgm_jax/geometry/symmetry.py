"""The turns that lay a set of points on itself.

Such a turn keeps the centroid in place, so it is fixed by where two other points go. Those can go
only to points as far from the centroid and from each other, and most sets have none.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.geometry.sampling import nearest_neighbours
from sgm_jax.geometry.transforms import Pose, procrustes, turning
from sgm_jax.geometry.vectors import norms, squares

_MOST_TRIED = 48  # as many as a cube has, with its mirror images
_REACH = 3.0  # of one difference, in standard deviations


def symmetries(
    points: Float[np.ndarray, "count k"], scatter: float, handedness: int = 1
) -> Iterator[tuple[Pose, Int[np.ndarray, " count"]]]:
    """Each turn about the centroid, and the point that it lays each point on, if any moves.

    The points may miss by about `scatter` along each axis. A `handedness` of -1 gives mirrorings.
    """
    centre = points.mean(axis=0)
    points, reach = points - centre, _REACH * scatter
    radii = norms(points)
    a = radii.argmax()
    b = (radii**2 * radii[a] ** 2 - (points @ points[a]) ** 2).argmax()  # farthest from a's line
    like_a, like_b = (np.flatnonzero(np.abs(radii - radii[one]) < reach) for one in (a, b))
    like_a = like_a[np.argsort(-radii[like_a])[:_MOST_TRIED]]
    errors = np.abs(norms(points[like_a, None] - points[like_b]) - norms(points[a] - points[b]))
    tried = np.argsort(errors, axis=None)[: min(np.sum(errors < reach), _MOST_TRIED)]
    side = turning(np.diag([handedness, 1.0, 1.0][: len(centre)]))
    for new_a, new_b in zip(*np.unravel_index(tried, errors.shape), strict=True):
        if handedness == 1 and (like_a[new_a], like_b[new_b]) == (a, b):
            continue
        own, other = points[[a, b]], points[[like_a[new_a], like_b[new_b]]]
        turn = procrustes(np.r_[own, -own], np.r_[other, -other], np.ones(4), side)
        images = nearest_neighbours(turn.apply(points), points, 1)[1][:, 0]
        if len(np.unique(images)) < len(images) or (np.diff(images) > 0).all():
            continue
        turn = procrustes(points, points[images], np.ones(len(points)), turn)
        if squares(turn.apply(points) - points[images]).mean() < reach**2:
            yield turn._replace(shift=centre - turn.rotation @ centre), images
