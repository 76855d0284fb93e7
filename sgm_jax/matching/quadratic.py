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
from scipy.optimize import linear_sum_assignment

from sgm_jax.geometry.arrays import segment_sum, take
from sgm_jax.graphs.padded import arcs
from sgm_jax.matching.problem import Problem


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

    It runs in SciPy on the host, also from inside `jit`.
    """
    match = jax.ShapeDtypeStruct(scores.shape[:1], jnp.int32)
    worth = jax.lax.stop_gradient(jnp.where(scores > 0, scores, 0))
    return jax.pure_callback(_assign_on_host, match, worth, vmap_method="sequential")


def _assign_on_host(worth: Array) -> np.ndarray:
    scores = np.asarray(worth)
    rows, columns = linear_sum_assignment(scores, maximize=True)
    match = np.full(len(scores), -1, np.int32)
    match[rows] = np.where(scores[rows, columns] > 0, columns, -1)
    return match


def gumbel_search(
    problem: Problem,
    decide: Callable[[Float[Array, "n n2"]], Int[Array, "n"]],
    key: PRNGKeyArray,
    draws: int,
) -> Int[Array, "n"]:
    """The match of most gain among `decide(noise)` for Gumbel noises, of which the first is 0."""

    def draw(index: int, best: tuple[Array, Array]) -> tuple[Array, Array]:
        noise = jax.random.gumbel(
            jax.random.fold_in(key, index), problem.node_gains.shape, jnp.float32
        )
        match = decide((index > 0) * noise)
        gain = match_gain(problem, match)
        return jnp.where(gain > best[1], match, best[0]), jnp.maximum(gain, best[1])

    nothing = jnp.full(len(problem.node_gains), -1, jnp.int32), jnp.float32(-jnp.inf)
    return jax.lax.fori_loop(0, draws, draw, nothing)[0]
