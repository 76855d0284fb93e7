"""Other graph-matching solvers. Each is handed exact gains, and timed on its solve alone."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from benchmarks.timing import timed
from sgm_jax.graphs.padded import arcs
from sgm_jax.matching.association import ceiling
from sgm_jax.matching.problem import FORBIDDEN, Problem

Answer = tuple[Int[np.ndarray, " n"], float]  # a match, and the seconds it took
MOST_DENSE_NODES = 128  # a dense affinity matrix then fills 1 GB


class Model(NamedTuple):
    """The whole association graph, less pairs that would lose even with all their best links."""

    shape: tuple[int, ...]
    pairs: Int[np.ndarray, "pairs 2"]
    pair_gains: Float[np.ndarray, " pairs"]
    links: Int[np.ndarray, "links 2"]
    link_gains: Float[np.ndarray, " links"]


def model_of(problem: Problem) -> Model:
    """The problem must have no padding."""
    source, target, node_gains, edge_gains = jax.device_get(problem[:4])
    gains, usable = jnp.tile(edge_gains, (2, 2)), np.ones(node_gains.shape, bool)
    for _ in range(4):
        far = jnp.where(usable, 0, FORBIDDEN)
        most = ceiling(source, target, gains, far).T, ceiling(target, source, gains.T, far.T)
        usable &= node_gains + np.minimum(*most) > 0
    numbers = np.where(usable, np.cumsum(usable).reshape(usable.shape) - 1, -1)
    sides = zip(source.edges.T, arcs(target), strict=True)
    ends = np.stack([numbers[np.ix_(own, other)] for own, other in sides], axis=-1)
    whole = ends.min(axis=-1) >= 0
    links = ends[whole], np.tile(edge_gains, 2)[whole]
    return Model(usable.shape, np.argwhere(usable), node_gains[usable], *links)


def fusion_moves(model: Model) -> Answer:
    """Hutschenreiter et al. (2021), from pylibmgm at its defaults."""
    import pylibmgm

    sides = map(pylibmgm.Graph, (0, 1), model.shape)
    costs = pylibmgm.GmModel(*sides, len(model.pairs), len(model.links))
    for add, rows, gains in ((costs.add_assignment, *model[1:3]), (costs.add_edge, *model[3:])):
        for row, cost in zip(rows.tolist(), (-gains).tolist(), strict=True):
            add(*row, cost)
    return timed(lambda: np.array(pylibmgm.QAPSolver(costs).run().labeling()))


def random_walks(model: Model) -> Answer:
    """RRWM of Cho et al. (2010), from pygmtools. It takes no negative affinity."""
    import pygmtools

    places = np.ravel_multi_index(tuple(model.pairs.T), model.shape, order="F")
    affinity = np.zeros((np.prod(model.shape),) * 2, np.float32)
    affinity[places, places] = np.maximum(model.pair_gains + 0.25, 0)
    for ends in (model.links.T, model.links.T[::-1]):
        affinity[*places[ends]] = model.link_gains / 2

    def solve() -> Int[np.ndarray, " n"]:
        soft = pygmtools.rrwm(affinity, *np.array(model.shape)[:, None])
        nodes, partners = linear_sum_assignment(soft, maximize=True)
        match = np.full(model.shape[0], -1)
        match[nodes] = partners
        return match

    match, seconds = timed(solve)
    return _without_losses(model, match), seconds


def _without_losses(model: Model, match: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """RRWM matches every node that it can. Drop, worst first, the pairs that cost more."""
    held = match[model.pairs[:, 0]] == model.pairs[:, 1]
    while held.any():
        worth = model.pair_gains.copy()
        np.add.at(worth, model.links, (held[model.links].all(axis=1) * model.link_gains)[:, None])
        if worth[held].min() >= 0:
            break
        held[np.flatnonzero(held)[worth[held].argmin()]] = False
    return np.where(np.isin(np.arange(len(match)), model.pairs[held, 0]), match, -1)


def peers_for(nodes: int) -> dict[str, Callable[[Model], Answer]]:
    dense = {"RRWM (pygmtools)": random_walks} if nodes <= MOST_DENSE_NODES else {}
    return {"fusion moves (pylibmgm)": fusion_moves, **dense}
