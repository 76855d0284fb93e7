from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from sgm_jax.matching.sinkhorn import sinkhorn, solve_sinkhorn

SIZES = [(0, 3), (1, 1), (3, 6), (6, 3), (5, 5), (7, 6)]
balanced = jax.jit(partial(sinkhorn, steps=4000, partial=False))
solved = jax.jit(solve_sinkhorn, static_argnames="partial")
optional = jax.jit(partial(sinkhorn, steps=4000))


def padded_scores(rows, columns):
    scores = np.random.default_rng(10 * rows + columns).normal(size=(7, 6))
    return scores, np.arange(7) < rows, np.arange(6) < columns


@pytest.mark.parametrize(("rows", "columns"), SIZES)
def test_it_equals_plain_scaling_with_null_nodes(rows, columns):
    scores, *masks = padded_scores(rows, columns)
    square = np.ones((max(rows, columns),) * 2)
    square[:rows, :columns] = np.exp(scores[:rows, :columns])
    for _ in range(500):
        square /= square.sum(axis=0)
        square /= square.sum(axis=1, keepdims=True)
    expected = np.zeros_like(scores)
    expected[:rows, :columns] = square[:rows, :columns]
    np.testing.assert_allclose(np.exp(balanced(scores, *masks)), expected, atol=1e-4)


@pytest.mark.parametrize(("rows", "columns"), SIZES)
def test_a_cold_partial_match_is_the_best_assignment_of_positive_scores(rows, columns):
    scores, *masks = padded_scores(rows, columns)
    gains = np.maximum(scores[:rows, :columns], 0)
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    soft = np.exp(optional(200 * scores, *masks))
    assert np.sum(soft * scores) == pytest.approx(best, abs=0.02)
    assert max(soft.sum(axis=0).max(), soft.sum(axis=1).max()) < 1.01


@pytest.mark.parametrize("may_stay_out", [True, False])
def test_gradients_are_finite_and_ignore_padding(may_stay_out):
    scores, rows, columns = padded_scores(3, 4)

    def corner(scores):
        return sinkhorn(scores, rows, columns, partial=may_stay_out)[0, 0]

    gradient = np.asarray(jax.jit(jax.grad(corner))(scores))
    assert np.isfinite(gradient).all()
    np.testing.assert_array_equal(gradient != 0, rows[:, None] & columns)


@pytest.mark.parametrize("coldness", [1, 30, 1000])
@pytest.mark.parametrize("steps", [1, 20])
def test_the_stated_bounds_hold_whether_or_not_it_has_converged(coldness, steps):
    for rows, columns in SIZES:
        scores, *masks = padded_scores(rows, columns)
        for may_stay_out in (True, False):
            soft = np.exp(
                solved(coldness * scores, *masks, steps=steps, partial=may_stay_out).log_match
            )
            assert max(soft.sum(axis=0).max(), soft.sum(axis=1).max()) < 1 + 1e-3
        assert soft.sum() == pytest.approx(min(rows, columns), abs=1e-2)


def test_cold_scores_come_near_the_best_assignment_in_the_usual_steps():
    for seed in range(10):
        scores, every = np.random.default_rng(seed).normal(size=(8, 8)), np.ones(8, bool)
        soft = np.exp(solved(100 * scores, every, every, steps=20, partial=False).log_match)
        best = scores[linear_sum_assignment(scores, maximize=True)].sum()
        assert np.sum(soft * scores) > 0.85 * best


@pytest.mark.parametrize("may_stay_out", [True, False])
def test_it_says_whether_it_converged(may_stay_out):
    scores, *masks = padded_scores(7, 6)
    early, late = (solved(2 * scores, *masks, steps=n, partial=may_stay_out) for n in (1, 2000))
    assert not early.converged and late.converged
    assert late.error < 1e-3 < early.error


@pytest.mark.parametrize("may_stay_out", [True, False])
def test_forbidden_pairs_rows_and_columns_get_nothing_and_have_finite_gradients(may_stay_out):
    scores, *masks = padded_scores(7, 6)
    scores[2] = scores[:, 4] = scores[0, 0] = -np.inf

    def soft(scores):
        return jnp.exp(sinkhorn(scores, *masks, partial=may_stay_out))

    assert not np.asarray(soft(scores))[np.isinf(scores)].any()
    gradient = np.asarray(jax.jit(jax.grad(lambda scores: jnp.trace(soft(scores))))(scores))
    assert np.isfinite(gradient).all() and np.abs(gradient).max() > 0.01


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float64])
def test_it_keeps_the_precision_of_its_scores(dtype):
    scores, *masks = padded_scores(3, 6)
    expected = np.exp(solved(scores, *masks, steps=20, partial=True).log_match)
    with jax.enable_x64(True):
        found = np.asarray(sinkhorn(jnp.asarray(scores, dtype), *masks))
    assert found.dtype == dtype and np.isfinite(found).all()
    np.testing.assert_allclose(np.exp(found.astype(float)), expected, atol=0.01)
