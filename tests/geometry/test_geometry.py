"""Each piece that runs both in NumPy and in JAX, against SciPy or a planted answer."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from sgm_jax.geometry.components import adjacency, lowest_connected
from sgm_jax.geometry.sampling import farthest_points, nearest_neighbours
from sgm_jax.geometry.transforms import Pose, procrustes, turning, unmoved
from sgm_jax.geometry.vectors import norms
from sgm_jax.geometry.warp import basis_for, fit_warp

both = pytest.mark.parametrize("xp", [np, jnp])
POINTS = np.random.default_rng(0).normal(size=(60, 3))
POSE = Pose(Rotation.random(rng=0).as_matrix(), np.array([1.0, -2, 3]), 1.7)


def test_poses_compose_and_invert():
    np.testing.assert_allclose(POSE.undo(POSE.apply(POINTS)), POINTS)
    np.testing.assert_allclose(POSE.inverse().apply(POINTS), POSE.undo(POINTS))
    np.testing.assert_allclose(POSE.then(POSE).apply(POINTS), POSE.apply(POSE.apply(POINTS)))


@both
@pytest.mark.parametrize("handedness", [1, -1])
def test_procrustes_recovers_a_similarity_and_ignores_points_of_no_weight(xp, handedness):
    side = np.diag([1, 1, handedness])
    planted, weights = POSE._replace(rotation=POSE.rotation @ side), 1.0 * (np.arange(60) > 9)
    goals = planted.apply(POINTS) + 5 * (1 - weights[:, None])
    found = procrustes(*map(xp.asarray, (POINTS, goals, weights)), turning(1.0 * side), scaled=True)
    for part, expected in zip(found, planted, strict=True):
        np.testing.assert_allclose(part, expected, atol=1e-4)


@both
def test_a_warp_predicts_the_points_that_it_was_not_shown(xp):
    points, weights = POINTS / 1.7, 1.0 * (np.arange(60) > 9)
    goals = POSE.apply(points + 0.15 * np.sin(points[:, ::-1]))
    given = map(xp.asarray, (points, goals * weights[:, None], weights))
    warp = fit_warp(basis_for(points, room=64), *given, unmoved(3)).warp
    warped, posed = (
        norms(np.asarray(f.apply(points)) - goals)[:10].mean() for f in (warp, warp.pose)
    )
    assert warped < 0.3 * posed


@both
def test_nearest_and_farthest_points_are_those_of_brute_force(xp):
    apart = cdist(POINTS, POINTS)
    gaps, nearest = nearest_neighbours(xp.asarray(POINTS[:9]), xp.asarray(POINTS), 4)
    np.testing.assert_array_equal(nearest, apart[:9].argsort(axis=1)[:, :4])
    np.testing.assert_allclose(gaps, np.sort(apart[:9], axis=1)[:, :4], atol=1e-5)
    chosen = farthest_points(lambda at: xp.asarray(apart)[at], xp.asarray(0), 8).tolist()
    assert chosen[1:] == [apart[chosen[:count]].min(axis=0).argmax() for count in range(1, 8)]


@both
@pytest.mark.parametrize("links", [0, 40, 150])
def test_components_are_scipys(xp, links):
    ends = np.random.default_rng(links).integers(100, size=(links, 2))
    labels = connected_components(adjacency(100, ends), directed=False)[1]
    lowest = np.unique(labels, return_index=True)[1][labels]
    np.testing.assert_array_equal(lowest_connected(*xp.asarray(ends).T, 100), lowest)
