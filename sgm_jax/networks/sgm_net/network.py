"""The default SGM-net: the default solver's steps, unrolled and learned.

Attention shortlists the node pairs, and flows on their association graph rank them. More flows on
the best few decide, in several runs with Gumbel noise, whose matches are then fused. The network
sees only gains, in units, so it takes graphs of any size and dimension. It follows the three stages
of Liang et al.; the equations of a step are in `association` and `belief_propagation`.
"""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sgm_jax.geometry.arrays import take
from sgm_jax.matching.association import (
    Association,
    Budget,
    associate,
    ceilings,
    narrow,
    partial_sinkhorn,
)
from sgm_jax.matching.belief_propagation import Wiring, wire
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.quadratic import as_matrix
from sgm_jax.matching.rounding import Solution, empty_solution, fill, fuse_all, round_odds
from sgm_jax.matching.solver import RUNS, surplus
from sgm_jax.networks.matcher import Matcher, Targets, degrees
from sgm_jax.networks.sgm_net.flows import (
    Embedding,
    FirstEmbedding,
    Flows,
    Layers,
    LinkOdds,
    Perceptron,
    Perceptrons,
    flow,
    perceive,
)

_NOISE = 0.08  # the scale of the Gumbel noise before training, in units
_LEAST_CHANCE = 0.02  # a pair that every run misses is beyond help

_FAR_WEIGHT = 0.2  # units of gain that an edge loses for each nat that its far end is unlikely
_TEMPERATURE = 0.3  # of the attention, in units, before training
_LEAST = -30.0  # the lowest log-probability that it is shown


class Ranking(NamedTuple):
    """What is worked out once for all runs."""

    beliefs: Float[Array, "rounds n n2"]
    wide: Association
    odds: Float[Array, "pairs"]  # logarithms, for the pairs of `wide`
    link_odds: Float[Array, "links"]
    narrow: Association
    start: Embedding
    deciding: Layers
    noise: Float[Array, ""]

    def decide(self, problem: Problem, key: PRNGKeyArray) -> Float[Array, "pairs runs"]:
        """The log odds of the narrow graph's pairs, in each of several noisy runs."""
        graph, unit = self.narrow, problem.unit
        noise = jax.random.gumbel(key, self.start.odds.shape, jnp.float32) - jnp.euler_gamma
        gains = graph.pair_gains[:, None] + self.noise * unit * noise
        return flow(self.deciding, wire(graph, problem.sizes), graph, self.start, gains, unit).odds


class SgmNet(Matcher):
    """CandidateAttention, ranking layers and deciding layers."""

    width: int = 12
    rounds: int = 2
    ranking_layers: int = 6
    deciding_layers: int = 7
    wide: Budget = Budget(pairs=16, links=26)
    narrow: Budget = Budget(pairs=5, links=6)

    learning_rate: ClassVar[float] = 1e-2
    draws: ClassVar[dict[str, int]] = {"fast": 1, "default": 1, "best": 16}  # of `RUNS` runs each

    @nn.compact
    def __call__(self, problem: Problem) -> Ranking:
        problem = problem._replace(node_gains=problem.node_gains - surplus(problem))
        beliefs = CandidateAttention(self.rounds, self.width, name="attention")(problem)
        belief = jax.lax.stop_gradient(beliefs[-1])  # each stage learns from a loss of its own
        wide = associate(problem, belief, self.wide)
        start = FirstEmbedding(self.width, name="embedding")(wide, problem.unit, belief[wide[:2]])
        layers = Flows(self.ranking_layers, self.width, name="ranking")()
        gains = wide.pair_gains[:, None]
        ranked = flow(layers, wire(wide, problem.sizes), wide, start, gains, problem.unit)
        fixed = jax.lax.stop_gradient(ranked)
        links = LinkOdds(self.width, name="links")(wide, problem.unit, ranked)
        few, kept = narrow(
            problem, wide, fixed.odds[:, 0], self.narrow, jax.lax.stop_gradient(links)
        )
        noise = _NOISE * jnp.exp(self.param("noise", nn.initializers.zeros, ()))
        deciding = Flows(self.deciding_layers, self.width, name="deciding")()
        odds, start = ranked.odds[:, 0], fixed.narrowed(kept, RUNS)
        return Ranking(beliefs, wide, odds, links, few, start, deciding, noise)

    def match(self, problem: Problem, key: PRNGKeyArray, draws: int) -> Int[Array, "n"]:
        ranking = self(problem)

        def draw(index: int, best: Solution) -> Solution:
            odds = jnp.exp(ranking.decide(problem, jax.random.fold_in(key, index)))
            return fuse_all(problem, best, round_odds(problem, ranking.narrow, odds))

        return fill(problem, jax.lax.fori_loop(0, draws, draw, empty_solution(problem)).match)

    def loss(self, problem: Problem, targets: Targets, key: PRNGKeyArray) -> Float[Array, ""]:
        """Minus Eq. 2, plus each stage's surprise at the match of a long search. No label is used.

        Eq. 2 alone would teach the first stages to drop every rival, and all runs to agree.
        """
        ranking, wanted = self(problem), as_matrix(problem, targets.searched)
        wide, few = ranking.wide, ranking.narrow
        attention = jnp.sum(jnp.exp(ranking.beliefs) - wanted * ranking.beliefs) / self.rounds
        linked = jnp.multiply(*take(wanted[wide[:2]], wide.ends))
        ranked = _surprise(ranking.odds, wanted[wide[:2]], wide.pair_mask)
        ranked += _surprise(ranking.link_odds, linked, wide.link_mask)
        soft = _soft_matches(wire(few, problem.sizes), few, ranking.decide(problem, key))
        missed = -jnp.log(jnp.mean(soft, axis=1) + _LEAST_CHANCE) @ (
            few.pair_mask * wanted[few[:2]]
        )
        gain = _soft_gain(few, targets, soft) / problem.unit
        return (attention + ranked + missed - gain) / problem.size


def _surprise(odds: Float[Array, "k"], wanted: Float[Array, "k"], mask: Array) -> Float[Array, ""]:
    """The cross-entropy of log odds."""
    return jnp.sum(nn.softplus(odds) - wanted * odds, where=mask)


def _soft_matches(
    wiring: Wiring, graph: Association, odds: Float[Array, "pairs runs"]
) -> Float[Array, "pairs runs"]:
    """Probabilities from log odds, scaled down wherever a node would have more than one partner."""
    chances = graph.pair_mask[:, None] * nn.sigmoid(odds)
    sums = (side.nodes.total_around(chances) for side in (wiring.source, wiring.target))
    return chances / jnp.maximum(jnp.maximum(*sums), 1)


def _soft_gain(
    graph: Association, targets: Targets, soft: Float[Array, "pairs runs"]
) -> Float[Array, ""]:
    """Eq. 2 on an association graph, with exact edge gains, as a mean over the runs."""
    edges, others = graph.source_arcs[0], graph.target_arcs[0] % targets.edge_gains.shape[1]
    links = graph.link_mask * jnp.asarray(targets.edge_gains)[edges, others]
    return jnp.mean(graph.pair_gains @ soft + links @ jnp.multiply(*take(soft, graph.ends)))


class CandidateAttention(nn.Module):
    """The log-probability of every node pair after each round.

    In a round, each edge at a pair attends to its best partner there, by their gain and by the
    probability of the pair at their far ends. Sinkhorn steps then make the pairs compete.
    """

    rounds: int
    width: int

    @nn.compact
    def __call__(self, problem: Problem) -> Float[Array, "rounds n n2"]:
        ceilings_after = ceilings(problem)
        gains = jnp.clip(problem.node_gains / problem.unit, -12, 12)
        own, other = (jnp.minimum(degrees(graph), 6) for graph in problem[:2])
        fixed = [gains / 2, jnp.minimum(own[:, None], other) / 2, jnp.abs(own[:, None] - other) / 2]

        def next_round(belief: Array, layer: Perceptron) -> tuple[Array, Array]:
            far = _FAR_WEIGHT * problem.unit * jax.lax.stop_gradient(belief)
            views = [jnp.minimum(view / problem.unit, 20) for view in ceilings_after(far)]
            low, high = jnp.minimum(*views), jnp.maximum(*views)
            features = [*fixed, low / 2, high - low, jnp.maximum(belief, _LEAST) / 5]
            scores = (gains + low / 2) / _TEMPERATURE + perceive(layer, features)[0]
            belief = partial_sinkhorn(jnp.where(problem.allowed, scores, 2 * _LEAST))
            return belief, belief

        layers = Perceptrons(self.rounds, len(fixed) + 3, 1, self.width)()
        return jax.lax.scan(next_round, jnp.zeros_like(gains), layers)[1]
