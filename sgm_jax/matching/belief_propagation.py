"""Loopy sum-product belief propagation on the association graph, in NumPy or in JAX.

A match x, with a set y of links among its pairs, has the weight Π exp(s_p) · Π w_l over its pairs p
and links l. Messages estimate the odds that each pair is in it (Yedidia, Freeman and Weiss, 2005).
In a plain matching they would be those of Bayati, Shah and Sharma (2008): an entry with claim c
finds its node vacant with probability v = 1 / (1 + Σ of its rivals' c). Here that rule serves three
times, for either graph: a node has one partner, an arc has one partner, and within a pair an arc
serves one link. With o the offer of a link to a pair, a step is

    Z_p  = the weight of all matchings of the arcs at p, with weights o, by Bethe's estimate
    c_p  = exp(s_p) · Z_p
    odds = c_p · v_source · v_target
    o    ← √(o · w_l · the odds of the pair at the other end, given that the link is unused)

The root damps the update. Everything is a ratio or a product, so a step needs one logarithm.
A last axis may hold independent runs: a gather or segment sum of eight costs no more than of one.
"""

from typing import NamedTuple

from jaxtyping import Float, Int

from sgm_jax.geometry.arrays import AnyArray, group_leaders, namespace, segment_sum, stored, take
from sgm_jax.matching.association import Association
from sgm_jax.matching.numerics import LOG_LIMIT, ratio
from sgm_jax.matching.problem import Sizes

_SLACK = 1 + 1e-6  # keeps a total above any one of its terms, in spite of rounding


class Rivals(NamedTuple):
    """Entries with the same id compete for one thing."""

    ids: Int[AnyArray, "..."]
    size: int

    def total(self, claims: Float[AnyArray, "..."]) -> Float[AnyArray, "size *runs"]:
        return segment_sum(claims, self.ids, self.size)

    def total_around(self, claims: Float[AnyArray, "..."]) -> Float[AnyArray, "..."]:
        """For each entry, the sum of its own claim and its rivals'."""
        return take(self.total(claims), self.ids)


class Rivalries(NamedTuple):
    """The rivalries over one graph's nodes and arcs."""

    nodes: Rivals  # among pairs
    arcs: Rivals  # among link ends
    slots: Rivals  # among the link ends of one pair; an id is the position of the first rival


class Wiring(NamedTuple):
    """An association graph, arranged for passing messages."""

    ends: Rivals  # the pair of each link end
    source: Rivalries
    target: Rivalries


class Messages(NamedTuple):
    """The state of message passing. Each vacancy is the chance that no rival takes the thing."""

    offers: Float[AnyArray, "2 links *runs"]  # the weight of a link and of all beyond its other end
    slot_vacancy: Float[AnyArray, "2 links *runs"]  # of the target's arc, within the pair
    source_vacancy: Float[AnyArray, "pairs *runs"]
    target_vacancy: Float[AnyArray, "pairs *runs"]
    odds: Float[AnyArray, "pairs *runs"]  # that the pair is in the match


def wire(association: Association, sizes: Sizes, exits: tuple | None = None) -> Wiring:
    """The rivalries in an association graph. It holds sizes, so use it in the same trace.

    Where a link is a route of several edges, `exits` gives for either graph the arcs by which it
    leaves its two pairs. Routes that leave by one arc are then rivals, as one arc's links are.
    """
    nodes = association.source_nodes, association.target_nodes
    arcs = association.source_arcs, association.target_arcs

    def side(own: int) -> Rivalries:
        other_size, arc_count = sizes.nodes[1 - own], 2 * sizes.edges[own]
        keys = (exits or arcs)[own] * other_size + take(nodes[1 - own], association.ends)
        slots = Rivals(group_leaders(keys, arc_count * other_size), keys.size)
        return Rivalries(Rivals(nodes[own], sizes.nodes[own]), Rivals(arcs[own], arc_count), slots)

    return Wiring(Rivals(association.ends, len(nodes[0])), side(0), side(1))


def link_weights(association: Association, temperature: AnyArray) -> Float[AnyArray, " links"]:
    """w = exp(gain / temperature) of each link, and zero for padding."""
    xp = namespace(association.link_gains)
    weights = xp.exp(xp.minimum(association.link_gains / temperature, LOG_LIMIT / 2))
    return xp.where(association.link_mask, weights, 0)


def first_messages(association: Association, weights: Float[AnyArray, "links *runs"]) -> Messages:
    """A start that trusts no link much, and expects strong rivals for every node."""
    xp = namespace(weights)
    offers = xp.stack([weights, weights]) ** 0.15
    ones = xp.ones((len(association.pair_gains), *weights.shape[1:]), weights.dtype)
    return Messages(offers, xp.ones_like(offers), 0.004 * ones, 0.004 * ones, ones)


def probabilities(wiring: Wiring, messages: Messages) -> tuple[AnyArray, AnyArray]:
    """The probability of each pair, and of each link as its more doubtful end sees it."""
    pairs = messages.odds / (1 + messages.odds)
    ends = take(pairs, wiring.ends.ids) * messages.offers * _within_pairs(wiring, messages)[1]
    return pairs, namespace(ends).minimum(ends[0], ends[1])


def pass_messages(
    wiring: Wiring,
    messages: Messages,
    pair_scores: Float[AnyArray, "pairs *runs"],
    weights: Float[AnyArray, "links *runs"],
) -> Messages:
    """One damped update. `pair_scores` are log weights of pairs; `weights` are those of links."""
    xp = namespace(pair_scores)
    log_links, per_offer, slot_vacancy = _within_pairs(wiring, messages)
    used = messages.offers * per_offer
    weight = xp.exp(xp.clip(pair_scores + log_links, -LOG_LIMIT, LOG_LIMIT))

    target_claims = weight * messages.source_vacancy
    fresh, target_arcs = _vacancies(wiring, wiring.target, target_claims, used)
    target_vacancy = xp.sqrt(messages.target_vacancy) * xp.sqrt(fresh)
    source_claims = weight * target_vacancy
    source_vacancy, source_arcs = _vacancies(wiring, wiring.source, source_claims, used)

    # Either graph's view of a link counts the pair's own part, so that part is taken out once.
    own = take(target_claims * fresh, wiring.ends.ids) * (_SLACK - used) + 1
    replies = ratio(take(ratio(source_claims, fresh), wiring.ends.ids), source_arcs) * per_offer
    replies = stored(ratio(replies * own, target_arcs))
    offers = xp.sqrt(xp.clip(messages.offers * weights * replies[::-1], 1e-24, 1e18))
    offers = xp.where(weights > 0, offers, 0)
    odds = source_claims * source_vacancy
    return Messages(offers, slot_vacancy, source_vacancy, target_vacancy, odds)


def _within_pairs(wiring: Wiring, messages: Messages) -> tuple[AnyArray, AnyArray, AnyArray]:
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
    return (
        wiring.ends.total(namespace(factors).log(factors)),
        vacancy / (1 + offers * vacancy),
        slot_vacancy,
    )


def _vacancies(
    wiring: Wiring, side: Rivalries, claims: Float[AnyArray, "pairs *runs"], used: AnyArray
) -> tuple[Float[AnyArray, "pairs *runs"], Float[AnyArray, "2 links *runs"]]:
    """Each pair's node's vacancy, and the weight of all states that leave each link's arc free."""
    node_totals = 1 + side.nodes.total_around(claims)
    on_arcs = side.arcs.total_around(take(claims, wiring.ends.ids) * used)
    vacancy = ratio(1.0, _without(node_totals, claims))
    return vacancy, _without(take(node_totals, wiring.ends.ids), on_arcs)


def _without(total: AnyArray, part: AnyArray) -> AnyArray:
    """A total of one and some claims, less some of those claims."""
    return namespace(total).maximum(total * _SLACK - part, 1)
