import jax
import numpy as np

from sgm_jax.curves.elastic import aligned_srvfs, best_warps, curve_between
from sgm_jax.curves.srvf import srvf


def elbow(corner):
    """An L of 16 segments whose corner is point number `corner`."""
    across = np.linspace([0, 0], [1, 0], corner + 1)
    return np.concatenate([across, np.linspace([1, 0], [1, 1], 17 - corner)[1:]])


CURVES = np.array([elbow(8), elbow(4), elbow(8), np.zeros((17, 2))], np.float32)
OTHERS = np.array([elbow(4), elbow(8), elbow(8), np.zeros((17, 2))], np.float32)


def test_corners_meet_and_equal_curves_are_not_warped():
    warps = np.asarray(jax.jit(best_warps)(CURVES, OTHERS))
    assert (warps[0, 8], warps[1, 4]) == (4, 8)
    assert (np.diff(warps) > 0).all()
    np.testing.assert_array_equal(warps[:, [0, -1]], [[0, 16]] * 4)
    np.testing.assert_array_equal(warps[2:], [np.arange(17)] * 2)


def test_one_shape_sampled_in_two_ways_aligns_to_one_srvf():
    aligned = jax.jit(aligned_srvfs)(CURVES, OTHERS)
    np.testing.assert_allclose(aligned, jax.jit(srvf)(CURVES), atol=1e-5)


def test_a_rebuilt_curve_keeps_its_shape_and_reaches_both_ends():
    rebuild = jax.jit(lambda curves, *ends: curve_between(srvf(curves), *ends))
    np.testing.assert_allclose(rebuild(CURVES, CURVES[:, 0], CURVES[:, -1]), CURVES, atol=1e-6)
    starts, ends = np.random.default_rng(0).normal(size=(2, 4, 2)).astype(np.float32)
    moved = np.asarray(rebuild(CURVES, starts, ends))
    np.testing.assert_array_equal(moved[:, 0], starts)
    np.testing.assert_array_equal(moved[:, -1], ends)
    np.testing.assert_allclose(moved[3], np.linspace(starts[3], ends[3], 17), atol=1e-6)
