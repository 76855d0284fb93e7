"""FGM: factorised graph matching by path following (Zhou and De la Torre, CVPR 2012 and 2013).

The factors of K_e give a quadratic J_con that is the same for all permutations. The objective
J + (α − ½) J_con is concave at α = 0 and convex at α = 1, where its maxima are matches.
Frank-Wolfe steps follow the maximum from one end to the other.

Nodes may stay unmatched here, so J_con is taken less its linear part, which makes it zero for
partial matches too.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sgm_jax.geometry.arrays import segment_sum
from sgm_jax.graphs.padded import PaddedGraph, arcs
from sgm_jax.matching.numerics import single_precision
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.quadratic import as_matrix, assign, pull


class Path(NamedTuple):
    """How closely the path is followed. All may be traced."""

    stages: int = 100  # values of α
    steps: int = 30  # at most, in a stage
    tolerance: float = 1e-3  # a stage ends when a step promises less than this share of the gain


PATHS = {
    "fast": Path(stages=20, steps=10),
    "default": Path(),
    "best": Path(stages=200, steps=100, tolerance=1e-4),
}


class _Point(NamedTuple):
    """A soft match and the gradients of the two quadratics at it. All three are linear in it."""

    soft: Float[Array, "n n2"]
    pull: Float[Array, "n n2"]
    bend: Float[Array, "n n2"]


class _Walk(NamedTuple):
    point: _Point
    best: Int[Array, "n"]  # of the matches that steps have headed for
    best_gain: Float[Array, ""]
    step: Int[Array, ""]
    settled: Bool[Array, ""]


def follow_path(problem: Problem, key: PRNGKeyArray, path: Path) -> Int[Array, "n"]:
    """A match of high gain. Nothing is random: the key is there because every method takes one."""
    problem = single_precision(problem)
    left, values, right = jnp.linalg.svd(problem.edge_gains, full_matrices=False)
    own = _regulariser(problem.source, (left * values) @ left.T)
    other = _regulariser(problem.target, (right.T * values) @ right)
    linear_part = jnp.diag(own)[:, None] + jnp.diag(other)

    def point_at(soft: Array) -> _Point:
        return _Point(soft, pull(problem, soft), 2 * (own @ soft + soft @ other))

    def stage(index: int, walk: _Walk) -> _Walk:
        share = index / path.stages - 0.5

        def frank_wolfe(walk: _Walk) -> _Walk:
            here = walk.point
            gradient = problem.node_gains + here.pull + share * (here.bend - linear_part)
            match = assign(gradient)
            corner = point_at(as_matrix(problem, match))
            gain = jnp.vdot(corner.soft, problem.node_gains + corner.pull / 2)
            way = jax.tree.map(jnp.subtract, corner, here)
            slope = jnp.vdot(gradient, way.soft)
            curvature = jnp.vdot(way.soft, way.pull + share * way.bend)
            length = jnp.where(curvature < 0, jnp.clip(-slope / curvature, 0, 1), 1)
            return _Walk(
                jax.tree.map(lambda start, change: start + length * change, here, way),
                jnp.where(gain > walk.best_gain, match, walk.best),
                jnp.maximum(gain, walk.best_gain),
                walk.step + 1,
                slope <= path.tolerance * walk.best_gain,
            )

        start = walk._replace(step=jnp.int32(0), settled=jnp.bool_(False))
        return jax.lax.while_loop(
            lambda at: ~at.settled & (at.step < path.steps), frank_wolfe, start
        )

    origin = point_at(jnp.zeros_like(problem.node_gains))
    nothing = jnp.full(len(problem.node_gains), -1, jnp.int32)
    walk = _Walk(origin, nothing, jnp.float32(0), jnp.int32(0), jnp.bool_(False))
    return jax.lax.fori_loop(0, path.stages + 1, stage, walk).best


def _regulariser(graph: PaddedGraph, factors: Float[Array, "m m"]) -> Float[Array, "n n"]:
    """Σ AᵢᵀAᵢ over the adjacency matrices Aᵢ whose weights are the factors of K_e."""
    (tails, heads), size = arcs(graph), len(graph.nodes)
    meeting = jnp.tile(factors / 2, (2, 2)) * (tails[:, None] == tails)
    return segment_sum(segment_sum(meeting, heads, size).T, heads, size)
