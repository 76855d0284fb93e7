"""The default solver: shortlist, pass messages, narrow, restart with noise, round and fuse.

Messages are reinforced: at step t of T, a pair's score is gain / temperature + r · (t / T) · log of
its probability (Braunstein and Zecchina, 2006). A negative r keeps rivals in, and a positive one
makes a run decide.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sgm_jax.geometry.arrays import take
from sgm_jax.graphs.padded import TINY
from sgm_jax.matching.association import (
    Association,
    Budget,
    Kept,
    associate,
    candidate_scores,
    narrow,
)
from sgm_jax.matching.belief_propagation import (
    Messages,
    first_messages,
    link_weights,
    pass_messages,
    wire,
)
from sgm_jax.matching.metric import Effort
from sgm_jax.matching.numerics import single_precision, uniform_noise
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.rounding import Solution, empty_solution, fill, fuse_all, round_odds

RUNS = 8  # noisy runs at a time: one vector register of float32
_HIGHEST_NULL_COST = 0.8

MOST_AT_ONCE = 384  # nodes; larger graphs are matched in tiles

Solve = Callable[[Problem, PRNGKeyArray, Any], Int[Array, "n"]]


class Breadth(NamedTuple):
    """The sizes of the two association graphs. They fix array shapes, so they are static."""

    wide: Budget = Budget(pairs=28, links=42)
    narrow: Budget = Budget(pairs=5, links=6)


class Schedule(NamedTuple):
    """How long and how hot the messages run. All may be traced. Temperatures are in units.

    The values here and in `default_method` were tuned on retinas, microglia and arteries.
    """

    wide_steps: int = 13
    narrow_steps: int = 20
    restarts: int = 1  # of `RUNS` runs each
    wide_temperature: float = 0.18
    narrow_temperature: float = 0.15
    wide_reinforcement: float = -0.12  # r
    narrow_reinforcement: float = 0.7
    noise: float = 0.2  # the most that is added to or taken from a pair's gain
    attempts: int = 1  # at all of the above
    wide_noise: float = 0.7  # from the second attempt on, so that each keeps other pairs


def solve(
    problem: Problem,
    key: PRNGKeyArray,
    schedule: Schedule = Schedule(),  # noqa: B008
    breadth: Breadth = Breadth(),  # noqa: B008
) -> Int[Array, "n"]:
    """A match of nearly the highest gain: the target's node, or -1, for each of the source's."""
    problem = jax.lax.stop_gradient(single_precision(problem))
    schedule = Schedule._make(
        x if isinstance(x, int | float) else single_precision(x) for x in schedule
    )
    wide = associate(problem, candidate_scores(problem), breadth.wide)

    def noisy_gains(graph: Association, draw: int, noise: float, runs: int) -> Array:
        draws = uniform_noise(key, draw, (len(graph.pair_gains), runs))
        return graph.pair_gains[:, None] - surplus(problem) + noise * problem.unit * draws

    def attempt(index: int, best: Solution) -> Solution:
        temperature, first_draw = schedule.wide_temperature * problem.unit, index << 16
        start = first_messages(wide, link_weights(wide, temperature)[:, None])
        gains = noisy_gains(wide, first_draw, schedule.wide_noise * (index > 0), 1)
        ranking = temperature, schedule.wide_reinforcement, schedule.wide_steps
        ranked = anneal(problem, wide, start, gains, *ranking)
        few, kept = narrow(problem, wide, jnp.log(ranked.odds[:, 0] + 1e-30), breadth.narrow)
        temperature, start = schedule.narrow_temperature * problem.unit, carry_over(ranked, kept)
        deciding = temperature, schedule.narrow_reinforcement, schedule.narrow_steps

        def restart(count: int, best: Solution) -> Solution:
            gains = noisy_gains(few, first_draw + count + 1, schedule.noise, RUNS)
            odds = anneal(problem, few, start, gains, *deciding).odds
            return fuse_all(problem, best, round_odds(problem, few, odds))

        return jax.lax.fori_loop(0, schedule.restarts, restart, best)

    best = jax.lax.fori_loop(0, schedule.attempts, attempt, empty_solution(problem))
    return fill(problem, best.match)


def anneal(
    problem: Problem,
    association: Association,
    start: Messages,
    gains: Float[Array, "pairs runs"],
    temperature: Float[Array, ""],
    reinforcement: float,
    steps: int,
) -> Messages:
    """Pass messages, feeding back a share of each log-probability that rises to r."""
    wiring, weights = (
        wire(association, problem.sizes),
        link_weights(association, temperature)[:, None],
    )
    scores = gains / temperature

    def step(index: int, messages: Messages) -> Messages:
        belief = jnp.log(messages.odds / (1 + messages.odds) + 1e-6)
        share = jnp.asarray(reinforcement * index / steps, belief.dtype)
        return pass_messages(wiring, messages, scores + share * belief, weights)

    return jax.lax.fori_loop(0, steps, step, start)


def carry_over(messages: Messages, kept: Kept) -> Messages:
    """One run's messages as the start of `RUNS` runs on a narrowed graph."""

    def spread(values: Array) -> Array:
        return jnp.repeat(jnp.clip(values, 1e-20, 1e9), RUNS, axis=-1)

    on_links = (spread(values[:, kept.links]) for values in messages[:2])
    on_pairs = (spread(take(values, kept.pairs)) for values in messages[2:])
    return Messages(*on_links, *on_pairs)


def surplus(problem: Problem) -> Float[Array, ""]:
    """What a pair gains beyond a moderate ε. There all nodes match, and messages would saturate."""
    edge_weight, null_cost = problem.metric
    return 2 * (1 - edge_weight) * jnp.maximum(null_cost - _HIGHEST_NULL_COST, 0)


class Method(NamedTuple):
    """`solve(problem, key, parameters)` is a pure function that returns a match.

    One program is compiled for all `solve` that compare equal. The parameters are traced.
    """

    solve: Solve
    parameters: Any
    exact: bool = False  # whether it wants exact edge gains, at over 100 times the cost
    sweeps: int = 6  # over graphs that are matched in tiles
    light: bool = False  # whether it is quick enough for the trials of poses too
    memory: float = 250  # bytes for each pair of edges; twice XLA's own figure for the default


@dataclass(frozen=True)
class Solver:
    """`solve` at one breadth, as a `Method` takes it."""

    breadth: Breadth

    def __call__(self, problem: Problem, key: PRNGKeyArray, schedule: Schedule) -> Int[Array, "n"]:
        return solve(problem, key, schedule, self.breadth)


_NARROW = Breadth(wide=Budget(pairs=20, links=31), narrow=Budget(pairs=4, links=5))
_PATIENT = Schedule(
    wide_steps=20, narrow_steps=26, wide_temperature=0.2, narrow_reinforcement=0.6, noise=0.25
)
_BROAD = Breadth(wide=Budget(pairs=64, links=160), narrow=Budget(pairs=10, links=20))


def default_method(effort: Effort, size: int) -> Method:
    """The message-passing solver for graphs of up to `size` nodes.

    "fast" differs from "default" only in traced settings, and shares its compiled code.
    """
    if size <= TINY:
        schedule = Schedule(restarts=1 if effort == "fast" else 4)
        return Method(Solver(_BROAD), schedule, exact=True)
    if effort == "best":
        attempts = 4096 // max(size, 64) if size <= MOST_AT_ONCE else 2
        schedule = Schedule(wide_steps=40, narrow_steps=30, noise=0.3, attempts=attempts)
        return Method(Solver(_BROAD), schedule, exact=True)
    solver = Solver(_NARROW if size <= 128 else Breadth())
    if effort == "fast":
        return Method(solver, Schedule(wide_steps=6, narrow_steps=8), sweeps=2)
    if size > MOST_AT_ONCE:  # sweeps take the place of restarts
        return Method(solver, Schedule(wide_steps=11, narrow_steps=18, noise=0.15), sweeps=5)
    if size <= 64:  # steps are cheap, and one wrong choice is a large share of the whole
        return Method(solver, _PATIENT)
    if size <= 128:
        return Method(solver, Schedule(wide_steps=12, noise=0.15))
    return Method(solver, Schedule(restarts=2))
