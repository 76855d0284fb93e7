"""Sum-product message passing on the association graph.

Matches are weighted by exp(gain / temperature), and the messages estimate the odds that each
pair is in one. Three kinds of rivalry keep a match valid, each once for either graph: a node
has one partner, an arc has one partner, and within a chosen pair an arc serves one link.
Everything is a ratio or a product, so a step needs one logarithm and no more.

The last axis holds independent runs: a gather or segment sum of eight costs no more than of one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sgm_jax.matching.association import Association
from sgm_jax.matching.indexing import first_with_key, take, totals
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.ratio import ratio

LOG_LIMIT = 60.0  # products of weights stay within float32
_SLACK = 1 + 1e-6  # keeps a total above any one of its terms, in spite of rounding


class Rivals(NamedTuple):
    """Entries with the same id compete for one thing."""

    ids: Int[Array, "..."]
    size: int

    def total(self, claims: Float[Array, "... runs"]) -> Float[Array, "size runs"]:
        return totals(claims, self.ids, self.size)

    def total_around(self, claims: Float[Array, "... runs"]) -> Float[Array, "... runs"]:
        """For each entry, the sum of its own claim and its rivals'."""
        return take(self.total(claims), self.ids)


class Side(NamedTuple):
    """The rivalries over one graph's nodes and arcs."""

    nodes: Rivals  # among pairs
    arcs: Rivals  # among link ends
    slots: Rivals  # among the link ends of one pair; an id is the position of the first rival


class Wiring(NamedTuple):
    """An association graph, arranged for passing messages."""

    ends: Rivals  # the pair of each link end
    source: Side
    target: Side


class Messages(NamedTuple):
    """The state of message passing. Each vacancy is the chance that no rival takes the thing."""

    offers: Float[Array, "2 links runs"]  # the weight of a link and of all beyond its other end
    slot_vacancy: Float[Array, "2 links runs"]  # of the target's arc, within the pair
    source_vacancy: Float[Array, "pairs runs"]
    target_vacancy: Float[Array, "pairs runs"]
    odds: Float[Array, "pairs runs"]  # that the pair is in the match


def wire(problem: Problem, association: Association) -> Wiring:
    """The rivalries in an association graph. It holds sizes, so use it in the same trace."""
    nodes = association.source_nodes, association.target_nodes
    arcs = association.source_arcs, association.target_arcs

    def side(own: int) -> Side:
        size, other_size = problem.node_gains.shape[own], problem.node_gains.shape[1 - own]
        arc_count = 2 * problem.edge_gains.shape[own]
        keys = arcs[own] * other_size + take(nodes[1 - own], association.ends)
        slots = Rivals(first_with_key(keys, arc_count * other_size), keys.size)
        return Side(Rivals(nodes[own], size), Rivals(arcs[own], arc_count), slots)

    return Wiring(Rivals(association.ends, len(nodes[0])), side(0), side(1))


def link_weights(
    association: Association, temperature: Float[Array, ""]
) -> Float[Array, "links 1"]:
    """exp(gain / temperature) of each link, and zero for padding."""
    weights = jnp.exp(jnp.minimum(association.link_gains / temperature, LOG_LIMIT / 2))
    return jnp.where(association.link_mask, weights, 0)[:, None]


def first_messages(association: Association, weights: Float[Array, "links runs"]) -> Messages:
    """A start that trusts no link much, and expects strong rivals for every node."""
    offers = jnp.stack([weights, weights]) ** 0.15
    ones = jnp.ones((len(association.pair_gains), weights.shape[1]))
    return Messages(offers, jnp.ones_like(offers), 0.004 * ones, 0.004 * ones, ones)


def pass_messages(
    wiring: Wiring,
    messages: Messages,
    pair_scores: Float[Array, "pairs runs"],
    weights: Float[Array, "links runs"],
) -> Messages:
    """One damped update. `pair_scores` are log weights of pairs; `weights` are those of links."""
    log_links, per_offer, slot_vacancy = _within_pairs(wiring, messages)
    used = messages.offers * per_offer
    weight = jnp.exp(jnp.clip(pair_scores + log_links, -LOG_LIMIT, LOG_LIMIT))

    target_claims = weight * messages.source_vacancy
    fresh, target_arcs = _vacancies(wiring, wiring.target, target_claims, used)
    target_vacancy = jnp.sqrt(messages.target_vacancy) * jnp.sqrt(fresh)
    source_claims = weight * target_vacancy
    source_vacancy, source_arcs = _vacancies(wiring, wiring.source, source_claims, used)

    # Either graph's view of a link counts the pair's own part, so that part is taken out once.
    own = take(target_claims * fresh, wiring.ends.ids) * (_SLACK - used) + 1
    replies = ratio(take(ratio(source_claims, fresh), wiring.ends.ids), source_arcs) * per_offer
    replies = jax.lax.optimization_barrier(ratio(replies * own, target_arcs))
    offers = jnp.sqrt(jnp.clip(messages.offers * weights * replies[::-1], 1e-24, 1e18))
    offers = jnp.where(weights > 0, offers, 0)
    odds = source_claims * source_vacancy
    return Messages(offers, slot_vacancy, source_vacancy, target_vacancy, odds)


def _within_pairs(wiring: Wiring, messages: Messages) -> tuple[Array, Array, Array]:
    """Match the arcs at each pair's two nodes, as if the pair were chosen.

    Returns the log of the summed weight of those small matchings (Bethe's estimate), each link
    end's chance of being in one, over its offer, and the new slot vacancies.
    """
    offers, source_slots, target_slots = messages.offers, wiring.source.slots, wiring.target.slots
    claims = offers * messages.slot_vacancy
    source_totals = 1 + source_slots.total(claims)
    source_vacancy = ratio(1.0, _without(take(source_totals, source_slots.ids), claims))
    target_claims = offers * source_vacancy
    target_totals = 1 + target_slots.total(target_claims)
    slot_vacancy = ratio(1.0, _without(take(target_totals, target_slots.ids), target_claims))
    factors = (source_totals * target_totals).reshape(offers.shape) / (1 + claims * source_vacancy)
    vacancy = source_vacancy * slot_vacancy
    return wiring.ends.total(jnp.log(factors)), vacancy / (1 + offers * vacancy), slot_vacancy


def _vacancies(
    wiring: Wiring, side: Side, claims: Float[Array, "pairs runs"], used: Array
) -> tuple[Float[Array, "pairs runs"], Float[Array, "2 links runs"]]:
    """Each pair's node's vacancy, and the weight of all states that leave each link's arc free."""
    node_totals = 1 + side.nodes.total_around(claims)
    on_arcs = side.arcs.total_around(take(claims, wiring.ends.ids) * used)
    vacancy = ratio(1.0, _without(node_totals, claims))
    return vacancy, _without(take(node_totals, wiring.ends.ids), on_arcs)


def _without(total: Array, part: Array) -> Array:
    """A total of one and some claims, less some of those claims."""
    return jnp.maximum(total * _SLACK - part, 1)
