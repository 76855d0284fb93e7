"""The quadratic assignment objective on dense soft matches, without its n² × n² matrix K.

    J(P) = Σ K_p(u, u′) P(u, u′) + ½ Σ over arcs u → v and u′ → v′ of K_e · P(u, u′) P(v, v′)

Soft matches are rounded by linear assignment, after Gumbel noise if several are drawn (Mena et al.,
2018).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sgm_jax.geometry.arrays import put, segment_sum, take
from sgm_jax.graphs.padded import arcs
from sgm_jax.matching.problem import Problem
from sgm_jax.runtime.compilation import on_accelerator


def pull(problem: Problem, values: Float[Array, "n n2 *rest"]) -> Float[Array, "n n2 *rest"]:
    """For each node pair, the values of the pairs one edge away in both graphs, weighted by K_e."""
    (tails, heads), (target_tails, target_heads) = arcs(problem.source), arcs(problem.target)
    size, target_size = values.shape[:2]
    gains = jnp.expand_dims(jnp.tile(problem.edge_gains, (2, 2)), range(2, values.ndim))
    far = take(take(values.swapaxes(0, 1), target_heads).swapaxes(0, 1), heads)
    by_source = segment_sum(gains * far, tails, size)
    return segment_sum(by_source.swapaxes(0, 1), target_tails, target_size).swapaxes(0, 1)


def soft_gain(problem: Problem, soft: Float[Array, "n n2"]) -> Float[Array, ""]:
    """Eq. 2 of the SGM-net paper. For a match of zeros and ones it is what d_g falls by."""
    return jnp.sum(soft * (problem.node_gains + pull(problem, soft) / 2))


def as_matrix(problem: Problem, match: Int[Array, "n"]) -> Float[Array, "n n2"]:
    """A match as zeros and ones."""
    return (match[:, None] == jnp.arange(problem.node_gains.shape[1])).astype(jnp.float32)


def match_gain(problem: Problem, match: Int[Array, "n"]) -> Float[Array, ""]:
    return soft_gain(problem, as_matrix(problem, match))


def without_losses(problem: Problem, match: Int[Array, "n"]) -> Int[Array, "n"]:
    """The match without the pairs that cost more than they and their edges gain."""
    chosen = as_matrix(problem, match)
    worth = jnp.sum(chosen * (problem.node_gains + pull(problem, chosen)), axis=1)
    return jnp.where(worth >= 0, match, -1)


def assign(scores: Float[Array, "n n2"]) -> Int[Array, "n"]:
    """The match of the highest total score. A pair that scores nothing or less stays out.

    A CPU calls SciPy, also from inside `jit`. An accelerator would wait for the host in each call,
    so it runs optax's Hungarian method.
    """
    worth = jax.lax.stop_gradient(jnp.where(scores > 0, scores, 0))
    if on_accelerator():
        from optax.assignment import hungarian_algorithm

        rows, columns = hungarian_algorithm(-worth)
    else:
        shape = jax.ShapeDtypeStruct((2, min(scores.shape)), jnp.int32)
        rows, columns = jax.pure_callback(_assign_on_host, shape, worth, vmap_method="sequential")
    partners = jnp.where(worth[rows, columns] > 0, columns, -1).astype(jnp.int32)
    return put(jnp.full(len(scores), -1, jnp.int32), rows, partners)


def _assign_on_host(worth: Array) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment  # slow to import, and SGM-net needs none

    return np.array(linear_sum_assignment(np.asarray(worth), maximize=True), np.int32)


def gumbel_search(
    problem: Problem,
    decide: Callable[[Float[Array, "n n2"]], Int[Array, "n"]],
    key: PRNGKeyArray,
    draws: int,
) -> Int[Array, "n"]:
    """The match of most gain among `decide(noise)` for Gumbel noises, of which the first is 0."""
    lanes, shape = 16 if on_accelerator() else 1, problem.node_gains.shape

    def draw(index: Array) -> tuple[Array, Array]:
        noise = jax.random.gumbel(jax.random.fold_in(key, index), shape, jnp.float32)
        match = decide((index > 0) * noise)
        return match, jnp.where(index < draws, match_gain(problem, match), -jnp.inf)

    def several(turn: int, best: tuple[Array, Array]) -> tuple[Array, Array]:
        numbers = lanes * turn + jnp.arange(lanes)
        matches, gains = jax.lax.map(draw, numbers, batch_size=lanes if lanes > 1 else None)
        match = jnp.where(gains.max() > best[1], matches[gains.argmax()], best[0])
        return match, jnp.maximum(gains.max(), best[1])

    nothing = jnp.full(shape[0], -1, jnp.int32), jnp.float32(-jnp.inf)
    return jax.lax.fori_loop(0, -(-draws // lanes), several, nothing)[0]
