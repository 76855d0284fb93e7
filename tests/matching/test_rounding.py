import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sgm_jax.geometry.arrays import lowest_row
from sgm_jax.matching.numerics import select_best
from sgm_jax.matching.rounding import Solution, fuse


@pytest.mark.parametrize("count", [0, 1, 40, 500])
def test_selection_takes_nearly_that_many_of_the_best(count):
    scores = np.random.default_rng(count).normal(size=300).astype(np.float32)
    scores[::3] = -np.inf
    at, mask = map(np.asarray, jax.jit(select_best, static_argnums=2)(scores, count, 300))
    assert 0.95 * min(count, 200) <= mask.sum() <= min(count, 200)
    np.testing.assert_array_equal(at[mask], np.sort(np.argsort(-scores)[: mask.sum()]))


def test_lowest_row_is_argmin():
    values = np.random.default_rng(0).random((50, 40), np.float32)
    values[7, 0] = 0
    np.testing.assert_array_equal(jax.jit(lowest_row)(values), values.argmin(axis=0))


def test_a_fused_match_is_valid_and_at_least_as_good_as_either():
    rng = np.random.default_rng(0)
    edges = np.column_stack([np.arange(1, 12), rng.integers(np.arange(1, 12))])
    node_gains = np.c_[rng.normal(size=(12, 10)), np.zeros(12)]
    edge_gains = np.pad(rng.random((11, 10, 10)) * (rng.random((10, 10)) < 0.5), (0, 1))

    def solution(match):
        on_edges = edge_gains[np.arange(11), *match[edges].T]
        return Solution(match, node_gains[np.arange(12), match], on_edges)

    def gain(solution):
        return float(solution.node_gains.sum() + solution.edge_gains.sum())

    improved = 0
    for _ in range(200):
        old = rng.permutation(np.r_[np.arange(10), -1, -1])
        new, moved = old.copy(), rng.choice(12, 7, replace=False)
        new[moved] = rng.permutation(new[moved])
        parents = solution(old), solution(new)
        fused = jax.device_get(jax.jit(fuse, static_argnums=1)(edges, 10, *parents))
        partners = fused.match[fused.match >= 0]
        assert len(set(partners)) == len(partners)
        assert gain(solution(fused.match)) >= gain(fused) - 1e-4 >= max(map(gain, parents)) - 2e-4
        improved += gain(fused) > max(map(gain, parents)) + 1e-3
    assert improved > 10


@pytest.mark.parametrize("outlier", [-4e3, -1e30, 1e30])
@pytest.mark.parametrize("xp", [np, jnp])
def test_selection_is_not_thrown_by_an_outlier(outlier, xp):
    scores = np.r_[outlier, np.random.default_rng(0).normal(size=999)].astype(np.float32)
    at, mask = map(np.asarray, select_best(xp.asarray(scores), 200, 200))
    assert mask.sum() >= 190
    assert set(np.argsort(-scores)[:190]) <= set(at[mask])


def test_selection_takes_a_spread_share_of_ties_and_all_that_beat_them():
    scores = np.r_[np.zeros(995), np.ones(5)].astype(np.float32)
    at, mask = map(np.asarray, select_best(jnp.asarray(scores), 200, 200))
    assert set(range(995, 1000)) <= set(at[mask])
    assert np.histogram(at[mask], 4, (0, 1000))[0].min() > 30
