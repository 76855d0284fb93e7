"""The default solver: shortlist, pass messages, narrow, restart with noise, round and fuse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sgm_jax.graphs.padded import TINY
from sgm_jax.matching.association import Association, Budget, Kept, associate, narrow
from sgm_jax.matching.belief_propagation import (
    Messages,
    first_messages,
    link_weights,
    pass_messages,
    wire,
)
from sgm_jax.matching.candidates import promise
from sgm_jax.matching.indexing import take
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.rounding import Solution, empty_solution, fill, fuse_all, round_odds

RUNS = 8  # noisy runs at a time: one vector register of float32
_HIGHEST_NULL_COST = 0.8

MOST_AT_ONCE = 384  # nodes; larger graphs are matched in tiles

Effort = Literal["fast", "default", "best"]
Solve = Callable[[Problem, PRNGKeyArray, Any], Int[Array, "n"]]


class Breadth(NamedTuple):
    """The sizes of the two association graphs. They fix array shapes, so they are static."""

    wide: Budget = Budget(pairs=28, links=42)
    narrow: Budget = Budget(pairs=5, links=6)


class Schedule(NamedTuple):
    """How long and how hot the messages run. All may be traced. Temperatures are in units."""

    wide_steps: int = 13
    narrow_steps: int = 20
    restarts: int = 1  # of `RUNS` runs each
    wide_temperature: float = 0.18
    narrow_temperature: float = 0.15
    doubt: float = 0.12  # how much of its log-probability is taken from a pair, to keep rivals in
    resolve: float = 0.7  # how much is added to it, to make a run decide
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
    problem = jax.lax.stop_gradient(problem)
    wide = associate(problem, promise(problem), breadth.wide)

    def attempt(index: int, best: Solution) -> Solution:
        ranking_key, deciding_key = jax.random.split(jax.random.fold_in(key, index))
        temperature = schedule.wide_temperature * problem.unit
        start = first_messages(wide, link_weights(wide, temperature))
        gains = _noisy_gains(problem, wide, ranking_key, schedule.wide_noise * (index > 0), 1)
        ranked = anneal(
            problem, wide, start, gains, temperature, -schedule.doubt, schedule.wide_steps
        )
        few, kept = narrow(problem, wide, jnp.log(ranked.odds[:, 0] + 1e-30), breadth.narrow)
        return _decide(problem, few, carry_over(ranked, kept), best, deciding_key, schedule)

    best = jax.lax.fori_loop(0, schedule.attempts, attempt, empty_solution(problem))
    return fill(problem, best.match)


def _decide(
    problem: Problem,
    association: Association,
    start: Messages,
    best: Solution,
    key: PRNGKeyArray,
    schedule: Schedule,
) -> Solution:
    """`best`, fused with the results of noisy runs from one start."""
    temperature = schedule.narrow_temperature * problem.unit

    def restart(index: int, best: Solution) -> Solution:
        gains = _noisy_gains(
            problem, association, jax.random.fold_in(key, index), schedule.noise, RUNS
        )
        odds = anneal(
            problem, association, start, gains, temperature, schedule.resolve, schedule.narrow_steps
        ).odds
        return fuse_all(problem, best, round_odds(problem, association, odds))

    return jax.lax.fori_loop(0, schedule.restarts, restart, best)


def anneal(
    problem: Problem,
    association: Association,
    start: Messages,
    gains: Float[Array, "pairs runs"],
    temperature: Float[Array, ""],
    feedback: float,
    steps: int,
) -> Messages:
    """Pass messages, feeding back a share of each log-probability that rises to `feedback`."""
    wiring, weights = wire(problem, association), link_weights(association, temperature)
    scores = gains / temperature

    def step(index: int, messages: Messages) -> Messages:
        belief = jnp.log(messages.odds / (1 + messages.odds) + 1e-6)
        return pass_messages(wiring, messages, scores + feedback * index / steps * belief, weights)

    return jax.lax.fori_loop(0, steps, step, start)


def carry_over(messages: Messages, kept: Kept) -> Messages:
    """One run's messages as the start of `RUNS` runs on a narrowed graph."""

    def spread(values: Array) -> Array:
        return jnp.repeat(jnp.clip(values, 1e-20, 1e9), RUNS, axis=-1)

    on_links = (spread(values[:, kept.links]) for values in messages[:2])
    on_pairs = (spread(take(values, kept.pairs)) for values in messages[2:])
    return Messages(*on_links, *on_pairs)


def _noisy_gains(
    problem: Problem, association: Association, key: PRNGKeyArray, noise: float, runs: int
) -> Float[Array, "pairs runs"]:
    draws = jax.random.uniform(key, (len(association.pair_gains), runs), minval=-1)
    return association.pair_gains[:, None] - surplus(problem) + noise * problem.unit * draws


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


@dataclass(frozen=True)
class _Solver:
    breadth: Breadth

    def __call__(self, problem: Problem, key: PRNGKeyArray, schedule: Schedule) -> Int[Array, "n"]:
        return solve(problem, key, schedule, self.breadth)


_NARROW = Breadth(wide=Budget(pairs=20, links=31), narrow=Budget(pairs=4, links=5))
_PATIENT = Schedule(wide_steps=20, narrow_steps=26, wide_temperature=0.2, resolve=0.6, noise=0.25)
_BROAD = Breadth(wide=Budget(pairs=64, links=160), narrow=Budget(pairs=10, links=20))


def default_method(effort: Effort, size: int) -> Method:
    """The message-passing solver for graphs of up to `size` nodes.

    "fast" differs from "default" only in traced settings, and shares its compiled code.
    """
    if size <= TINY:
        schedule = Schedule(restarts=1 if effort == "fast" else 4)
        return Method(_Solver(_BROAD), schedule, exact=True)
    if effort == "best":
        attempts = 4096 // max(size, 64) if size <= MOST_AT_ONCE else 2
        schedule = Schedule(wide_steps=40, narrow_steps=30, noise=0.3, attempts=attempts)
        return Method(_Solver(_BROAD), schedule, exact=True)
    solver = _Solver(_NARROW if size <= 128 else Breadth())
    if effort == "fast":
        return Method(solver, Schedule(wide_steps=6, narrow_steps=8), sweeps=2)
    if size > MOST_AT_ONCE:  # sweeps take the place of restarts
        return Method(solver, Schedule(wide_steps=11, narrow_steps=18, noise=0.15), sweeps=5)
    if size <= 64:  # steps are cheap, and one wrong choice is a large share of the whole
        return Method(solver, _PATIENT)
    if size <= 128:
        return Method(solver, Schedule(wide_steps=12, noise=0.15))
    return Method(solver, Schedule(restarts=2))
